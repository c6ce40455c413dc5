//! Trims each topic to its age and its size. Age spares a subscription's backlog, what a task has
//! yet to put in a checkpoint, and what a source may send again.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use roost_backend::{Backend, BundleInfo, Document, ReadRequest, Result, Trim};
use roost_failure::LogLimiter;
use roost_model::cursor::Cursor;
use roost_model::directory::{BACKLOG_MS, Directory};
use roost_model::source::{KafkaSources, PartitionBookmark};
use roost_model::{Clock, Holds, Slot, Stored, TopicName};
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
    sources: Document<KafkaSources>,
    aged_at: BTreeMap<TopicName, Duration>,
}

impl Trimmer {
    pub fn new(backend: Arc<dyn Backend>, clock: Arc<dyn Clock>, options: Options) -> Self {
        let directory = Document::new(backend.clone(), clock.clone());
        let sources = Document::new(backend.clone(), clock.clone());
        Self { backend, clock, options, directory, sources, aged_at: BTreeMap::new() }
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
                let from_ms = from_ms.min(self.held_for_sources(&topic).await?);
                let holds = match &mut holds {
                    Some(holds) => holds,
                    none => none.insert(self.backend.checkpoints().holds(self.slots()).await?),
                };
                let done = self.done_through(&directory, &topic).await?;
                if self.trim_by_age(&topic, from_ms, holds, &done).await? > 0 {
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

    /// The time from which the topic's sources need its events.
    async fn held_for_sources(&self, topic: &TopicName) -> Result<u64> {
        let (keys, mut from_ms) = (self.sources.read().await?.bookmark_keys(topic), u64::MAX);
        for bytes in self.backend.checkpoints().get_all(&keys).await?.iter().flatten() {
            let held = PartitionBookmark::decode(bytes)?.held_from_ms(self.clock.wall_ms());
            from_ms = held.map_or(from_ms, |held| held.min(from_ms));
        }
        Ok(from_ms)
    }

    /// For each slot, the offset up to which no subscription has a backlog. One with a retention of
    /// its own does not count, as that has lengthened the topic's.
    async fn done_through(&self, directory: &Directory, topic: &TopicName) -> Result<Vec<u64>> {
        let mut done = vec![u64::MAX; self.slots().into()];
        for (_, it) in directory.subscriptions_of(topic).filter(|it| it.1.retention_ms.is_none()) {
            let stored = self.backend.subscriptions().cursors(it.id, 0).await?;
            let mut parts = BTreeMap::from_iter(stored.parts);
            for (slot, done) in (0..).zip(&mut done) {
                let cursor = parts.remove(&slot).map(|bytes| Cursor::decode(&bytes)).transpose()?;
                *done = cursor.unwrap_or_default().done_through().min(*done);
            }
        }
        Ok(done)
    }

    async fn trim_by_age(
        &self,
        topic: &TopicName,
        from_ms: u64,
        holds: &[Holds],
        done: &[u64],
    ) -> Result<u64> {
        let (mut gone, backlog_from_ms) = (0, self.clock.wall_ms().saturating_sub(BACKLOG_MS));
        for (slot, ..) in self.partitions(topic).await? {
            let trim = match (holds[slot.index()].0.get(topic), topic.is_history()) {
                (Some(&through), true) => Trim::through(through),
                (Some(&through), false) => Trim { received_before_ms: from_ms, through },
                (None, true) => Trim::before(self.clock.wall_ms().saturating_sub(KEEP_HISTORY_MS)),
                (None, false) => Trim::before(from_ms),
            };
            let (topics, through) = (self.backend.topics(), trim.through.min(done[slot.index()]));
            gone += topics.trim_all(topic, slot, Trim { through, ..trim }).await?;
            if through < trim.through {
                let received_before_ms = trim.received_before_ms.min(backlog_from_ms);
                gone += topics.trim_all(topic, slot, Trim { received_before_ms, ..trim }).await?;
            }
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
mod tests;
