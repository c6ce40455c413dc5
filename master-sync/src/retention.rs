//! Trims each topic to its age and its size. It never waits for a subscriber, but age drops no
//! event that a task has yet to put in a checkpoint.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use roost_backend::{Backend, BundleInfo, Document, ReadRequest, Result, Trim};
use roost_failure::LogLimiter;
use roost_model::directory::Directory;
use roost_model::{Clock, Holds, Slot, TopicName};
use tokio::time::sleep;

use crate::Options;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A topic is trimmed by age ten times within its retention, and at least this often.
const AGE_AT_LEAST_EVERY_MS: u64 = 60_000;
const AGE_HISTORY_EVERY_MS: u64 = 2000;
/// A topic's partitions share this many outlines, but each gets at least `FEWEST_OUTLINED`.
const OUTLINED_BUNDLES: usize = 4096;
const FEWEST_OUTLINED: usize = 8;

/// A history that no task has taken up by now was abandoned.
const KEEP_HISTORY_MS: u64 = 86_400_000;

pub struct Trimmer {
    backend: Arc<dyn Backend>,
    clock: Arc<dyn Clock>,
    options: Options,
    directory: Document<Directory>,
    aged_at: BTreeMap<TopicName, Duration>,
}

impl Trimmer {
    pub fn new(backend: Arc<dyn Backend>, clock: Arc<dyn Clock>, options: Options) -> Self {
        let directory = Document::new(backend.clone(), clock.clone());
        Self { backend, clock, options, directory, aged_at: BTreeMap::new() }
    }

    /// It needs no fence: a deposed leader only trims what its successor would.
    pub async fn run(&mut self) -> Infallible {
        let mut log = LogLimiter::new("trim the topics");
        loop {
            if log.note(self.trim_all().await) != Some(true) {
                sleep(LOOK_EVERY).await;
            }
        }
    }

    /// Says whether a topic is still too large. Each gets one step, so that none starves another.
    async fn trim_all(&mut self) -> Result<bool> {
        let default_ms = self.options.retention.as_millis() as u64;
        let (mut has_more, mut holds) = (false, None);
        let sizes = self.backend.topics().sizes().await?;
        let directory = self.directory.read().await?;
        for (topic, mut size) in sizes.into_iter().filter(|(_, size)| size.retained() > 0) {
            let every_ms =
                AGE_AT_LEAST_EVERY_MS.min(directory.retention_ms(&topic, default_ms) / 10);
            let every_ms =
                if topic.is_history() { every_ms.min(AGE_HISTORY_EVERY_MS) } else { every_ms };
            let (now, every) = (self.clock.elapsed(), Duration::from_millis(every_ms));
            if self.aged_at.get(&topic).is_none_or(|&at| now - at >= every) {
                // The topics before it may have taken long.
                let directory = self.directory.read().await?;
                let from_ms = directory.retained_from_ms(&topic, default_ms, self.clock.wall_ms());
                let holds = match &mut holds {
                    Some(holds) => holds,
                    none => none.insert(self.backend.checkpoints().holds(self.slots()).await?),
                };
                if self.trim_by_age(&topic, from_ms, holds).await? > 0 {
                    size = self.backend.topics().sizes().await?.remove(&topic).unwrap_or_default();
                }
                self.aged_at.insert(topic.clone(), now);
            }
            let limit = directory.retention_bytes(&topic, self.options.retention_bytes);
            let limit = limit.filter(|_| !topic.is_history());
            if let Some(excess @ 1..) = limit.and_then(|limit| size.bytes.checked_sub(limit)) {
                has_more |= self.trim_by_size(&topic, excess).await?;
            }
        }
        Ok(has_more)
    }

    /// The partitions that retain anything: each one's slot, last trimmed offset and last offset.
    async fn partitions(&self, topic: &TopicName) -> Result<Vec<(Slot, u64, u64)>> {
        let tails = self.backend.topics().tails(topic).await?;
        let heads = self.backend.topics().heads(topic).await?;
        let all = (0..).zip(tails).zip(heads).map(|((slot, tail), head)| (Slot(slot), tail, head));
        Ok(all.filter(|(_, tail, head)| tail < head).collect())
    }

    fn slots(&self) -> u16 {
        self.backend.cluster().layout.slots
    }

