//! One entry of the setting `sources`.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::values::{Parsed, is_name};
use crate::{Format, KafkaSource, KafkaTopic, Settings};

/// Roost's own keys of a user start with these.
const RESERVED_TABLES: [&str; 2] = ["f", "roost"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// For a table's changes, it names the rows' keys instead.
    pub topic: String,
    /// The node that ingests the source. Unset, it is the process's first node, or all for Kafka.
    pub node: Option<String>,
    pub input: Input,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    /// A file to follow.
    File(PathBuf),
    /// A Unix socket to listen on.
    Socket(PathBuf),
    Kafka(KafkaSource),
}

impl Source {
    /// Paths are relative to `folder`. `None` if the text has none of the forms.
    pub(crate) fn parse(text: &str, folder: &Path) -> Option<Parsed<Self>> {
        let (names, place) = text.split_once('=')?;
        let (topic, node) = names.split_once('@').map_or((names, None), |(a, b)| (a, Some(b)));
        if !is_name(topic) || !node.is_none_or(is_name) {
            return None;
        }
        let input = match place.split_once(':').filter(|(_, path)| !path.is_empty())? {
            ("file", path) => Ok(Input::File(folder.join(path))),
            ("unix", path) => Ok(Input::Socket(folder.join(path))),
            _ if KafkaTopic::is_url(place) => KafkaSource::parse(place).map(Input::Kafka),
            _ => return None,
        };
        let source =
            input.map(|input| Self { topic: topic.into(), node: node.map(Into::into), input });
        Some(source.and_then(|it| match it.is_table() && RESERVED_TABLES.contains(&topic) {
            true => Err(format!("must not call a table `{topic}`, as Roost's own keys start so")),
            false => Ok(it),
        }))
    }

    pub fn kafka(&self) -> Option<&KafkaSource> {
        match &self.input {
            Input::Kafka(kafka) => Some(kafka),
            _ => None,
        }
    }

    /// Whether it keeps rows as keys, and publishes no events.
    fn is_table(&self) -> bool {
        self.kafka().is_some_and(|it| matches!(it.format, Format::Debezium { .. }))
    }
}

impl Settings {
    /// The topics that its sources publish to.
    pub fn source_topics(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().filter(|source| !source.is_table()).map(|source| source.topic.as_str())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}=", self.topic)?;
        match &self.input {
            Input::File(path) => write!(formatter, "file:{}", path.display()),
            Input::Socket(path) => write!(formatter, "unix:{}", path.display()),
            Input::Kafka(kafka) => write!(formatter, "{}", kafka.topic),
        }
    }
}
