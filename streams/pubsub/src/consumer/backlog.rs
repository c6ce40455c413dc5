//! How far behind a subscription is.

use roost_backend::{ReadRequest, Topics};
use roost_model::TopicName;
use roost_model::directory::Delivery;
use serde::{Deserialize, Serialize};

use super::Consumer;
use crate::error::Result;
use crate::progress::Progress;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backlog {
    /// Counts the unacknowledged messages, also unread ones that a filter or an erasure will skip.
    pub backlog: u64,
    /// Counts those of them that a subscriber holds.
    pub outstanding: u64,
    pub oldest_age_ms: u64,
    pub dropped: u64,
    pub dead_lettered: u64,
    pub error: Option<String>,
}

impl Consumer {
    pub async fn backlog(&self) -> Result<Backlog> {
        let topics = self.store.backend.topics();
        // In this order, nothing that was read in time looks dropped.
        let tails = topics.tails(&self.topic).await?;
        let progress = self.store.progress().await?;
        let heads = topics.heads(&self.topic).await?;
        let oldest_ms = first_received_ms(topics, &self.topic, &progress, (&tails, &heads)).await?;
        let (summary, now_ms) = (progress.summary(), self.now_ms());
        let mut report = Backlog {
            oldest_age_ms: oldest_ms.map_or(0, |oldest_ms| now_ms.saturating_sub(oldest_ms)),
            dropped: summary.dropped,
            dead_lettered: summary.dead_lettered,
            error: summary.error.clone(),
            ..Backlog::default()
        };
        for ((_, cursor), (&tail, &head)) in progress.cursors().zip(tails.iter().zip(&heads)) {
            let lost = match self.subscription.delivery {
                // The open file may hold what the log no longer does.
                Delivery::Files(_) => 0,
                _ => cursor.lost(tail, now_ms),
            };
            let owed = head.saturating_sub(cursor.through) + cursor.pending.len() as u64;
            let out = cursor.pending.iter().filter(|it| it.is_leased && it.until_ms > now_ms);
            report.backlog += owed.saturating_sub(lost);
            report.outstanding += out.count() as u64;
            report.dropped += lost;
        }
        Ok(report)
    }
}

/// When the oldest message that is owed and retained was received.
pub async fn first_received_ms(
    topics: &dyn Topics,
    topic: &TopicName,
    progress: &Progress,
    (tails, heads): (&[u64], &[u64]),
) -> Result<Option<u64>> {
    let partitions = progress.cursors().zip(tails.iter().zip(heads));
    let wants = Vec::from_iter(partitions.filter_map(|((slot, cursor), (&tail, &head))| {
        let pending = cursor.pending.iter().find(|pending| pending.offset > tail);
        let after = pending.map_or(cursor.through, |pending| pending.offset - 1).max(tail);
        (after < head).then_some(ReadRequest { slot, after, limit: 1 })
    }));
    let outlines = topics.outlines(topic, &wants).await?;
    Ok(outlines.iter().flatten().map(|bundle| bundle.received_ms).min())
}
