//! The resource `snapshots`, and seeking.

use roost_model::cursor::Cursor;
use roost_model::directory::{Directory, Snapshot};
use serde_json::{Value, json};

use super::Call;
use super::fields::without_blanks;
use super::names::named_in;
use super::patch::Patch;
use crate::error::{Result, invalid};
use crate::message::rfc3339;

pub fn live(directory: &Directory, now_ms: u64) -> impl Iterator<Item = (&String, &Snapshot)> {
    directory.snapshots.iter().filter(move |(_, snapshot)| snapshot.is_live(now_ms))
}

impl Call {
    fn snapshot_json(&self, name: &str, snapshot: &Snapshot) -> Value {
        without_blanks(json!({
            "name": self.project.path("snapshots", name),
            "topic": self.project.path("topics", snapshot.topic.as_str()),
            "expireTime": rfc3339(snapshot.expires_ms as i64),
            "labels": snapshot.labels,
        }))
    }

    pub async fn create_snapshot(&self, name: &str) -> Result<Value> {
        let mut fields = self.fields()?;
        fields.ignore(&["name"]);
        fields.refuse(&["tags"])?;
        let (subscription, labels) = (fields.required_text("subscription")?, fields.labels()?);
        fields.finish()?;
        let consumer = self.broker.consumer(named_in("subscriptions", &subscription)?).await?;
        Ok(self.snapshot_json(name, &self.broker.create_snapshot(name, &consumer, labels).await?))
    }

    pub async fn get_snapshot(&self, name: &str) -> Result<Value> {
        Ok(self.snapshot_json(name, &self.broker.snapshot(name).await?))
    }

    pub async fn update_snapshot(&self, name: &str) -> Result<Value> {
        let patch =
            Patch::read(self.fields()?, "snapshot", self.query.get("updateMask"), &["labels"])?;
        let labels = patch.apply(json!({}))?.labels()?;
        self.broker.label_snapshot(name, labels).await?;
        self.get_snapshot(name).await
    }

    pub async fn list_snapshots(&self) -> Result<Value> {
        let directory = self.broker.directory().await?;
        let each = live(&directory, self.broker.clock.wall_ms())
            .map(|(name, it)| (name.as_str(), self.snapshot_json(name, it)));
        self.query.page("snapshots", each)
    }

    pub async fn seek(&self, name: &str) -> Result<Value> {
        let mut fields = self.fields()?;
        fields.ignore(&["subscription"]);
        let target = (fields.text("time")?, fields.text("snapshot")?);
        fields.finish()?;
        let consumer = self.broker.consumer(name).await?;
        match target {
            (None, Some(snapshot)) => {
                self.broker.seek_to_snapshot(&consumer, named_in("snapshots", &snapshot)?).await?;
            }
            (Some(time), None) => {
                let time: jiff::Timestamp = time.parse().map_err(|_| {
                    invalid("`time` must be an RFC 3339 time such as 2026-01-31T09:30:00Z")
                })?;
                // Publish times are whole milliseconds.
                let time_ms = (time.as_nanosecond().max(0) as u128).div_ceil(1_000_000) as u64;
                let offsets =
                    self.broker.backend.topics().offsets_at(&consumer.topic, time_ms).await?;
                consumer.seek(&Vec::from_iter(offsets.into_iter().map(Cursor::at))).await?;
            }
            _ => return Err(invalid("give either `time` or `snapshot`")),
        }
        Ok(json!({}))
    }
}
