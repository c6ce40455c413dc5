//! What all of librdkafka's clients share: their settings, and the cause of their last failure.

use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{ClientConfig, ClientContext};
use roost_config::{Brokers, KafkaSettings, Mechanism};

use crate::KafkaError;

pub const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

const COMMON: [(&str, &str); 8] = [
    ("client.id", "roost"),
    ("allow.auto.create.topics", "false"),
    ("enable.metrics.push", "false"),
    ("socket.keepalive.enable", "true"),
    ("socket.timeout.ms", "10000"),
    ("socket.connection.setup.timeout.ms", "5000"),
    ("reconnect.backoff.max.ms", "1000"),
    ("topic.metadata.refresh.interval.ms", "30000"),
];

pub fn config_for(brokers: &Brokers, settings: &KafkaSettings) -> ClientConfig {
    // It keeps OpenSSL from freeing its state at exit, while the clients' threads still use it.
    openssl_sys::init();
    let mut config = with(&ClientConfig::new(), &COMMON);
    config
        .set("bootstrap.servers", brokers.addresses.join(","))
        .set_log_level(RDKafkaLogLevel::Emerg);
    let login = settings.logins.iter().find(|login| login.is_for(brokers));
    let transport = if brokers.is_tls { "ssl" } else { "plaintext" };
    config.set("security.protocol", [login.map_or("", |_| "sasl_"), transport].concat());
    if let Some(login) = login {
        let mechanism = match login.mechanism {
            Mechanism::Plain => "PLAIN",
            Mechanism::ScramSha256 => "SCRAM-SHA-256",
            Mechanism::ScramSha512 => "SCRAM-SHA-512",
        };
        config.set("sasl.mechanism", mechanism);
        config.set("sasl.username", &login.user).set("sasl.password", &login.password);
    }
    let files = [
        ("ssl.ca.location", &settings.ca_file),
        ("ssl.certificate.location", &settings.cert_file),
        ("ssl.key.location", &settings.key_file),
    ];
    for (name, path) in files.into_iter().filter(|_| brokers.is_tls) {
        if let Some(path) = path.as_deref().map(Path::to_string_lossy) {
            config.set(name, path);
        }
    }
    config
}

pub fn with(config: &ClientConfig, settings: &[(&str, &str)]) -> ClientConfig {
    let mut config = config.clone();
    settings.iter().for_each(|&(name, value)| _ = config.set(name, value));
    config
}

/// A call's own error is only a code, such as a timeout. The cause comes apart from it.
#[derive(Default)]
pub struct Causes(Mutex<Option<String>>);

impl ClientContext for Causes {
    fn error(&self, error: rdkafka::error::KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.0.lock() = Some(reason.into());
        }
    }
}

impl ConsumerContext for Causes {}

impl Causes {
    pub fn explain(&self, error: rdkafka::error::KafkaError) -> KafkaError {
        self.0.lock().take().map_or_else(|| error.into(), KafkaError)
    }
}

impl From<rdkafka::error::KafkaError> for KafkaError {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        Self(error.rdkafka_error_code().map_or_else(|| error.to_string(), |it| it.to_string()))
    }
}
