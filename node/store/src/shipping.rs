//! What the shipper and the gate ask of the store.

use std::sync::atomic::Ordering::Relaxed;

use roost_model::{Address, Entry, Epoch, Place, UserId};

use crate::dirty::{Dirty, Listing};
use crate::index::HashedKey;
use crate::item::{PackedItem, bits};
use crate::partition::{Ownership, Partition};
use crate::{Blocked, Dependency, Generation, Position, Shortage, Store};

const KEYS_AT_ONCE: usize = 32;

impl Store {
    fn shard(&self, shard: u16) -> &Dirty {
        &self.dirty[usize::from(shard)]
    }

    /// Covers every gated write made so far in the shard.
    pub fn gated_writes(&self, shard: u16) -> Dependency {
        Dependency { shard, generation: self.shard(shard).gated_generation() }
    }

    /// Covers every write made so far in the shard, gated or not.
    pub fn all_writes(&self, shard: u16) -> Dependency {
        Dependency { shard, generation: self.shard(shard).written_generation() }
    }

    /// The shard's open generation, which takes a further batch to ship even if it is empty.
    pub fn open_generation(&self, shard: u16) -> Dependency {
        Dependency { shard, generation: self.shard(shard).open_generation() }
    }

    /// Whether the generation is wholly in the queue.
    #[inline]
    pub fn is_shipped(&self, dependency: Dependency) -> bool {
        self.shard(dependency.shard).shipped() >= dependency.generation
    }

    /// What a reply must wait for if it shows the key as it is now, or as it was.
    pub fn dependency_on(&self, key: &[u8], place: Place) -> Option<Dependency> {
        let partition = &*self.slot(place.slot).read();
        let dirty = self.dirty_of(partition);
        partition.table.index.lookup(self.hashed(key), |held| dirty.dependency_on(held))
    }

    /// The same for all of a user's keys. It reads the whole slot, which takes too long for a
    /// serving thread.
    pub fn dependency_on_user(&self, user: &UserId) -> Option<Dependency> {
        let mut found = Vec::new();
        self.update_each(self.layout().slot_of(user).index(), |partition, held| {
            let own = held.as_ref().filter(|item| self.is_key_of(user, item.key()));
            found.extend(self.dirty_of(partition).dependency_on(own));
        });
        found.into_iter().max_by_key(|dependency| dependency.generation)
    }

    /// The last generation of the partition's shard that is wholly in the queue.
    pub(crate) fn shipped_in(&self, partition: usize) -> u64 {
        self.dirty_of(&self.partitions[partition].read()).shipped()
    }

    pub fn unshipped_bytes(&self) -> usize {
        self.dirty.iter().map(Dirty::bytes).sum()
    }

    /// One shard that ships nothing must not use up the room of the others, so each keeps a share.
    #[inline]
    pub(crate) fn has_room_in(&self, dirty: &Dirty) -> bool {
        let limit = self.options.max_unshipped_bytes;
        dirty.bytes().saturating_mul(self.dirty.len()) < limit || self.unshipped_bytes() < limit
    }

    /// While its queue shard is full, a key can be deleted, and not otherwise written.
    /// Returns whether that is a change.
    pub fn set_backend_full(&self, shard: u16, is_full: bool) -> bool {
        self.shard(shard).is_full.swap(is_full, Relaxed) != is_full
    }

    pub fn is_backend_full(&self) -> bool {
        self.dirty.iter().any(|dirty| dirty.is_full.load(Relaxed))
    }

    /// In a stalled shard, clients can write nothing, and read only what no reply would wait for.
    pub fn set_stalled(&self, shard: u16, is_stalled: bool) {
        self.shard(shard).is_stalled.store(is_stalled, Relaxed);
    }

    pub fn is_stalled(&self, shard: u16) -> bool {
        self.shard(shard).is_stalled.load(Relaxed)
    }

    /// Lets a client see an item, unless its reply would wait for a stalled shard.
    #[inline]
    pub(crate) fn reveal(
        &self,
        partition: &Partition,
        held: Option<&PackedItem>,
    ) -> Result<Option<Dependency>, Blocked> {
        let dirty = self.dirty_of(partition);
        match dirty.dependency_on(held) {
            Some(_) if dirty.is_stalled.load(Relaxed) => Err(Blocked::Full(Shortage::Stalled)),
            dependency => Ok(dependency),
        }
    }

    /// Closes the shard's open generation, even an empty one.
    pub fn take_dirty(&self, shard: u16) -> Generation {
        self.shard(shard).close()
    }

    /// The current records of the generation's next keys, each with its slot's epoch (0 for a
    /// replicated key). The last one may pass `max_bytes`. Empty only when no key is left.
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
            Self::prefetch(&positions, |_| self);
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

    /// Records that all of `generation` is in the queue. A shard's must finish in order.
    pub fn finish(&self, generation: Generation) {
        self.shard(generation.shard).finish(generation);
    }

    /// Lists each of a partition's items again, under its old version, because the queue has lost
    /// data.
    pub fn relist_partition(&self, partition: usize) {
        self.update_each(partition, |partition, held| {
            // An arriving slot's items are still its giver's to ship.
            if !matches!(partition.ownership, Ownership::Arriving(_)) {
                held.iter_mut().for_each(|item| self.relist(partition, item));
            }
        });
    }

    pub(crate) fn relist(&self, partition: &Partition, item: &mut PackedItem) {
        let (dirty, before) = (self.dirty_of(partition), Listing::of(item));
        let was_confirmed = dirty.dependency_on(Some(item)).is_none();
        let generation = dirty.list(item.key(), before, item.size(), false);
        item.edit_header(|header| {
            header.generation = generation;
            // A reload under way may miss the item because it was lost, not deleted.
            header.bits &= !bits::UNCONFIRMED;
            if was_confirmed {
                header.bits &= !bits::GATED;
            }
        });
        self.note_change(partition, item);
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
