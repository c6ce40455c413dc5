//! A locked key. Every local write goes through here, to get its version and be listed as dirty.

use std::sync::atomic::Ordering::Relaxed;

use roost_model::wire::Attempt;
use roost_model::{KeyKind, Place, Slot, Version};

use crate::dirty::Listing;
use crate::index::HashedKey;
use crate::item::{Header, Item, PackedItem, bits, has_expired, seconds};
use crate::memory::Threshold;
use crate::partition::{Ownership, Partition};
use crate::{Blocked, Dependency, Position, Shortage, Store};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A client's write is gated, and refused when the store is full.
    Client,
    /// A flush or an erasure is gated, and never refused.
    Flush,
    /// A bid's write is not gated, and is refused when the store is full.
    Bid,
    /// A feature's write is neither gated nor refused.
    Feature,
}

impl Origin {
    fn is_gated(self) -> bool {
        matches!(self, Self::Client | Self::Flush)
    }

    fn may_be_refused(self) -> bool {
        matches!(self, Self::Client | Self::Bid)
    }
}

pub(crate) struct LockedKey<'a> {
    store: &'a Store,
    partition: &'a Partition,
    key: &'a [u8],
    held: &'a mut Option<PackedItem>,
    origin: Origin,
    is_cache: bool,
    /// Set if other nodes may hold copies of the key.
    lent: Option<Place>,
    pub now_ms: u64,
    pub wrote: bool,
}

impl<'a> LockedKey<'a> {
    #[inline]
    pub fn new(
        store: &'a Store,
        partition: &'a Partition,
        key: &'a [u8],
        held: &'a mut Option<PackedItem>,
        origin: Origin,
        now_ms: u64,
    ) -> Self {
        Self {
            store,
            partition,
            key,
            held,
            origin,
            is_cache: false,
            lent: None,
            now_ms,
            wrote: false,
        }
    }

