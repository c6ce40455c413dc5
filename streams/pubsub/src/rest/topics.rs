//! The resource `topics`.

use std::ops::RangeInclusive;

use roost_model::TopicName;
use roost_model::directory::{Directory, Topic};
use serde_json::{Value, json};

use super::Call;
use super::fields::{Fields, duration, without_blanks};
use super::patch::Patch;
use crate::error::Result;

pub const RETENTION_SECONDS: RangeInclusive<u64> = 1..=31 * 24 * 3600;
const CHANGEABLE: [&str; 3] = ["labels", "messageRetentionDuration", "retentionBytes"];
const UNSUPPORTED: [&str; 6] = [
    "messageStoragePolicy",
    "kmsKeyName",
    "schemaSettings",
    "ingestionDataSourceSettings",
    "messageTransforms",
    "tags",
];

fn read(mut fields: Fields) -> Result<Topic> {
    fields.ignore(&["name", "state", "satisfiesPzs"]);
    fields.refuse(&UNSUPPORTED)?;
    let topic = Topic {
        retention_ms: fields.duration_ms("messageRetentionDuration", RETENTION_SECONDS)?,
        retention_bytes: fields.number("retentionBytes", 1..=i64::MAX as u64)?,
        labels: fields.labels()?,
    };
    fields.finish().map(|()| topic)
}

impl Call {
    fn topic_json(&self, name: &TopicName, topic: &Topic) -> Value {
        without_blanks(json!({
            "name": self.project.path("topics", name.as_str()),
            "labels": topic.labels,
            "messageRetentionDuration": topic.retention_ms.map(duration),
            "retentionBytes": topic.retention_bytes.map(|bytes| bytes.to_string()),
        }))
    }

    fn topic_in(&self, directory: &Directory, name: &TopicName) -> Value {
        self.topic_json(name, directory.topics.get(name).unwrap_or(&Topic::default()))
    }

    pub async fn create_topic(&self, name: &TopicName) -> Result<Value> {
        Ok(self.topic_in(&self.broker.create_topic(name, read(self.fields()?)?).await?, name))
    }

    pub async fn get_topic(&self, name: &TopicName) -> Result<Value> {
        let directory = self.broker.directory().await?;
        self.broker.require_topic(&directory, name).await?;
        Ok(self.topic_in(&directory, name))
    }

    pub async fn update_topic(&self, name: &TopicName) -> Result<Value> {
        let changeable = [&CHANGEABLE[..], &UNSUPPORTED].concat();
        let patch =
            Patch::read(self.fields()?, "topic", self.query.get("updateMask"), &changeable)?;
        let update = |old: &Topic| read(patch.apply(self.topic_json(name, old))?);
        Ok(self.topic_in(&self.broker.update_topic(name, update).await?, name))
    }

    pub async fn list_topics(&self) -> Result<Value> {
        let uses = self.broker.topic_uses(self.broker.timeouts()).await?;
        let directory = self.broker.directory().await?;
        let names = self.broker.topic_names(&directory, &uses).await?;
        let topics = names.iter().map(|name| (name.as_str(), self.topic_in(&directory, name)));
        self.query.page("topics", topics)
    }

    /// The names of a topic's `subscriptions` or `snapshots`.
    pub async fn list_of_topic(&self, topic: &TopicName, collection: &str) -> Result<Value> {
        let directory = self.broker.directory().await?;
        self.broker.require_topic(&directory, topic).await?;
        let names: Vec<&String> = match collection {
            "snapshots" => super::snapshots::live(&directory, self.broker.clock.wall_ms())
                .filter_map(|(name, snapshot)| (snapshot.topic == *topic).then_some(name))
                .collect(),
            _ => directory.subscriptions_of(topic).map(|(name, _)| name).collect(),
        };
        let paths =
            names.iter().map(|name| (name.as_str(), self.project.path(collection, name).into()));
        self.query.page(collection, paths)
    }
}
