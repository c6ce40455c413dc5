//! A slot's life on this node: opening, loading, freezing and dropping.

use std::sync::atomic::Ordering::Relaxed;

use roost_model::{Claim, Entry, Place, Slot};

use crate::Store;
use crate::memory::Threshold;
use crate::partition::{Ownership, Partition};
use crate::table::Table;

/// A slot's former items. Dropping it frees them, which can take too long for a serving thread.
pub struct DroppedSlot {
    _items: Table,
}

impl Store {
    /// Starts the slot empty and warming: no user is resident until loaded.
    pub fn open_slot(&self, claim: Claim) {
        let mut partition = self.slot(claim.slot).write();
        let former = take_items(&mut partition);
        partition.ownership = Ownership::Open(claim.epoch);
        partition.residency.start_warming();
        drop(partition);
        drop(former);
    }

    /// Refuses operations from now on. The slot's dirty keys still ship.
    pub fn freeze_slot(&self, slot: Slot) {
        let mut partition = self.slot(slot).write();
        if let Ownership::Open(epoch) = partition.ownership {
            partition.ownership = Ownership::Frozen(epoch);
        }
    }

    /// Forgets the slot, unshipped writes included.
    pub fn drop_slot(&self, slot: Slot) -> DroppedSlot {
        take_items(&mut self.slot(slot).write())
    }

    /// Merges a page of a warming slot. All the queue's pages must come before the master's.
    ///
    /// When memory is short, the page's users are marked as evicted instead.
    pub fn load_page(&self, claim: Claim, entries: &[Entry]) {
        let partition = &mut *self.slot(claim.slot).write();
        if partition.ownership != Ownership::Open(claim.epoch) || !partition.residency.is_warming()
        {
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
        partition.table.modify(self.hashed(key), |held| self.merge(held, key, &record, accessed));
    }
}

fn take_items(partition: &mut Partition) -> DroppedSlot {
    partition.ownership = Ownership::NotHeld;
    partition.residency.clear();
    DroppedSlot { _items: partition.table.take() }
}
