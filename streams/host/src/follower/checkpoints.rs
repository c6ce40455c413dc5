//! Where a followed engine starts from, and the checkpoints that it leaves for the next.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use roost_backend::CheckpointWrite;
use roost_jsflow::{Engine, Mode};
use roost_model::{Slot, TopicName};

use super::Context;
use super::erased::ErasedUsers;
use super::runner::Heads;
use crate::checkpoint::{Checkpoint, Head, Offsets, PART_BYTES};
use crate::coverage::Dropped;
use crate::deployment::Deployed;
use crate::erasures;
use crate::merge::{Merge, Reader};
use crate::placements::Tenure;

/// One engine's last checkpoint.
pub(super) struct Saved {
    checkpoint: Checkpoint,
    rank: u64,
    head: Head,
    /// The engine had sent this many records by then. `None` if it has made no checkpoint itself.
    records: Option<u64>,
    must_repeat: bool,
}

impl Saved {
    pub fn checkpoint_of(deployed: &Deployed, tenure: Tenure) -> Checkpoint {
        Checkpoint(deployed.origin.state, tenure.slot())
    }

    pub fn new(deployed: &Deployed, tenure: Tenure, head: Option<Head>) -> Self {
        let rank = match tenure {
            Tenure::Slot(claim) => claim.epoch,
            Tenure::Placed { term, .. } => term,
            Tenure::Query(_) => 0,
        };
        Self {
            checkpoint: Self::checkpoint_of(deployed, tenure),
            rank,
            head: head.unwrap_or_default(),
            records: None,
            must_repeat: false,
        }
    }

    /// Gives a new engine the stored state, and moves its readers there. False if it must start from
    /// the log, and the engine is then of no use.
    pub fn restore(
        &self,
        context: &Context,
        (deployed, slots, heads): (&Deployed, &[Slot], &Heads),
        (engine, merge, erased): (&mut Engine, &mut Merge, &mut ErasedUsers),
    ) -> io::Result<bool> {
        let Some(seen) = self.head.offsets.get(&erasures::topic()) else { return Ok(false) };
        let (backend, notes) = (&*context.backend, &heads[&erasures::topic()]);
        let (mut users, mut read) = (std::collections::HashSet::new(), Vec::new());
        for (&slot, mut seen) in slots.iter().zip(seen.iter().copied()) {
            while seen < notes[slot.index()] {
                users.extend(context.block_on(erasures::read_on(
                    backend,
                    slot,
                    &mut seen,
                    notes[slot.index()],
                ))?);
            }
            read.push((slot, seen.min(notes[slot.index()])));
        }
        let stored = |topic: &TopicName, partition: u16| {
            self.head.offsets.get(topic)?.get(usize::from(partition)).copied()
        };
        for topic in &deployed.topics {
            let is_cut = |(partition, slot): (u16, &Slot)| {
                stored(topic, partition) > Some(heads[topic][slot.index()])
            };
            if (0..).zip(slots).any(is_cut) {
                context.block_on(backend.checkpoints().note_trimmed(topic, context.now_ms()))?;
            }
        }
        // Only a replay takes a user's share out of totals, so it is preferred while the log allows it.
        if !users.is_empty() && log_covers(context, deployed)? {
            return Ok(false);
        }
        let snapshot = context.block_on(self.checkpoint.snapshot(backend, &self.head))?;
        let is_erased = |user| users.contains(&roost_model::UserHash(user));
        engine.restore(&snapshot, (!users.is_empty()).then_some(&is_erased))?;
        let mut starts = Vec::new();
        for Reader { topic, partition, slot, .. } in &merge.readers {
            starts.push(match stored(topic, *partition) {
                Some(offset) if offset <= heads[topic][slot.index()] => offset,
                // The backend has lost a part of the log, whose offsets then mean other events.
                _ if engine.mode() == Mode::Batch => return Ok(false),
                _ => {
                    let offsets = backend.topics().offsets_at(topic, self.head.through_ms + 1);
                    context.block_on(offsets)?[slot.index()]
                }
            });
        }
        merge.readers.iter_mut().zip(starts).for_each(|(reader, start)| reader.after = start);
        erased.start_at(read);
        Ok(true)
    }

    pub fn awaits_first(&self) -> bool {
        self.records.is_none()
    }

    /// Returns what to write, or nothing if the last checkpoint still holds. `heads` has the topics
    /// that the task sends to and starts from, and all that the engine has given must have been sent.
    pub fn advance(
        &mut self,
        (engine, merge, erased): (&Engine, &Merge, &ErasedUsers),
        (slots, through_ms): (&[Slot], u64),
        heads: &Heads,
    ) -> Vec<CheckpointWrite> {
        // A snapshot with an erased user's later events would lose them to the next restore.
        // Before its first, an engine reads none of those.
        if !erased.is_empty() && !self.awaits_first() {
            return Vec::new();
        }
        let (mut offsets, mut holds) = (Offsets::new(), Offsets::new());
        for (topic, all) in heads {
            holds.insert(topic.clone(), slots.iter().map(|slot| all[slot.index()]).collect());
        }
        for reader in &merge.readers {
            let oldest =
                engine.oldest_read(&reader.topic, reader.partition).filter(|_| engine.reads_log());
            offsets.entry(reader.topic.clone()).or_default().push(reader.place());
            holds.entry(reader.topic.clone()).or_default().push(oldest.unwrap_or(reader.place()));
        }
        for all in [&mut offsets, &mut holds] {
            all.insert(erasures::topic(), slots.iter().map(|slot| erased.purged(*slot)).collect());
        }
        let records = engine.counts().records;
        // The other side may hold an erased user, so the next checkpoint is written in any case.
        let has_purged =
            offsets.get(&erasures::topic()) != self.head.offsets.get(&erasures::topic());
        let must_repeat =
            std::mem::replace(&mut self.must_repeat, has_purged && !self.head.offsets.is_empty());
        let is_same = !must_repeat && (&offsets, &holds) == (&self.head.offsets, &self.head.holds);
        if self.records.replace(records).is_none_or(|before| before == records) && is_same {
            return Vec::new();
        }
        (self.head.offsets, self.head.holds, self.head.through_ms) = (offsets, holds, through_ms);
        self.checkpoint.advance(&mut self.head, &engine.snapshot(Vec::new()), PART_BYTES, self.rank)
    }
}

/// Whether the log has every event that the task's windows hold.
fn log_covers(context: &Context, deployed: &Deployed) -> io::Result<bool> {
    let (now_ms, retention_ms) = (context.now_ms(), deployed.retention_ms.load(Relaxed));
    for topic in &deployed.topics {
        let dropped =
            context.block_on(Dropped::of(&*context.backend, topic, retention_ms, now_ms))?;
        if dropped.is_some_and(|dropped| dropped.is_needed_by(&deployed.task, now_ms)) {
            return Ok(false);
        }
    }
    Ok(deployed.origin.history.is_empty())
}
