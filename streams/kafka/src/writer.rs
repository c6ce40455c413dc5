//! Writes messages to a topic.

use std::time::Duration;

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};

use crate::client::with;
use crate::{KafkaError, Result, Topic};

/// A message that the brokers have not confirmed after this long has failed.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(6);

const SETTINGS: [(&str, &str); 6] = [
    // It then waits for all replicas that are in sync, and its retries neither repeat nor reorder.
    ("enable.idempotence", "true"),
    // A key gets the partition that Kafka's Java client would give it.
    ("partitioner", "murmur2_random"),
    ("compression.type", "lz4"),
    ("linger.ms", "2"),
    // A batch stays far below the brokers' usual limit, and they judge a larger message alone.
    ("batch.size", "262144"),
    ("message.max.bytes", "4194304"),
];

/// Dropping it blocks.
pub struct Writer {
    producer: FutureProducer,
    topic: String,
}

pub struct Outgoing<'m> {
    pub key: Option<&'m str>,
    pub value: &'m [u8],
    pub headers: Vec<(&'m str, &'m str)>,
    pub timestamp_ms: i64,
}

impl Topic {
    pub fn writer(&self) -> Result<Writer> {
        let mut config = with(&self.config, &SETTINGS);
        config.set("message.timeout.ms", WRITE_TIMEOUT.as_millis().to_string());
        Ok(Writer { producer: config.create()?, topic: self.name.clone() })
    }
}

impl Writer {
    /// Queues the message at once. One that fails may have been written all the same.
    pub fn write(&self, message: Outgoing<'_>) -> impl Future<Output = Result<()>> + use<> {
        let Outgoing { key, value, headers, timestamp_ms } = message;
        let headers = headers.into_iter().fold(OwnedHeaders::new(), |all, (key, value)| {
            all.insert(Header { key, value: Some(value) })
        });
        let record = FutureRecord::to(&self.topic).payload(value).headers(headers);
        let record = FutureRecord::<str, _> { key, ..record }.timestamp(timestamp_ms);
        let queued = self.producer.send_result(record).map_err(|(error, _)| error);
        async {
            let delivered =
                queued?.await.map_err(|_| KafkaError("the write was cut short".into()))?;
            Ok(delivered.map(drop).map_err(|(error, _)| error)?)
        }
    }
}
