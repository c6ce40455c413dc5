//! `flush_all` in the store. The caller has recalled the slot's copies, and lends none meanwhile.

use std::sync::atomic::Ordering::Relaxed;

use roost_model::{Claim, Entry, Slot, StateKey};

use crate::item::PackedItem;
use crate::locked_key::{LockedKey, Origin};
use crate::partition::{Ownership, Partition};
use crate::{Blocked, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flushed {
    Wholly,
    /// The backend may hold keys that are not in memory, for [`Store::flush_entries`].
    InMemory,
    /// The slot changed hands meanwhile, and may have kept some.
    Interrupted,
}

impl Store {
    pub fn flush_cache(&self, slot: Slot) {
        let former = self.slot(slot).write().cache.take();
        drop(former);
    }

    /// Deletes every stored item in memory. `NotHeld` means that the slot is still warming.
    pub fn flush_partition(&self, partition: usize, now_ms: u64) -> Result<Flushed, Blocked> {
        let (slot, mut key, mut outcome) = (Slot(partition as u16), Vec::new(), Ok(()));
        let (mut first_ownership, mut is_whole, mut has_evicted) = (None, true, false);
        self.scan(partition, |partition, scan| {
            is_whole &= *first_ownership.get_or_insert(partition.ownership) == partition.ownership;
            if partition.is_open() && partition.residency.is_warming() {
                return Err(Blocked::NotHeld(slot));
            }
            let is_writable = partition.is_open() || partition.ownership == Ownership::Replicated;
            partition.table.update_each(scan, |held| {
                let Some(item) = held.as_mut().filter(|_| is_writable) else { return };
                if item.live(now_ms).is_none() {
                    return self.make_tombstone(partition, item);
                }
                item.key().clone_into(&mut key);
                outcome = outcome.and(self.delete(partition, &key, held, now_ms));
            });
            // At each step, as an evicted user may be back in a part that the scan has left.
            has_evicted |= partition.residency.has_evicted();
            Ok(())
        })?;
        self.partitions[partition].read().flushes.fetch_add(1, Relaxed);
        outcome.map(|()| match (is_whole, has_evicted) {
            (false, _) => Flushed::Interrupted,
            (true, true) => Flushed::InMemory,
            (true, false) => Flushed::Wholly,
        })
    }

    pub fn flushes(&self, slot: Slot) -> u64 {
        self.slot(slot).read().flushes.load(Relaxed)
    }

    /// Deletes the live keys of a page from the backend, without loading their users.
    pub fn flush_entries(
        &self,
        claim: Claim,
        entries: &[Entry],
        now_ms: u64,
    ) -> Result<(), Blocked> {
        let partition = &*self.slot(claim.slot).read();
        if partition.ownership != Ownership::Open(claim.epoch) {
            return Err(Blocked::NotHeld(claim.slot));
        }
        for entry in entries.iter().filter(|it| it.record().live_value(now_ms).is_some()) {
            let key = entry.address().key();
            partition.table.modify(self.hashed(key), |held| {
                let is_deleted =
                    |it: &PackedItem| it.is_tombstone() && it.header().version > entry.version();
                if held.as_ref().is_some_and(is_deleted) {
                    Ok(())
                } else {
                    self.delete(partition, key, held, now_ms)
                }
            })?;
        }
        Ok(())
    }

    fn delete(
        &self,
        partition: &Partition,
        key: &[u8],
        held: &mut Option<PackedItem>,
        now_ms: u64,
    ) -> Result<(), Blocked> {
        // An app that clears its cache must not take months of its users' history with it.
        if StateKey::parse(key).is_some() {
            return Ok(());
        }
        LockedKey::new(self, partition, key, held, Origin::Flush, now_ms).delete().map(drop)
    }
}
