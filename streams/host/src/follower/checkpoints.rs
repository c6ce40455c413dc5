//! Where a followed engine starts from, and the checkpoints that it leaves for the next.

use std::io;

use roost_backend::CheckpointWrite;
use roost_jsflow::{Engine, Mode};
use roost_model::{Slot, TopicName};

use super::Context;
use super::erased::ErasedUsers;
use super::runner::Heads;
use crate::checkpoint::{Checkpoint, Head, Offsets};
use crate::deployment::Deployed;
use crate::erasures;
use crate::merge::Merge;
use crate::placements::Tenure;

/// One engine's last checkpoint.
pub(super) struct Saved {
    checkpoint: Checkpoint,
    rank: u64,
    head: Head,
    /// The engine had sent this many records by then. `None` if it has made no checkpoint itself.
    records: Option<u64>,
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
        // Only a replay takes a user's share out of totals, so it is preferred while the log allows it.
        if !users.is_empty() && log_covers(context, deployed)? {
            return Ok(false);
        }
        let snapshot = context.block_on(self.checkpoint.snapshot(backend, &self.head))?;
        let is_erased = |user| users.contains(&roost_model::UserHash(user));
        engine.restore(&snapshot, (!users.is_empty()).then_some(&is_erased))?;
        let stored = |topic: &TopicName, partition: u16| {
            self.head.offsets.get(topic)?.get(usize::from(partition)).copied()
        };
        let starts = Vec::from_iter(merge.readers.iter().map(|reader| {
            // A partition that is shorter than what was read of it was lost, and has started again.
            stored(&reader.topic, reader.partition)
                .filter(|it| *it <= heads[&reader.topic][reader.slot.index()])
        }));
        if starts.contains(&None) && engine.mode() == Mode::Batch {
            return Ok(false);
        }
        merge
            .readers
            .iter_mut()
            .zip(starts)
            .for_each(|(reader, start)| reader.after = start.unwrap_or(0));
        erased.start_at(read);
        Ok(true)
    }

    /// Returns what to write, or nothing if the last checkpoint still holds. `heads` has the topics
    /// that the task sends to and starts from, and all that the engine has given must have been sent.
    pub fn advance(
        &mut self,
        (engine, merge, erased): (&Engine, &Merge, &ErasedUsers),
        slots: &[Slot],
        heads: &Heads,
    ) -> Vec<CheckpointWrite> {
        // A snapshot with an erased user's later events would lose them to the next restore.
        if !erased.is_empty() && self.records.is_some() {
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
        let is_same = (&offsets, &holds) == (&self.head.offsets, &self.head.holds);
        if self.records.replace(records).is_none_or(|before| before == records) && is_same {
            return Vec::new();
        }
        (self.head.offsets, self.head.holds) = (offsets, holds);
        self.checkpoint.advance(&mut self.head, &engine.snapshot(Vec::new()), self.rank)
    }
}

/// Whether the log has every event that the task's windows hold.
fn log_covers(context: &Context, deployed: &Deployed) -> io::Result<bool> {
    if deployed.outlives_log().is_none() || !deployed.origin.history.is_empty() {
        return Ok(deployed.origin.history.is_empty());
    }
    let tails =
        deployed.topics.iter().map(|topic| context.block_on(context.backend.topics().tails(topic)));
    Ok(tails.collect::<io::Result<Vec<_>>>()?.iter().flatten().all(|tail| *tail == 0))
}
