//! One partition's items, with their share of the memory estimate.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::fast::FixedState;

use crate::index::{HashedKey, Index, Scan};
use crate::item::PackedItem;
use crate::memory::{Gauge, Memory, allocated};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contents {
    /// Keys that the backend holds too.
    Stored,
    Cache,
    Copies,
}

/// Some of a partition's items. Reads go to `index`, and changes go through the methods here.
pub(crate) struct Table {
    pub index: Index,
    contents: Contents,
    memory: Arc<Memory>,
    keys: Gauge,
    bytes: Gauge,
    /// No item dies before this time.
    earliest_dead_at: AtomicU64,
}

impl Table {
    pub fn new(contents: Contents, hasher: FixedState, memory: Arc<Memory>) -> Self {
        let (keys, bytes) = Default::default();
        Self {
            index: Index::new(hasher),
            contents,
            memory,
            keys,
            bytes,
            earliest_dead_at: u64::MAX.into(),
        }
    }

    /// Moves the items out, and takes them off the memory estimate.
    pub fn take(&mut self) -> Self {
        self.account(-self.keys.get(), -self.bytes.get());
        let empty = self.empty(self.contents);
        std::mem::replace(self, empty)
    }

    /// Makes a table that hashes and counts as this one does.
    pub fn empty(&self, contents: Contents) -> Self {
        Self::new(contents, self.index.hasher().clone(), Arc::clone(&self.memory))
    }

    pub fn bytes(&self) -> i64 {
        self.bytes.get()
    }

    pub fn remove(&self, key: HashedKey<'_>) -> Option<PackedItem> {
        self.apply(&mut self.index.remove(key), Option::take)
    }

    #[inline]
    pub fn modify<R>(
        &self,
        key: HashedKey<'_>,
        change: impl FnOnce(&mut Option<PackedItem>) -> R,
    ) -> R {
        let (result, growth) = self.index.modify(key, |held| self.apply(held, change));
        self.account(0, growth);
        result
    }

    pub fn update_each(&self, scan: &mut Scan, mut change: impl FnMut(&mut Option<PackedItem>)) {
        self.account(0, self.index.update_each(scan, |held| self.apply(held, &mut change)));
    }

    /// Returns false if nothing died before `time_ms`. Otherwise a whole sweep must follow.
    pub fn begin_sweep(&self, time_ms: u64) -> bool {
        let is_due = self.earliest_dead_at.load(Relaxed) < time_ms;
        if is_due {
            // Each item that stays, and each concurrent write, lowers it again.
            self.earliest_dead_at.store(u64::MAX, Relaxed);
        }
        is_due
    }

    #[inline]
    fn apply<R>(
        &self,
        held: &mut Option<PackedItem>,
        change: impl FnOnce(&mut Option<PackedItem>) -> R,
    ) -> R {
        let keys_and_bytes = |held: &Option<PackedItem>| {
            held.as_ref().map_or((0, 0), |item| {
                (i64::from(!item.is_tombstone()), allocated(item.size()) as i64)
            })
        };
        let before = keys_and_bytes(held);
        let result = change(held);
        let after = keys_and_bytes(held);
        self.account(after.0 - before.0, after.1 - before.1);
        if let Some(dead_at) = held.as_ref().and_then(|item| item.header().dead_at())
            && dead_at < self.earliest_dead_at.load(Relaxed)
        {
            self.earliest_dead_at.fetch_min(dead_at, Relaxed);
        }
        result
    }

    #[inline]
    fn account(&self, keys: i64, bytes: i64) {
        self.keys.add(keys);
        self.bytes.add(bytes);
        self.memory.bytes.add(bytes);
        match self.contents {
            Contents::Stored => {}
            Contents::Cache => self.memory.cache_bytes.add(bytes),
            // Their owners count them as keys.
            Contents::Copies => return self.memory.copy_bytes.add(bytes),
        }
        self.memory.keys.add(keys);
    }
}
