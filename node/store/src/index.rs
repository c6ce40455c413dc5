//! Finds items by key, in hash tables that stay small however many items there are.
//!
//! Growing or scanning a hash table keeps its readers waiting. So one that is full is split into
//! four a level down, and stays behind as an empty signpost.

use std::hash::{BuildHasher, Hasher};
use std::sync::OnceLock;

use dashmap::{DashMap, SharedValue};
use foldhash::fast::FixedState;
use smallvec::SmallVec;

use crate::item::PackedItem;
use crate::memory::allocated;
use crate::thin::prefetch_line;

/// Where the top level's shards divide a byte of the hash: 256 * (2^(n/4) - 1).
///
/// Equal shards would all double at the same number of items, and then all be over half empty.
/// These take turns, which keeps the index near its average size and spreads out the rehashing.
const TOP_BOUNDS: [u8; SHARDS - 1] = [48, 106, 175];
const TOP_SHIFT: u32 = 48;
/// The two bits that choose a shard at each lower level. Within a shard the hash's lowest bits and
/// its highest seven are in use, and bits 32 to 39 choose a replicated key's partition.
const LOWER_SHIFTS: [u32; 8] = [46, 44, 42, 40, 30, 28, 26, 24];
const SHARDS: usize = 4;
/// What 4,096 buckets hold. This bounds what one rehash keeps waiting.
const MAX_SHARD_ITEMS: usize = 3584;

/// This many lookups are prefetched together, so that each link arrives before it is read.
pub(crate) const GROUP: usize = 32;
pub(crate) type Group<T> = SmallVec<[T; GROUP]>;

/// An item holds its own key, so the map has none and is reached through its raw shards. The value
/// is `None` only while it is being changed.
type Bucket = ((), SharedValue<Option<PackedItem>>);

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
    fn is_in(self, bucket: &Bucket) -> bool {
        bucket.1.get().as_ref().is_some_and(|item| item.key() == self.bytes)
    }
}

/// A pass over an index, a level at a time, between which the index may change. It meets every key
/// that stays, and may meet one twice.
pub(crate) struct Scan {
    /// The paths to the levels that are left.
    paths: Vec<Vec<usize>>,
}

impl Scan {
    pub fn new() -> Self {
        Self { paths: vec![Vec::new()] }
    }

    pub fn is_over(&self) -> bool {
        self.paths.is_empty()
    }

    fn step<R>(&mut self, top: &Index, visit: impl FnOnce(&Index) -> R) -> Option<R> {
        let path = self.paths.pop()?;
        let level =
            path.iter().try_fold(top, |level, &at| level.below[at].get().map(Box::as_ref))?;
        let result = visit(level);
        // Only now, as a shard may have split during the visit.
        let split = (0..SHARDS).filter(|&at| level.below[at].get().is_some());
        self.paths.extend(split.map(|at| [&path[..], &[at]].concat()));
        Some(result)
    }
}

/// A tree of hash tables. Methods that may change its own memory return the change, in bytes.
pub(crate) struct Index {
    map: DashMap<(), Option<PackedItem>, FixedState>,
    depth: usize,
    /// Where each shard's items have gone. It is set under that shard's write lock.
    below: [OnceLock<Box<Self>>; SHARDS],
}

impl Index {
    pub fn new(hasher: FixedState) -> Self {
        Self::level(hasher, 0)
    }

    fn level(hasher: FixedState, depth: usize) -> Self {
        let map = DashMap::with_hasher_and_shard_amount(hasher, SHARDS);
        Self { map, depth, below: Default::default() }
    }

    pub fn hasher(&self) -> &FixedState {
        self.map.hasher()
    }

    #[inline]
    fn shard_of(&self, hash: u64) -> usize {
        match self.depth {
            0 => TOP_BOUNDS.iter().filter(|&&bound| (hash >> TOP_SHIFT) as u8 >= bound).count(),
            depth => (hash >> LOWER_SHIFTS[depth - 1]) as usize % SHARDS,
        }
    }

    /// Returns the level that a shard has split into. Checking `items` first spares a cache line.
    #[inline]
    fn moved(&self, shard: usize, items: usize) -> Option<&Self> {
        if items == 0 { self.below[shard].get().map(Box::as_ref) } else { None }
    }

    #[inline]
    pub fn lookup<R>(&self, key: HashedKey<'_>, with: impl FnOnce(Option<&PackedItem>) -> R) -> R {
        let mut level = self;
        loop {
            let at = level.shard_of(key.hash);
            let shard = level.map.shards()[at].read();
            let Some(below) = level.moved(at, shard.len()) else {
                let found = shard.get(key.hash, |bucket| key.is_in(bucket));
                return with(found.and_then(|bucket| bucket.1.get().as_ref()));
            };
            level = below;
        }
    }