    async fn trim_by_age(&self, topic: &TopicName, from_ms: u64, holds: &[Holds]) -> Result<u64> {
        let mut gone = 0;
        for (slot, ..) in self.partitions(topic).await? {
            let trim = match (holds[slot.index()].0.get(topic), topic.is_history()) {
                (Some(&through), true) => Trim::through(through),
                (Some(&through), false) => Trim { received_before_ms: from_ms, through },
                (None, true) => Trim::before(self.clock.wall_ms().saturating_sub(KEEP_HISTORY_MS)),
                (None, false) => Trim::before(from_ms),
            };
            gone += self.backend.topics().trim_all(topic, slot, trim).await?;
        }
        if gone > 0 && !topic.is_history() {
            self.backend.checkpoints().note_trimmed(topic, from_ms).await?;
        }
        Ok(gone)
    }

    /// Drops some of the oldest bundles, and says whether more must go.
    async fn trim_by_size(&self, topic: &TopicName, excess: u64) -> Result<bool> {
        let partitions = self.partitions(topic).await?;
        let limit = (OUTLINED_BUNDLES / partitions.len().max(1)).max(FEWEST_OUTLINED);
        let wants = Vec::from_iter(partitions.iter().map(|&(slot, after, _)| ReadRequest {
            slot,
            after,
            limit,
        }));
        let outlines = self.backend.topics().outlines(topic, &wants).await?;
        let fronts =
            partitions.iter().zip(outlines).map(|(&(slot, _, head), own)| (slot, head, own));
        let (cuts, freed, newest_ms) = oldest(fronts, excess);
        if freed > 0 {
            self.backend.checkpoints().note_trimmed(topic, newest_ms + 1).await?;
        }
        for (&slot, &through) in &cuts {
            self.backend.topics().trim_all(topic, slot, Trim::through(through)).await?;
        }
        Ok((1..excess).contains(&freed))
    }
}

/// The last offsets to drop so as to free `excess` bytes, oldest first, what that frees, and the time
/// of the newest that goes. Each
/// partition comes with its head. It stops where a bundle that is not outlined might be older.
fn oldest(
    fronts: impl Iterator<Item = (Slot, u64, Vec<BundleInfo>)>,
    excess: u64,
) -> (BTreeMap<Slot, u64>, u64, u64) {
    let (mut bundles, mut known_through_ms) = (Vec::new(), u64::MAX);
    for (slot, head, outlines) in fronts {
        // A partition's times go back if its next owner's clock is behind.
        let mut time_ms = 0;
        for outline in &outlines {
            time_ms = outline.received_ms.max(time_ms);
            bundles.push((time_ms, slot, outline.last, outline.bytes));
        }
        if outlines.last().is_some_and(|outline| outline.last < head) {
            known_through_ms = known_through_ms.min(time_ms);
        }
    }
    bundles.sort_unstable();
    let (mut cuts, mut freed, mut newest_ms) = (BTreeMap::new(), 0, 0);
    for (time_ms, slot, last, bytes) in bundles {
        if freed >= excess || time_ms > known_through_ms {
            break;
        }
        cuts.insert(slot, last);
        (freed, newest_ms) = (freed + bytes, time_ms);
    }
    (cuts, freed, newest_ms)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each partition is its head and the times of its first bundles, which take 10 bytes each.
    fn cuts(partitions: &[(u64, &[u64])], excess: u64) -> Vec<(u16, u64)> {
        let outline = |(last, &received_ms)| BundleInfo { last, received_ms, bytes: 10 };
        let fronts = (0..).zip(partitions).map(|(slot, (head, times))| {
            (Slot(slot), *head, (1..).zip(*times).map(outline).collect())
        });
        oldest(fronts, excess).0.into_iter().map(|(slot, last)| (slot.0, last)).collect()
    }

    #[test]
    fn the_oldest_bundles_go_first_and_no_more_than_must() {
        let partitions: [(u64, &[u64]); 2] = [(3, &[1, 4, 5]), (3, &[2, 3, 6])];
        assert_eq!(cuts(&partitions, 1), [(0, 1)]);
        assert_eq!(cuts(&partitions, 30), [(0, 1), (1, 2)]);
        assert_eq!(cuts(&partitions, 999), [(0, 3), (1, 3)]);
    }

    #[test]
    fn nothing_goes_ahead_of_a_bundle_that_may_be_older() {
        assert_eq!(cuts(&[(9, &[1, 2]), (2, &[1, 7])], 999), [(0, 2), (1, 1)]);
        assert_eq!(cuts(&[(2, &[5, 1]), (1, &[3])], 10), [(1, 1)]);
    }
}
