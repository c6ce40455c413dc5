//! Between times and offsets.

use roost_backend::{Topics, Want};
use roost_model::TopicName;

use super::Attached;
use crate::error::Result;
use crate::progress::{Cursor, Progress};

impl Attached {
    pub async fn seek(&self, cursors: &[Cursor]) -> Result<()> {
        self.feed.change(|draft| draft.restart(cursors.iter().cloned())).await?;
        self.feed.nudge.send_replace(());
        Ok(())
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
        (after < head).then_some(Want { slot, after, limit: 1 })
    }));
    let outlines = topics.outlines(topic, &wants).await?;
    Ok(outlines.iter().flatten().map(|bundle| bundle.received_ms).min())
}
