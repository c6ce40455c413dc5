//! The store's estimate of its own memory, and the thresholds set on it.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Items in memory that are not known to be dead.
    pub keys: u64,
    /// Items as the allocator rounds them, hash tables, and the tags of evicted users.
    pub bytes: u64,
    pub evicted_users: u64,
    /// These two are parts of `bytes`.
    pub cache_bytes: u64,
    pub copy_bytes: u64,
    /// Live cache keys that were dropped to make room.
    pub cache_evictions: u64,
}

/// A share of the memory cap, in percent, above which the store changes its behaviour.
#[derive(Clone, Copy)]
pub(crate) enum Threshold {
    StopWarming = 85,
    Evict = 90,
    /// It lies well below the last, so that cache keys never take the room that others need.
    RefuseCacheGrowth = 95,
    EvictAllKinds = 100,
    RefuseGrowth = 110,
}

#[derive(Default)]
pub(crate) struct Gauge(AtomicI64);

impl Gauge {
    #[inline]
    pub fn add(&self, change: i64) {
        if change != 0 {
            self.0.fetch_add(change, Relaxed);
        }
    }

    pub fn get(&self) -> i64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Memory {
    pub cap: Option<usize>,
    pub keys: Gauge,
    pub bytes: Gauge,
    pub evicted_users: Gauge,
    pub cache_bytes: Gauge,
    pub copy_bytes: Gauge,
    pub cache_evictions: Gauge,
}

impl Memory {
    pub fn is_over(&self, threshold: Threshold) -> bool {
        self.cap
            .is_some_and(|cap| i128::from(self.bytes.get()) * 100 > cap as i128 * threshold as i128)
    }

    /// Whether `bytes` are more than one part in `parts` of the cap.
    pub fn passes_share(&self, bytes: i64, parts: usize) -> bool {
        self.cap.is_some_and(|cap| bytes > (cap / parts) as i64)
    }

    pub fn usage(&self) -> Usage {
        let read = |gauge: &Gauge| gauge.get().max(0) as u64;
        Usage {
            keys: read(&self.keys),
            bytes: read(&self.bytes),
            evicted_users: read(&self.evicted_users),
            cache_bytes: read(&self.cache_bytes),
            copy_bytes: read(&self.copy_bytes),
            cache_evictions: read(&self.cache_evictions),
        }
    }
}

/// What mimalloc sets aside for a request: it has four size classes to each doubling.
#[inline]
pub(crate) fn allocated(size: usize) -> usize {
    let step = (size.next_power_of_two() / 8).clamp(16, 64 << 10);
    (size + step - 1) & !(step - 1)
}
