//! One partition's items, indexed by key, with their share of the memory estimate.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use dashmap::{DashMap, SharedValue};
use foldhash::fast::FixedState;

use crate::item::Packed;
use crate::memory::{Gauge, Memory, allocated};

/// Partitions spread the load already. More shards would only take more of the processor's cache.
const SHARDS: usize = 4;

/// Where one shard's part of a hash byte ends and the next one's starts: 256 * (2^(n/4) - 1).
///
/// Equal shards would all double at the same number of items, and then all be over half empty.
/// These take turns, which keeps the index near its average size and spreads out the rehashing.
const SHARD_BOUNDS: [u8; SHARDS - 1] = [48, 106, 175];

/// An item holds its own key, so the map has none and is reached through its raw shards. The value
/// is `None` only while it is being changed.
type Bucket = ((), SharedValue<Option<Packed>>);

#[derive(Clone, Copy)]
pub(crate) struct HashedKey<'a> {
    pub bytes: &'a [u8],
    pub hash: u64,
}

impl<'a> HashedKey<'a> {
    #[inline]
    pub fn new(hasher: &FixedState, bytes: &'a [u8]) -> Self {
        let mut hasher = hasher.build_hasher();
        hasher.write(bytes);
        Self { bytes, hash: hasher.finish() }
    }

    #[inline]
    fn shard(self) -> usize {
        // Within a shard, the hash's lowest bits and its highest seven are in use.
        let byte = (self.hash >> 48) as u8;
        SHARD_BOUNDS.iter().filter(|&&bound| byte >= bound).count()
    }

    #[inline]
    fn is_in(self, bucket: &Bucket) -> bool {
        bucket.1.get().as_ref().is_some_and(|item| item.key() == self.bytes)
    }
}

pub(crate) struct Table {
    map: DashMap<(), Option<Packed>, FixedState>,
    memory: Arc<Memory>,
    keys: Gauge,
    bytes: Gauge,
    /// No item dies before this time.
    first_death: AtomicU64,
}

impl Table {
    pub fn new(hasher: FixedState, memory: Arc<Memory>) -> Self {
        Self {
            map: DashMap::with_hasher_and_shard_amount(hasher, SHARDS),
            memory,
            keys: Gauge::default(),
            bytes: Gauge::default(),
            first_death: AtomicU64::new(u64::MAX),
        }
    }

    /// Moves the items out, and takes them off the memory estimate.
    pub fn take(&mut self) -> Self {
        self.account(-self.keys.get(), -self.bytes.get());
        let empty = Self::new(self.map.hasher().clone(), Arc::clone(&self.memory));
        std::mem::replace(self, empty)
    }

    pub fn bytes(&self) -> i64 {
        self.bytes.get()
    }

    #[inline]
    pub fn look<R>(&self, key: HashedKey<'_>, with: impl FnOnce(Option<&Packed>) -> R) -> R {
        let shard = self.map.shards()[key.shard()].read();
        with(shard.get(key.hash, |bucket| key.is_in(bucket)).and_then(|it| it.1.get().as_ref()))
    }

    /// Locks each key's shard if it is free, and shows the first item whose hash looks right. Keys
    /// are not compared, as that is the cache miss which the caller wants to overlap.
    #[inline]
    pub fn with_likely_items<const N: usize>(
        keys: [Option<(&Self, HashedKey<'_>)>; N],
        with: impl FnOnce([Option<&Packed>; N]),
    ) {
        let shards = keys.map(|found| {
            let (table, key) = found?;
            Some((table.map.shards()[key.shard()].try_read()?, key.hash))
        });
        with(shards.each_ref().map(|locked| {
            let (shard, hash) = locked.as_ref()?;
            shard.get(*hash, |_| true)?.1.get().as_ref()
        }));
    }

    /// `change` may create or replace the key's item. Only [`revise`](Self::revise) removes items.
    #[inline]
    pub fn modify<R>(
        &self,
        key: HashedKey<'_>,
        change: impl FnOnce(&mut Option<Packed>) -> R,
    ) -> R {
        let mut shard = self.map.shards()[key.shard()].write();
        let mut created = None;
        let found = shard.get_mut(key.hash, |bucket| key.is_in(bucket));
        let result = self.apply(found.map_or(&mut created, |bucket| bucket.1.get_mut()), change);
        if created.is_some() {
            let before = shard.allocation_info().1.size();
            shard.insert(key.hash, ((), SharedValue::new(created)), |bucket| self.rehash(bucket));
            self.account_for_index(before, shard.allocation_info().1.size());
        }
        result
    }

    pub fn for_each(&self, mut visit: impl FnMut(&Packed)) {
        for bucket in self.map.iter() {
            bucket.value().iter().for_each(&mut visit);
        }
    }

    /// Offers every item to `change`, which removes one by leaving `None`.
    pub fn revise(&self, mut change: impl FnMut(&mut Option<Packed>)) {
        self.map.retain(|(), held| {
            self.apply(held, &mut change);
            held.is_some()
        });
        for shard in self.map.shards() {
            let mut shard = shard.write();
            let (items, before) = (shard.len(), shard.allocation_info().1.size());
            if items <= shard.buckets() / 4 {
                shard.shrink_to(items + items / 2, |bucket| self.rehash(bucket));
                self.account_for_index(before, shard.allocation_info().1.size());
            }
        }
    }

    /// As [`revise`](Self::revise), unless it is known that nothing died before `time_ms`.
    pub fn revise_if_any_died(&self, time_ms: u64, change: impl FnMut(&mut Option<Packed>)) {
        if self.first_death.load(Relaxed) < time_ms {
            // Each item that stays, and each concurrent write, lowers it again.
            self.first_death.store(u64::MAX, Relaxed);
            self.revise(change);
        }
    }

    #[inline]
    fn apply<R>(
        &self,
        held: &mut Option<Packed>,
        change: impl FnOnce(&mut Option<Packed>) -> R,
    ) -> R {
        let weigh = |held: &Option<Packed>| {
            held.as_ref().map_or((0, 0), |item| {
                (i64::from(!item.is_tombstone()), allocated(item.size()) as i64)
            })
        };
        let before = weigh(held);
        let result = change(held);
        let after = weigh(held);
        self.account(after.0 - before.0, after.1 - before.1);
        if let Some(death) = held.as_ref().and_then(|item| item.header().death())
            && death < self.first_death.load(Relaxed)
        {
            self.first_death.fetch_min(death, Relaxed);
        }
        result
    }

    fn rehash(&self, bucket: &Bucket) -> u64 {
        bucket.1.get().as_ref().map_or(0, |item| HashedKey::new(self.map.hasher(), item.key()).hash)
    }

    fn account_for_index(&self, before: usize, after: usize) {
        self.account(0, allocated(after) as i64 - allocated(before) as i64);
    }

    #[inline]
    fn account(&self, keys: i64, bytes: i64) {
        self.keys.add(keys);
        self.bytes.add(bytes);
        self.memory.keys.add(keys);
        self.memory.bytes.add(bytes);
    }
}