    /// Starts to fetch what these lookups are likely to need. It passes over a locked shard.
    ///
    /// Each link of a lookup's chain is fetched for all of them before the next is read. The shards
    /// stay locked throughout, so that each is locked only once.
    #[inline]
    pub fn prefetch<'a>(lookups: impl Iterator<Item = (&'a Self, u64)>) {
        let (mut shards, mut locked) = (Group::new(), Group::new());
        for (mut level, hash) in lookups {
            while let Some(below) = level.below[level.shard_of(hash)].get() {
                level = below;
            }
            let lock = &level.map.shards()[level.shard_of(hash)];
            prefetch_line(std::ptr::from_ref(lock).cast());
            shards.push((lock, hash));
        }
        locked.extend(shards.iter().filter_map(|&(lock, hash)| Some((lock.try_read()?, hash))));
        for (shard, hash) in &locked {
            // Control bytes lie upwards of this address, and buckets downwards.
            let middle = shard.data_end().as_ptr().cast_const();
            let bucket = *hash as usize & (shard.buckets() - 1);
            prefetch_line(middle.cast::<u8>().wrapping_add(bucket));
            prefetch_line(middle.wrapping_sub(bucket + 1).cast());
        }
        for (shard, hash) in &locked {
            // To compare keys would be to wait for the item.
            let likely = shard.get(*hash, |_| true).and_then(|it| it.1.get().as_ref());
            likely.into_iter().for_each(PackedItem::prefetch);
        }
    }

    /// Lets `change` create or replace the key's item. It must not remove one.
    #[inline]
    pub fn modify<R>(
        &self,
        key: HashedKey<'_>,
        change: impl FnOnce(&mut Option<PackedItem>) -> R,
    ) -> (R, i64) {
        let mut level = self;
        let (at, mut shard) = loop {
            let at = level.shard_of(key.hash);
            let shard = level.map.shards()[at].write();
            match level.moved(at, shard.len()) {
                Some(below) => level = below,
                None => break (at, shard),
            }
        };
        let mut created = None;
        let found = shard.get_mut(key.hash, |bucket| key.is_in(bucket));
        let result = change(found.map_or(&mut created, |bucket| bucket.1.get_mut()));
        if created.is_none() {
            return (result, 0);
        }
        let mut growth = -allocated_bytes(shard.allocation_info().1.size());
        shard.insert(key.hash, ((), SharedValue::new(created)), |bucket| self.rehash(bucket));
        if shard.len() >= MAX_SHARD_ITEMS && level.depth < LOWER_SHIFTS.len() {
            growth += level.split(at, std::mem::take(&mut *shard).into_iter());
        }
        (result, growth + allocated_bytes(shard.allocation_info().1.size()))
    }

    pub fn remove(&self, key: HashedKey<'_>) -> Option<PackedItem> {
        let mut level = self;
        loop {
            let at = level.shard_of(key.hash);
            let mut shard = level.map.shards()[at].write();
            let Some(below) = level.moved(at, shard.len()) else {
                return shard.remove_entry(key.hash, |bucket| key.is_in(bucket))?.1.into_inner();
            };
            level = below;
        }
    }

    #[cold]
    fn split(&self, at: usize, buckets: impl ExactSizeIterator<Item = Bucket>) -> i64 {
        let below = Self::level(self.hasher().clone(), self.depth + 1);
        let mut shards: Vec<_> = below.map.shards().iter().map(|shard| shard.write()).collect();
        for shard in &mut shards {
            shard.reserve(buckets.len() / SHARDS + 1, |bucket| self.rehash(bucket));
        }
        for bucket in buckets {
            let hash = self.rehash(&bucket);
            shards[below.shard_of(hash)].insert(hash, bucket, |bucket| self.rehash(bucket));
        }
        let tables: i64 =
            shards.into_iter().map(|it| allocated_bytes(it.allocation_info().1.size())).sum();
        let bytes = tables + allocated_bytes(size_of_val(below.map.shards()));
        self.below[at].get_or_init(|| Box::new(below));
        bytes
    }

    /// Visits the items of the scan's next level.
    pub fn visit(&self, scan: &mut Scan, mut visit: impl FnMut(&PackedItem)) {
        scan.step(self, |level| {
            level.map.iter().for_each(|it| it.value().iter().for_each(&mut visit))
        });
    }

    /// Offers the items of the scan's next level to `change`, which removes one by leaving `None`.
    pub fn update_each(
        &self,
        scan: &mut Scan,
        mut change: impl FnMut(&mut Option<PackedItem>),
    ) -> i64 {
        let updated = scan.step(self, |level| {
            level.map.retain(|(), held| {
                change(held);
                held.is_some()
            });
            level.shrink()
        });
        updated.unwrap_or(0)
    }

    fn shrink(&self) -> i64 {
        let mut growth = 0;
        for shard in self.map.shards() {
            let mut shard = shard.write();
            let (items, before) = (shard.len(), shard.allocation_info().1.size());
            if items <= shard.buckets() / 4 {
                shard.shrink_to(items + items / 2, |bucket| self.rehash(bucket));
                growth +=
                    allocated_bytes(shard.allocation_info().1.size()) - allocated_bytes(before);
            }
        }
        growth
    }

    #[inline]
    fn rehash(&self, bucket: &Bucket) -> u64 {
        bucket.1.get().as_ref().map_or(0, |item| HashedKey::new(self.hasher(), item.key()).hash)
    }
}

fn allocated_bytes(bytes: usize) -> i64 {
    allocated(bytes) as i64
}
