//! Copies of a subscription's cursors, which keep their messages from ageing out.

use roost_model::directory::{Directory, Labels, Snapshot};
use roost_model::random_u64;

use super::insert_new;
use crate::broker::Broker;
use crate::consumer::{Consumer, first_received_ms};
use crate::error::{Code, Result, not_found};
use crate::progress::Progress;

/// A snapshot lives this long after its oldest message, unless the topic retains longer.
const LIFETIME_MS: u64 = 7 * 24 * 3_600_000;

impl Broker {
    pub async fn create_snapshot(
        &self,
        name: &str,
        of: &Consumer,
        labels: Labels,
    ) -> Result<Snapshot> {
        let (topics, topic, now_ms) = (self.backend.topics(), &of.topic, self.clock.wall_ms());
        let progress = of.store.progress().await?;
        let (tails, heads) = (topics.tails(topic).await?, topics.heads(topic).await?);
        let oldest_ms = first_received_ms(topics, topic, &progress, (&tails, &heads)).await?;
        let oldest_ms = oldest_ms.unwrap_or(now_ms).min(now_ms);
        let retention_ms = self.directory().await?.retention_ms(topic, self.default_retention_ms());
        let expires_ms = oldest_ms + retention_ms.max(LIFETIME_MS);
        if expires_ms <= now_ms {
            let message = "the subscription's oldest message is too old for a snapshot to keep";
            return Err(Code::FailedPrecondition.because(message));
        }
        let new =
            Snapshot { id: random_u64(), topic: topic.clone(), oldest_ms, expires_ms, labels };
        let cursors = progress.cursors().map(|(_, cursor)| cursor.unsent()).collect();
        self.store_cursors(new.id, cursors).await?;
        let add = |it: &mut Directory| {
            insert_new(&mut it.snapshots, "snapshot", name.into(), new.clone())
        };
        self.add_with_cursors(new.id, add).await.map(|_| new)
    }

    pub async fn snapshot(&self, name: &str) -> Result<Snapshot> {
        let snapshot = self.directory().await?.snapshots.get(name).cloned();
        let snapshot = snapshot.filter(|it| it.is_live(self.clock.wall_ms()));
        snapshot.ok_or_else(|| not_found("snapshot", name))
    }

    pub async fn label_snapshot(&self, name: &str, labels: Labels) -> Result<()> {
        let label = |directory: &mut Directory| {
            let snapshot = directory.snapshots.get_mut(name);
            snapshot.ok_or_else(|| not_found("snapshot", name))?.labels = labels.clone();
            Ok(())
        };
        self.edit(label).await.map(drop)
    }

    pub async fn delete_snapshot(&self, name: &str) -> Result<()> {
        let remove = |directory: &mut Directory| {
            directory.snapshots.remove(name).map(drop).ok_or_else(|| not_found("snapshot", name))
        };
        self.edit(remove).await.map(drop)
    }

    pub async fn seek_to_snapshot(&self, consumer: &Consumer, name: &str) -> Result<()> {
        let snapshot = self.snapshot(name).await?;
        if snapshot.topic != consumer.topic {
            return Err(Code::FailedPrecondition.because(format_args!(
                "the snapshot is of the topic {}, and the subscription of {}",
                snapshot.topic, consumer.topic
            )));
        }
        let mut saved = Progress::new(snapshot.id, self.backend.cluster().layout.slots);
        saved.refresh(&*self.backend).await?;
        if !saved.is_stored() {
            return Err(not_found("snapshot", name));
        }
        consumer.seek(&Vec::from_iter(saved.cursors().map(|(_, cursor)| cursor.clone()))).await
    }
}
