//! What an engine has before the log: a checkpoint, or else its task's history.

use std::io;

use roost_backend::CheckpointWrite;
use roost_jsflow::Engine;
use roost_memory::Charge;

use super::{Heads, Runner};
use crate::context::Context;
use crate::follower::checkpoints::Saved;
use crate::follower::writer::ResultWriter;
use crate::history::Past;
use crate::merge::entry_of;
use crate::outbox::Outbox;

impl Runner {
    /// Goes on from the stored checkpoint, and says so. Without one it starts from the task's history
    /// and the log. The engine is charged to `charge` either way. `heads` were read after `through_ms`.
    pub fn restore(
        &mut self,
        context: &Context,
        saved: Saved,
        (heads, through_ms): (&Heads, u64),
        charge: Charge,
    ) -> io::Result<bool> {
        let ResultWriter { erased, slots, .. } = &mut self.writer;
        let mut engine =
            Engine::new(self.engine.task().clone(), self.engine.mode()).charged_to(charge);
        let parts = (&mut engine, &mut self.merge, erased);
        self.has_started = saved.restore(context, (&self.deployed, slots, heads), parts)?;
        let history = &self.deployed.origin.history;
        if self.has_started {
            self.engine = engine;
        } else if !history.is_empty() {
            self.past = Some(Past::new(history, slots));
        }
        (self.saved, self.target_ms) = (Some(saved), through_ms);
        Ok(self.has_started)
    }

    /// Returns how far it may read. Until its first checkpoint it stops short of an erasure, so that
    /// one can be made however often users are erased.
    pub(super) fn aim_at(&mut self, through_ms: u64) -> u64 {
        let must_wait = !self.writer.erased.is_empty()
            && !self.deployed.topics.is_empty()
            && self.saved.as_ref().is_some_and(Saved::awaits_first);
        self.target_ms = if must_wait { self.target_ms.min(through_ms) } else { through_ms };
        self.target_ms
    }

    pub fn is_at_target(&self) -> bool {
        self.caught_up_to_ms == Some(self.target_ms)
    }

    /// Returns the writes of its next checkpoint. It must be at its target, and have sent its records.
    pub fn checkpoint(&mut self, heads: &Heads) -> Vec<CheckpointWrite> {
        let ResultWriter { erased, slots, .. } = &self.writer;
        let parts = (&self.engine, &self.merge, erased);
        self.saved
            .as_mut()
            .map_or_else(Vec::new, |saved| saved.advance(parts, (slots, self.read_to_ms), heads))
    }

    /// Says whether it has read all of the task's history.
    pub(super) fn read_past(
        &mut self,
        context: &Context,
        events_left: &mut usize,
        outbox: &mut Outbox,
    ) -> io::Result<bool> {
        let (task, partitions) = (self.engine.task().clone(), self.writer.slots.len() as u16);
        while let Some(past) = self.past.as_mut().filter(|past| past.needs_fill()) {
            let filled =
                (*events_left > 0).then(|| context.runtime.block_on(past.fill(&*context.backend)));
            let Some(Ok(read)) = filled else { return Ok(false) };
            *events_left = events_left.saturating_sub(read);
            self.writer.drive(context, &task, outbox, |host| {
                while let Some(next) = past.pop() {
                    // To the engine, a file's partitions come after the log's.
                    let entry = |event| entry_of(partitions + next.partition, next.offset, event);
                    let Some(entry) = next.event.as_ref().and_then(entry) else { continue };
                    self.read_to_ms = entry.received_ms as u64;
                    let now = self.backfill.clock_at(entry.received_ms) - task.delay_ms();
                    self.engine.push(&next.file.topic, entry, now, host)?;
                }
                Ok(())
            })?;
        }
        self.past = None;
        Ok(true)
    }
}
