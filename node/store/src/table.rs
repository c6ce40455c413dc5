//! One partition's items, with their share of the memory estimate.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::fast::FixedState;

use crate::index::{HashedKey, Index, Walk};
use crate::item::Packed;
use crate::memory::{Gauge, Memory, allocated};

/// Reads go to `index`, and changes through the methods here.
pub(crate) struct Table {
    pub index: Index,
    memory: Arc<Memory>,
    keys: Gauge,
    bytes: Gauge,
    /// No item dies before this time.
    first_death: AtomicU64,
}

impl Table {
    pub fn new(hasher: FixedState, memory: Arc<Memory>) -> Self {
        Self {
            index: Index::new(hasher),
            memory,
            keys: Gauge::default(),
            bytes: Gauge::default(),
            first_death: AtomicU64::new(u64::MAX),
        }
    }

    /// Moves the items out, and takes them off the memory estimate.
    pub fn take(&mut self) -> Self {
        self.account(-self.keys.get(), -self.bytes.get());
        let empty = Self::new(self.index.hasher().clone(), Arc::clone(&self.memory));
        std::mem::replace(self, empty)
    }

    /// As [`Index::modify`].
    #[inline]
    pub fn modify<R>(
        &self,
        key: HashedKey<'_>,
        change: impl FnOnce(&mut Option<Packed>) -> R,
    ) -> R {
        let (result, growth) = self.index.modify(key, |held| self.apply(held, change));
        self.account(0, growth);
        result
    }

    /// As [`Index::revise`].
    pub fn revise(&self, walk: &mut Walk, mut change: impl FnMut(&mut Option<Packed>)) {
        self.account(0, self.index.revise(walk, |held| self.apply(held, &mut change)));
    }

    /// False if it is known that nothing died before `time_ms`. Else a whole revision must follow.
    pub fn begin_sweep(&self, time_ms: u64) -> bool {
        let is_due = self.first_death.load(Relaxed) < time_ms;
        if is_due {
            // Each item that stays, and each concurrent write, lowers it again.
            self.first_death.store(u64::MAX, Relaxed);
        }
        is_due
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

    #[inline]
    fn account(&self, keys: i64, bytes: i64) {
        self.keys.add(keys);
        self.bytes.add(bytes);
        self.memory.keys.add(keys);
        self.memory.bytes.add(bytes);
    }
}
