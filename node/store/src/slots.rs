//! A slot's life on this node: opening, loading, freezing and dropping.

use std::sync::atomic::Ordering::Relaxed;

use roost_model::{Claim, Entry, Place, Slot};

use crate::Store;
use crate::memory::Threshold;
use crate::partition::{Ownership, Partition};
use crate::table::Table;

/// A slot's former items. Dropping it frees them, which can take too long for a serving thread.
#[derive(Default)]
pub struct DroppedSlot(Vec<Table>);

impl Store {
    /// Empties the slot, for pages that are loaded under its giver's claim. It serves nothing yet.
    pub fn expect_slot(&self, givers: Claim) -> DroppedSlot {
        let mut partition = self.slot(givers.slot).write();
        let former = self.take_items(givers.slot, &mut partition);
        partition.ownership = Ownership::Arriving(givers.epoch);
        partition.residency.start_warming();
        former
    }

    /// Opens a slot with its giver's last `changes`, which are shipped again, as bids' never were.
    ///
    /// Unless it `is_loaded` it starts with those alone, and no user is resident until loaded.
    pub fn open_slot(&self, claim: Claim, changes: &[Entry], is_loaded: bool) -> DroppedSlot {
        let mut unused = if is_loaded { DroppedSlot::default() } else { self.expect_slot(claim) };
        let partition = &mut *self.slot(claim.slot).write();
        partition.ownership = Ownership::Open(claim.epoch);
        self.open_slots[claim.slot.index()].store(true, Relaxed);
        unused.0.extend(partition.take_copies());
        if is_loaded {
            partition.residency.finish_warming();
        }
        let is_own = |it: &&Entry| it.address().place().is_some_and(|at| at.slot == claim.slot);
        for entry in changes.iter().filter(is_own) {
            let key = entry.address().key();
            partition.table.modify(self.hashed(key), |held| {
                self.merge(held, key, &entry.record(), 0);
                held.iter_mut().for_each(|item| self.relist(partition, item));
            });
        }
        unused
    }

    /// Refuses operations from now on. The slot's dirty keys still ship.
    pub fn freeze_slot(&self, slot: Slot) {
        let mut partition = self.slot(slot).write();
        if let Ownership::Open(epoch) = partition.ownership {
            partition.ownership = Ownership::Frozen(epoch);
            self.open_slots[slot.index()].store(false, Relaxed);
        }
    }

    /// Forgets the slot, unshipped writes included.
    pub fn drop_slot(&self, slot: Slot) -> DroppedSlot {
        self.take_items(slot, &mut self.slot(slot).write())
    }

    /// Merges a page of a warming or arriving slot. All the queue's pages must come before the master's.
    ///
    /// When memory is short, the page's users are marked as evicted instead.
    pub fn load_page(&self, claim: Claim, entries: &[Entry]) {
        let partition = &mut *self.slot(claim.slot).write();
        let expected = [Ownership::Open(claim.epoch), Ownership::Arriving(claim.epoch)];
        if !expected.contains(&partition.ownership) || !partition.residency.is_warming() {
            return;
        }
        for entry in entries {
            let Some(Place { slot, tag }) = entry.address().place() else { continue };
            let residency = &mut partition.residency;
            if slot != claim.slot || residency.is_resident(tag) || residency.is_evicted(tag) {
                continue;
            }
            if self.memory.is_over(Threshold::StopWarming) {
                residency.evict(tag);
                if residency.should_be_sparse() {
                    residency.make_sparse(std::iter::empty());
                }
            } else {
                self.load_entry(partition, entry, 0);
            }
        }
    }

    /// Makes all users but the evicted ones resident, once every page has been loaded.
    pub fn finish_warming(&self, claim: Claim) {
        let mut partition = self.slot(claim.slot).write();
        if partition.ownership == Ownership::Open(claim.epoch) {
            partition.residency.finish_warming();
        }
    }

    /// Starts a load, unless the user is resident or the claim is stale. The user's items are safe from
    /// eviction and the sweep until the matching [`end_user_load`](Self::end_user_load).
    pub fn begin_user_load(&self, claim: Claim, tag: u32) -> bool {
        let mut partition = self.slot(claim.slot).write();
        let needed = partition.ownership == Ownership::Open(claim.epoch)
            && !partition.residency.is_resident(tag);
        if needed {
            partition.residency.begin_load(tag);
        }
        needed
    }

    /// Merges one page of a load that is under way.
    pub fn load_user(&self, claim: Claim, tag: u32, entries: &[Entry]) {
        let partition = self.slot(claim.slot).read();
        if partition.ownership != Ownership::Open(claim.epoch)
            || !partition.residency.is_loading(tag)
        {
            return;
        }
        let place = Some(Place { slot: claim.slot, tag });
        for entry in entries.iter().filter(|entry| entry.address().place() == place) {
            self.load_entry(&partition, entry, self.last_eviction.load(Relaxed));
        }
    }

    /// If the load is `complete`, the user is resident from now on.
    pub fn end_user_load(&self, claim: Claim, tag: u32, complete: bool) {
        let mut partition = self.slot(claim.slot).write();
        if partition.ownership == Ownership::Open(claim.epoch) {
            partition.residency.end_load(tag, complete);
        }
    }

    fn load_entry(&self, partition: &Partition, entry: &Entry, accessed: u32) {
        let (key, record) = (entry.address().key(), entry.record());
        // A key that was refiled leaves a tombstone behind, which is not its own.
        if record.value.is_none() && self.locate(key).place != entry.address().place() {
            return;
        }
        partition.table.modify(self.hashed(key), |held| self.merge(held, key, &record, accessed));
    }

    fn take_items(&self, slot: Slot, partition: &mut Partition) -> DroppedSlot {
        partition.ownership = Ownership::NotHeld;
        self.open_slots[slot.index()].store(false, Relaxed);
        partition.residency.clear();
        partition.changes = None;
        DroppedSlot(vec![partition.table.take(), partition.cache.take()])
    }
}
