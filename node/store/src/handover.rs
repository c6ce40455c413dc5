//! A warm move, in the store. The taker loads the slot from the backend while the giver still
//! serves it, and the giver keeps what changes meanwhile.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use parking_lot::Mutex;
use roost_model::{Address, Claim, Entry};

use crate::Store;
use crate::item::PackedItem;
use crate::partition::{Ownership, Partition};

/// A slot that changes by more while it is loaded moves cold. Up to 16 move at once, so under a
/// memory cap each gets only a share of it.
const CHANGED_BYTES: RangeInclusive<usize> = 128 << 10..=4 << 20;
const SHARE_OF_MEMORY: usize = 256;
/// A change's place in the map, with a second copy of a usual address.
const OVERHEAD_BYTES: usize = 192;
/// A bid's write is taken only with this much room, so that it seldom is the one that overflows.
const ROOM_FOR_A_BID: usize = 64 << 10;

/// The newest record of each key that was written since the taker began to load.
#[derive(Default)]
pub(crate) struct Changes {
    entries: BTreeMap<Address, Entry>,
    bytes: usize,
    max_bytes: usize,
    has_overflowed: bool,
}

impl Changes {
    fn add(&mut self, entry: Entry) {
        self.bytes += entry.size() + OVERHEAD_BYTES;
        let replaced = self.entries.insert(entry.address().clone(), entry);
        self.bytes -= replaced.map_or(0, |entry| entry.size() + OVERHEAD_BYTES);
        if self.bytes > self.max_bytes {
            *self = Self { has_overflowed: true, ..Self::default() };
        }
    }
}

impl Partition {
    /// A frozen slot takes bids' writes for as long as they can go to its taker.
    pub fn takes_late_bids(&self) -> bool {
        let has_room = |changes: &Changes| {
            !changes.has_overflowed && changes.bytes + ROOM_FOR_A_BID <= changes.max_bytes
        };
        matches!(self.ownership, Ownership::Frozen(_))
            && self.changes.as_ref().is_some_and(|changes| has_room(&changes.lock()))
    }
}

impl Store {
    /// Call this with the item locked, after each change of its record.
    #[inline]
    pub(crate) fn note_change(&self, partition: &Partition, item: &PackedItem) {
        if let Some(changes) = &partition.changes {
            self.add_change(changes, item);
        }
    }

    #[cold]
    fn add_change(&self, changes: &Mutex<Changes>, item: &PackedItem) {
        let mut changes = changes.lock();
        if !changes.has_overflowed {
            changes.add(Entry::new(self.layout().address_of(item.key()), &item.record()));
        }
    }

    /// Keeps the slot's changes from now on, if it does not already. False if the claim is not held.
    pub fn keep_changes(&self, claim: Claim) -> bool {
        let mut partition = self.slot(claim.slot).write();
        let is_held = partition.epoch() == Some(claim.epoch);
        if is_held {
            let share = self.options.memory_cap.unwrap_or(usize::MAX) / SHARE_OF_MEMORY;
            let max_bytes = share.clamp(*CHANGED_BYTES.start(), *CHANGED_BYTES.end());
            let changes = || Box::new(Mutex::new(Changes { max_bytes, ..Changes::default() }));
            partition.changes.get_or_insert_with(changes);
        }
        is_held
    }

    /// Returns all that changed in a frozen slot, which then takes no more writes at all. `None` if
    /// that was not kept.
    pub fn take_changes(&self, claim: Claim) -> Option<Vec<Entry>> {
        let mut partition = self.slot(claim.slot).write();
        let is_frozen = partition.ownership == Ownership::Frozen(claim.epoch);
        let changes = partition.changes.take_if(|_| is_frozen)?.into_inner();
        (!changes.has_overflowed).then(|| changes.entries.into_values().collect())
    }
}
