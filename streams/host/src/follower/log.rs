//! The backend's log, for a thread that may block.

use std::io;
use std::ops::RangeInclusive;

use roost_jsflow::{Entry, Log};
use roost_model::{Slot, TopicName};

use crate::context::Context;
use crate::merge::entry_of;

/// Redis runs one script at a time, so a long read would hold up every lease and gate.
const EVENTS_PER_READ: u64 = 500;

pub(super) struct BackendLog<'l> {
    pub context: &'l Context,
    /// Gives the slot of each of the engine's partitions.
    pub slots: &'l [Slot],
}

impl Log for BackendLog<'_> {
    fn read(
        &self,
        topic: &TopicName,
        partition: u16,
        offsets: RangeInclusive<u64>,
        visit: &mut dyn FnMut(Entry<'_>),
    ) -> io::Result<()> {
        let (slot, mut after) =
            (self.slots[usize::from(partition)], offsets.start().saturating_sub(1));
        while after < *offsets.end() {
            let limit = (offsets.end() - after).min(EVENTS_PER_READ) as usize;
            let read = self.context.backend.topics().read(topic, slot, after, limit);
            let page = self.context.block_on(read)?;
            let Some((last, _)) = page.last() else { break };
            after = *last;
            let wanted = page.iter().filter(|(offset, _)| offsets.contains(offset));
            wanted
                .filter_map(|(offset, event)| entry_of(partition, *offset, event))
                .for_each(&mut *visit);
        }
        Ok(())
    }
}
