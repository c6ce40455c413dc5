//! What the shipper and the gate ask of the store.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use roost_model::{Address, Area, Entry, Epoch, feature_name};

use crate::dirty::Listing;
use crate::index::HashedKey;
use crate::item::{PackedItem, bits};
use crate::{Blocked, Generation, Position, Shortage, Store};

const KEYS_AT_ONCE: usize = 32;

impl Store {
    /// The generation that covers every gated write made so far; 0 if there was none.
    pub fn gated_generation(&self) -> u64 {
        self.dirty.gated_generation()
    }

    /// The generation that covers every write made so far, gated or not.
    pub fn written_generation(&self) -> u64 {
        self.dirty.written_generation()
    }

    /// The last generation that is wholly in the queue.
    pub fn shipped(&self) -> u64 {
        self.dirty.shipped()
    }

    pub fn unshipped_bytes(&self) -> usize {
        self.dirty.bytes()
    }

    /// While its queue shard is full, a key can be deleted, and not otherwise written.
    pub fn set_backend_full(&self, shard: u16, is_full: bool) {
        let slots = self.layout().all_slots().map(Area::Slot);
        let areas = slots.chain(std::iter::repeat(Area::Shared));
        for (partition, area) in self.partitions.iter().zip(areas) {
            if self.layout().shard_of(area) == shard {
                partition.read().is_backend_full.store(is_full, Relaxed);
            }
        }
    }

    /// While it is stalled, clients can write nothing, and read only features and what is shipped.
    pub fn set_stalled(&self, is_stalled: bool) {
        self.is_stalled.store(is_stalled, SeqCst);
    }

    #[inline]
    pub fn is_stalled(&self) -> bool {
        self.is_stalled.load(SeqCst)
    }

    #[cold]
    pub(crate) fn check_shipped(&self, held: Option<&PackedItem>) -> Result<(), Blocked> {
        let is_awaited = |item: &PackedItem| {
            item.header().generation > self.shipped() && feature_name(item.key()).is_none()
        };
        if held.is_some_and(is_awaited) { Err(Blocked::Full(Shortage::Stalled)) } else { Ok(()) }
    }

    /// Closes the open generation, even an empty one.
    pub fn take_dirty(&self) -> Generation {
        self.dirty.close()
    }

    /// The current records of the generation's next keys, each with its slot's epoch (0 for a
    /// shared key). The last one may pass `max_bytes`. Empty only when no key is left.
    pub fn next_entries(
        &self,
        generation: &mut Generation,
        max_entries: usize,
        max_bytes: usize,
    ) -> Vec<(Entry, Epoch)> {
        let number = generation.number();
        let (mut entries, mut bytes) = (Vec::new(), 0);
        let mut positions = Vec::new();
        while !generation.is_empty() {
            positions.clear();
            positions.extend(generation.keys_left().take(KEYS_AT_ONCE).map(|key| self.locate(key)));
            self.prefetch(&positions);
            for &position in &positions {
                let listed = generation.next_key();
                let found = listed.and_then(|key| self.listed_entry(key, position, number));
                let Some((entry, epoch)) = found else { continue };
                bytes += entry.size();
                entries.push((entry, epoch));
                if entries.len() >= max_entries || bytes >= max_bytes {
                    return entries;
                }
            }
        }
        entries
    }

    /// Records that all of `generation` is in the queue. Generations must finish in order.
    pub fn finish(&self, generation: Generation) {
        self.dirty.finish(generation);
    }

    /// Lists each of a partition's items again, ungated and under its old version, because the
    /// queue has lost data.
    pub fn relist_partition(&self, partition: usize) {
        self.update_each(partition, |_, held| held.iter_mut().for_each(|item| self.relist(item)));
    }

    pub(crate) fn relist(&self, item: &mut PackedItem) {
        let before = Listing::of(item);
        let generation = self.dirty.list(item.key(), before, item.size(), false);
        item.edit_header(|header| {
            header.generation = generation;
            // A reload under way may miss the item because it was lost, not deleted.
            header.bits &= !bits::UNCONFIRMED;
        });
    }

    fn listed_entry(
        &self,
        key: &[u8],
        position: Position,
        generation: u64,
    ) -> Option<(Entry, Epoch)> {
        let Position { place, hash, .. } = position;
        let partition = self.partition_of(position).read();
        partition.table.index.lookup(HashedKey { bytes: key, hash }, |held| {
            // An item of an earlier generation is not the one that was listed: it was loaded since.
            let item = held.filter(|item| item.header().generation >= generation)?;
            let entry = Entry::new(Address::new(place, key), &item.record());
            Some((entry, partition.epoch().unwrap_or(0)))
        })
    }
}
