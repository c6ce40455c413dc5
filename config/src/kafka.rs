//! The URLs that name Kafka's brokers and topics, and the logins for them.

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::percent_decode_str;

use crate::values::{Parsed, is_address, is_name, suggestion};

const MAX_TOPIC_BYTES: usize = 249;
const MECHANISMS: [(&str, Mechanism); 3] = [
    ("plain", Mechanism::Plain),
    ("scram-sha-256", Mechanism::ScramSha256),
    ("scram-sha-512", Mechanism::ScramSha512),
];
const TIME_UNITS: [(&str, i64); 4] =
    [("s", 1), ("ms", 1000), ("us", 1_000_000), ("ns", 1_000_000_000)];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Brokers {
    pub is_tls: bool,
    /// Each is `HOST:PORT`, in lower case.
    pub addresses: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KafkaTopic {
    pub brokers: Brokers,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
}

/// `Debug` shows only its brokers.
#[derive(Clone, PartialEq, Eq)]
pub struct KafkaLogin {
    pub brokers: Brokers,
    pub user: String,
    pub password: String,
    pub mechanism: Mechanism,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KafkaSource {
    pub topic: KafkaTopic,
    /// Its offsets are kept under this name, which is the Kafka topic's unless another is given.
    pub name: String,
    pub start: Start,
    pub format: Format,
}

/// Where a source starts the first time that it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Beginning,
    End,
    /// It holds epoch milliseconds.
    Time(i64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Format {
    Events(EventFields),
    Debezium { user_column: Option<String> },
}

/// Where a message has its user and its time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EventFields {
    pub user: Pick,
    pub time: Pick,
    /// How many of the time's units make a second, if that was given.
    pub units_per_second: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Pick {
    /// The field that every event has it in, and without that the message's key or timestamp.
    #[default]
    Usual,
    /// The message's key or timestamp.
    Message,
    /// A field, with a dot between the names of nested ones.
    Field(String),
}

/// A URL's parts, still encoded.
struct Url<'u> {
    brokers: Brokers,
    login: Option<&'u str>,
    path: &'u str,
    options: BTreeMap<&'u str, &'u str>,
}

impl<'u> Url<'u> {
    /// No message quotes the text before the `@`.
    fn parse(text: &'u str, known_options: &[&str]) -> Parsed<Self> {
        let (is_tls, rest) = match text.split_once("://") {
            Some(("kafka", rest)) => (false, rest),
            Some(("kafkas", rest)) => (true, rest),
            _ => return Err("must start with kafka://, or with kafkas:// for TLS".into()),
        };
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, place) = place.rsplit_once('@').map_or((None, place), |(a, b)| (Some(a), b));
        let (hosts, path) = place.split_once('/').unwrap_or((place, ""));
        let addresses = Vec::from_iter(hosts.split(',').map(|it| it.trim().to_ascii_lowercase()));
        if !addresses.iter().all(|address| is_address(address)) {
            return Err("must name each broker as HOST:PORT, with commas between them".into());
        }
        let mut options = BTreeMap::new();
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            if known_options.is_empty() {
                return Err("takes no options after a ?".into());
            } else if !known_options.contains(&name) {
                let (known, hint) = (known_options.join(", "), suggestion(name, known_options));
                return Err(format!("has an option that is none of {known}{hint}"));
            } else if value.is_empty() || options.insert(name, value).is_some() {
                return Err(format!("must give `{name}` one value"));
            }
        }
        Ok(Self { brokers: Brokers { is_tls, addresses }, login, path, options })
    }

    fn option(&self, name: &str) -> Parsed<Option<String>> {
        self.options.get(name).map(|value| decoded(value)).transpose()
    }

    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Parsed<Option<T>> {
        let Some(value) = self.options.get(name) else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value));
        chosen.map(|&(_, it)| Some(it)).ok_or_else(|| must_choose(name, choices))
    }

    fn topic(&self) -> Parsed<KafkaTopic> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if self.login.is_some() {
            Err("must not hold a login: put that in the setting `kafka.logins`".into())
        } else if (1..=MAX_TOPIC_BYTES).contains(&self.path.len())
            && self.path.bytes().all(is_allowed)
        {
            Ok(KafkaTopic { brokers: self.brokers.clone(), name: self.path.into() })
        } else {
            Err("must name a Kafka topic, as in kafka://HOST:PORT/orders".into())
        }
    }

    fn pick(&self, name: &str, of_message: &str) -> Parsed<Pick> {
        match self.option(name)? {
            None => Ok(Pick::Usual),
            Some(word) if word == of_message => Ok(Pick::Message),
            Some(word) if word.starts_with('@') => {
                Err(format!("must give `{name}` a field's name or {of_message}"))
            }
            Some(field) => Ok(Pick::Field(field.strip_prefix("$.").unwrap_or(&field).into())),
        }
    }
}

