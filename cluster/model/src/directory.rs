//! The topics that were given settings, and the subscriptions and snapshots of all topics.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Stored, TopicName, versioned};

/// How long a subscription keeps its backlog unless it says otherwise, as in Pub/Sub.
pub const BACKLOG_MS: u64 = 7 * 86_400_000;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directory {
    pub version: u64,
    pub topics: BTreeMap<TopicName, Topic>,
    pub subscriptions: BTreeMap<String, Subscription>,
    pub snapshots: BTreeMap<String, Snapshot>,
}

versioned!(Directory, noun: "topics and subscriptions", name: "directory", field: "topics");

impl Stored<'_> for Directory {
    const WHAT: &'static str = "directory of topics";
}

impl Directory {
    /// Returns the longest retention that the topic or one of its subscriptions asks for.
    pub fn retention_ms(&self, topic: &TopicName, default_ms: u64) -> u64 {
        let own = self.topics.get(topic).and_then(|topic| topic.retention_ms);
        let asked = self
            .subscriptions_of(topic)
            .filter_map(|(_, it)| it.retention_ms.or(it.retains_acked.then_some(BACKLOG_MS)));
        asked.fold(own.unwrap_or(default_ms), u64::max)
    }

    /// What was received before this time has aged out, and no snapshot needs it.
    pub fn retained_from_ms(&self, topic: &TopicName, default_ms: u64, now_ms: u64) -> u64 {
        let holds = |it: &&Snapshot| it.topic == *topic && it.is_live(now_ms);
        let held = self.snapshots.values().filter(holds).map(|snapshot| snapshot.oldest_ms);
        held.fold(now_ms.saturating_sub(self.retention_ms(topic, default_ms)), u64::min)
    }

    pub fn retention_bytes(&self, topic: &TopicName, default: Option<u64>) -> Option<u64> {
        self.topics.get(topic).and_then(|topic| topic.retention_bytes).or(default)
    }

    pub fn subscriptions_of<'d>(
        &'d self,
        topic: &'d TopicName,
    ) -> impl Iterator<Item = (&'d String, &'d Subscription)> {
        self.subscriptions.iter().filter(move |(_, it)| it.source() == Some(topic))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub retention_ms: Option<u64>,
    pub retention_bytes: Option<u64>,
    pub labels: Labels,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    /// Names its cursors. A later subscription of the same name has another.
    pub id: u64,
    /// The project that it was created in. Only pushes and dead letters show it.
    pub project: String,
    /// `None` once the topic is deleted.
    pub topic: Option<TopicName>,
    pub is_detached: bool,
    pub delivery: Delivery,
    pub ack_deadline_ms: u64,
    pub filter: String,
    pub is_ordered: bool,
    pub is_exactly_once: bool,
    pub backoff: Option<RetryPolicy>,
    pub dead_letters: Option<DeadLetters>,
    /// Unset, the log keeps what it has not acknowledged for [`BACKLOG_MS`].
    pub retention_ms: Option<u64>,
    /// It matters only without `retention_ms`, for which the log keeps acknowledged messages too.
    pub retains_acked: bool,
    pub labels: Labels,
}

impl Subscription {
    /// The topic, while it still receives from one.
    pub fn source(&self) -> Option<&TopicName> {
        self.topic.as_ref().filter(|_| !self.is_detached)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delivery {
    Pull,
    Push(Push),
    Files(Files),
    /// It holds the URL of a Kafka topic.
    Kafka(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Push {
    pub endpoint: String,
    pub wrapping: Wrapping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wrapping {
    /// The body is JSON that holds the message.
    Json,
    /// The body is the data.
    Bare,
    /// The body is the data, and headers hold the rest.
    Headers,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Files {
    /// The files' folder, relative to the setting `topics.folder`.
    pub folder: String,
    pub prefix: String,
    pub suffix: String,
    pub format: FileFormat,
    pub max_duration_ms: u64,
    pub max_bytes: u64,
    pub max_messages: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileFormat {
    Parquet,
    /// The same columns as JSON Lines.
    Rows,
    /// Each event or other data alone on a line.
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetryPolicy {
    pub minimum_ms: u64,
    pub maximum_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadLetters {
    pub topic: TopicName,
    pub max_attempts: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// Names its cursors.
    pub id: u64,
    pub topic: TopicName,
    /// When the oldest message that it needs was received.
    pub oldest_ms: u64,
    pub expires_ms: u64,
    pub labels: Labels,
}

impl Snapshot {
    pub fn is_live(&self, now_ms: u64) -> bool {
        self.expires_ms > now_ms
    }
}
