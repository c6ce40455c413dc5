//! Between times and offsets.

use roost_backend::{Topics, Want};
use roost_model::{Slot, TopicName};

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

/// For each partition, the last offset that is trimmed or was received before `time_ms`.
pub async fn offsets_at(topics: &dyn Topics, topic: &TopicName, time_ms: u64) -> Result<Vec<u64>> {
    let mut lows = topics.tails(topic).await?;
    let mut highs = topics.heads(topic).await?;
    loop {
        let open =
            (0..).map(Slot).zip(lows.iter().zip(&highs)).filter(|(_, (low, high))| low < high);
        let halve = |(slot, (low, high)): (_, (&u64, &u64))| Want {
            slot,
            after: low.midpoint(*high),
            limit: 1,
        };
        let wants = Vec::from_iter(open.map(halve));
        if wants.is_empty() {
            // Retention may have passed the place meanwhile.
            let tails = topics.tails(topic).await?;
            return Ok(lows.into_iter().zip(tails).map(|(low, tail)| low.max(tail)).collect());
        }
        for (want, outlines) in wants.iter().zip(topics.outlines(topic, &wants).await?) {
            match outlines.first() {
                Some(bundle) if bundle.received_ms < time_ms => {
                    lows[want.slot.index()] = bundle.last
                }
                _ => highs[want.slot.index()] = want.after,
            }
        }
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