fn decoded(text: &str) -> Parsed<String> {
    let text = percent_decode_str(text).decode_utf8();
    text.map(Into::into).map_err(|_| "has a % that spells no text: write % as %25".into())
}

fn must_choose<T>(name: &str, choices: &[(&str, T)]) -> String {
    let words = Vec::from_iter(choices.iter().map(|(word, _)| *word));
    format!("must give `{name}` one of {}", words.join(", "))
}

impl KafkaTopic {
    pub fn is_url(text: &str) -> bool {
        text.starts_with("kafka")
    }

    /// The error continues a sentence that starts with what the URL is.
    pub fn parse(text: &str) -> Result<Self, String> {
        Url::parse(text, &[])?.topic()
    }
}

impl KafkaLogin {
    pub(crate) fn parse(text: &str) -> Parsed<Self> {
        let url = Url::parse(text, &["mechanism"])?;
        let login = url.login.and_then(|it| it.split_once(':')).filter(|_| url.path.is_empty());
        let (user, password) = login
            .filter(|(user, password)| !user.is_empty() && !password.is_empty())
            .ok_or("must be like kafkas://USER:PASSWORD@HOST:PORT?mechanism=scram-sha-512")?;
        let mechanism = url.choice("mechanism", &MECHANISMS)?;
        Ok(Self {
            user: decoded(user)?,
            password: decoded(password)?,
            mechanism: mechanism.ok_or_else(|| must_choose("mechanism", &MECHANISMS))?,
            brokers: url.brokers,
        })
    }

    /// Whoever creates a subscription names its brokers, so no other may be shown the password.
    pub fn is_for(&self, brokers: &Brokers) -> bool {
        let Brokers { is_tls, addresses } = &self.brokers;
        *is_tls == brokers.is_tls && brokers.addresses.iter().all(|it| addresses.contains(it))
    }
}

impl KafkaSource {
    pub(crate) fn parse(text: &str) -> Parsed<Self> {
        let url = Url::parse(text, &["start", "user", "time", "time_unit", "format", "name"])?;
        let (topic, name) = (url.topic()?, url.option("name")?);
        if !name.as_deref().is_none_or(is_name) {
            return Err("must give `name` letters, digits and -_. only".into());
        }
        let start = match url.option("start")?.as_deref() {
            None | Some("beginning" | "earliest") => Start::Beginning,
            Some("end" | "latest") => Start::End,
            Some(time) => match time.parse::<jiff::Timestamp>() {
                Ok(time) => Start::Time(time.as_millisecond().max(0)),
                Err(_) => {
                    Err("must give `start` beginning, end, or a time like 2026-01-31T09:30:00Z")?
                }
            },
        };
        let fields = EventFields {
            user: url.pick("user", "@key")?,
            time: url.pick("time", "@timestamp")?,
            units_per_second: url.choice("time_unit", &TIME_UNITS)?,
        };
        let is_table = url.choice("format", &[("json", false), ("debezium", true)])? == Some(true);
        let format = match fields {
            _ if !is_table => Format::Events(fields),
            EventFields { user, time: Pick::Usual, units_per_second: None } => match user {
                Pick::Usual => Format::Debezium { user_column: None },
                Pick::Field(column) => Format::Debezium { user_column: Some(column) },
                Pick::Message => Err("must give `user` a column's name with format=debezium")?,
            },
            _ => Err("takes no `time` or `time_unit` with format=debezium")?,
        };
        Ok(Self { name: name.unwrap_or_else(|| topic.name.clone()), topic, start, format })
    }
}

impl fmt::Display for Brokers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_tls { "kafkas" } else { "kafka" };
        write!(formatter, "{scheme}://{}", self.addresses.join(","))
    }
}

impl fmt::Display for KafkaTopic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.brokers, self.name)
    }
}

impl fmt::Debug for KafkaLogin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "*** for {}", self.brokers)
    }
}