    #[inline]
    pub fn live(&self) -> Option<Item<'_>> {
        self.held.as_ref()?.live(self.now_ms)
    }

    pub fn admit_attempt(
        &self,
        attempt: (Attempt, Slot),
        is_no_change: impl FnOnce(Item<'_>) -> bool,
    ) -> Result<(), Blocked> {
        self.partition.admit_attempt(attempt, self.held.as_ref(), self.now_ms, is_no_change)
    }

    /// What a reply must wait for if it shows the key as it is now.
    #[inline]
    pub fn dependency(&self) -> Option<Dependency> {
        self.store.dirty_of(self.partition).dependency_on(self.held.as_ref())
    }

    /// Writes `item`'s value, flags, expiry and bits, and returns its new `cas` token.
    pub fn set(&mut self, item: Item<'_>) -> Result<u64, Blocked> {
        if has_expired(item.expires_at, self.now_ms) {
            return self.delete();
        }
        let size = PackedItem::size_for(self.key, item.value);
        let limit =
            if self.is_cache { Threshold::RefuseCacheGrowth } else { Threshold::RefuseGrowth };
        if self.origin.may_be_refused()
            && size > self.listing().size
            && self.store.memory.is_over(limit)
        {
            return Err(Blocked::Full(Shortage::Memory));
        }
        self.write(item)
    }

    /// Leaves a tombstone, and returns its `cas` token.
    pub fn delete(&mut self) -> Result<u64, Blocked> {
        self.write(Item {
            expires_at: self.now_ms.max(1),
            bits: bits::TOMBSTONE,
            ..Item::default()
        })
    }

    /// Deletes a key that reads as a miss. Another node may have set a replicated key that has not
    /// arrived yet, and the delete must win over that. Such tombstones never pass the memory limit.
    pub fn delete_unseen(&mut self) -> Result<(), Blocked> {
        if self.partition.ownership == Ownership::Replicated
            && !self.store.memory.is_over(Threshold::RefuseGrowth)
        {
            self.delete()?;
        }
        Ok(())
    }

    /// Gives the live item a new expiry, under the same `cas` token.
    pub fn touch(&mut self, expires_at: u64) -> Result<(), Blocked> {
        match self.live() {
            Some(item) => self.rewrite_header(expires_at, item.bits, item.cas),
            None => Ok(()),
        }
    }

    /// Marks the live item as stale, so that its next reader wins the right to refresh it.
    pub fn invalidate(&mut self, expires_at: Option<u64>) -> Result<(), Blocked> {
        let Some(item) = self.live() else { return Ok(()) };
        let bits = (item.bits | bits::STALE) & !bits::TOKEN_SENT;
        self.rewrite_header(expires_at.unwrap_or(item.expires_at), bits, self.store.next_cas())
    }

    /// Sets bits that stay on this node, which is no write.
    pub fn set_local_bits(&mut self, bits: u8) {
        let Some(item) = self.held else { return };
        item.edit_header(|header| {
            header.bits |= bits;
            if bits & bits::FETCHED != 0 {
                header.accessed = seconds(self.now_ms);
            }
        });
    }

    #[inline]
    fn write(&mut self, item: Item<'_>) -> Result<u64, Blocked> {
        let item = Item { cas: self.store.next_cas(), ..item };
        let header = self.commit(&item, PackedItem::size_for(self.key, item.value))?;
        match self.held {
            Some(held) if held.value().len() == item.value.len() => {
                held.set_header(&header);
                held.value_mut().copy_from_slice(item.value);
            }
            _ => *self.held = Some(PackedItem::new(&header, self.key, item.value)),
        }
        self.note_change();
        Ok(item.cas)
    }

    fn rewrite_header(&mut self, expires_at: u64, bits: u8, cas: u64) -> Result<(), Blocked> {
        if has_expired(expires_at, self.now_ms) {
            return self.delete().map(drop);
        }
        let flags = self.live().map_or(0, |item| item.flags);
        let item = Item { flags, expires_at, cas, bits, ..Item::default() };
        let header = self.commit(&item, self.listing().size)?;
        if let Some(held) = self.held {
            held.set_header(&header);
        }
        self.note_change();
        Ok(())
    }

    #[inline]
    fn note_change(&self) {
        if let Some(item) = self.held.as_ref().filter(|_| !self.is_cache) {
            self.store.note_change(self.partition, item);
        }
    }

    /// Makes a write of it, and returns the header that the caller must now give the item.
    #[inline]
    fn commit(&mut self, item: &Item<'_>, size: usize) -> Result<Header, Blocked> {
        if let Some(place) = self.lent {
            return Err(Blocked::Lent(place));
        }
        let generation = if self.is_cache { 0 } else { self.list(item, size)? };
        self.wrote = true;
        let is_gated = self.origin.is_gated() && !self.is_cache;
        Ok(Header {
            version: self.next_version(),
            cas: item.cas,
            generation,
            expires_at: item.expires_at,
            flags: item.flags,
            accessed: seconds(self.now_ms),
            bits: item.bits | if is_gated { bits::GATED } else { 0 },
        })
    }

    /// Lists the key as dirty, and returns the generation that covers it.
    #[inline]
    fn list(&self, item: &Item<'_>, size: usize) -> Result<u64, Blocked> {
        let dirty = self.store.dirty_of(self.partition);
        if self.origin.may_be_refused() {
            if dirty.is_stalled.load(Relaxed) {
                return Err(Blocked::Full(Shortage::Stalled));
            } else if dirty.is_full.load(Relaxed) && !item.has(bits::TOMBSTONE) {
                return Err(Blocked::Full(Shortage::Backend));
            } else if !self.store.has_room_in(dirty) {
                return Err(Blocked::Full(Shortage::Unshipped { shard: self.partition.shard }));
            }
        }
        let before = self.listing();
        if matches!(self.partition.ownership, Ownership::Frozen(_)) {
            // The slot's fence may move at any moment, so its taker ships a late bid's write.
            dirty.resize(before, size);
            return Ok(before.generation);
        }
        Ok(dirty.list(self.key, before, size, self.origin.is_gated()))
    }

    #[inline]
    fn listing(&self) -> Listing {
        self.held.as_ref().map_or_else(Listing::default, Listing::of)
    }

    #[inline]
    fn next_version(&self) -> Version {
        if let Some(epoch) = self.partition.epoch() {
            return Version {
                major: epoch,
                minor: self.partition.writes.fetch_add(1, Relaxed) + 1,
            };
        }
        // The clock has seen every version held here, so its next tick is above this item's.
        let tick = |last: u64| (last + 1).max(self.now_ms * 1000);
        let last = self.store.sequences.hybrid_clock.update(Relaxed, Relaxed, tick);
        Version { major: tick(last), minor: self.store.options.node_id.into() }
    }
}

impl Store {
    /// Runs a client's `change` with the key locked. One that `is_blind` looks at nothing that the key
    /// holds, so a plain key need not be loaded: its new version outranks the backend's.
    #[inline]
    pub(crate) fn update<R>(
        &self,
        key: &[u8],
        position: Position,
        is_blind: bool,
        now_ms: u64,
        change: impl FnOnce(&mut LockedKey<'_>) -> Result<R, Blocked>,
    ) -> Result<R, Blocked> {
        let key = &*position.stored_key(key);
        let hashed = HashedKey { bytes: key, hash: position.hash };
        let partition = &*self.partition_of(position).read();
        let is_cache = position.kind == KeyKind::Cache;
        let lent = position.lendable().filter(|place| partition.lent.contains(&place.tag));
        let table = match partition.table_for(position) {
            Err(Blocked::NotLoaded(_)) if is_blind && position.kind == KeyKind::Plain => {
                &partition.table
            }
            table => table?,
        };
        table.modify(hashed, |held| {
            self.reveal(partition, held.as_ref())?;
            // A copy can outlive an evicted cache key, and must not outlive its `delete` too.
            if let Some(place) = lent.filter(|_| is_cache && held.is_none()) {
                return Err(Blocked::Lent(place));
            }
            let locked = LockedKey::new(self, partition, key, held, Origin::Client, now_ms);
            change(&mut LockedKey { is_cache, lent, ..locked })
        })
    }
}
