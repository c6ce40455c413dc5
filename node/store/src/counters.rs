//! The counts behind `stats`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A command adds to one of these. `stats` derives its totals from them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    GetHits,
    GetMisses,
    /// Reads that a copy answered, with a value or without. The last two leave them out.
    CopyHits,
    CopyMisses,
    /// Commands that were sent to their keys' owners.
    Forwarded,
    TouchHits,
    TouchMisses,
    /// A storage command that compared no `cas` token stored its value.
    Stored,
    NotStored,
    /// A meta command's `N` flag made an item.
    Created,
    CasHits,
    CasMisses,
    CasBadval,
    DeleteHits,
    DeleteMisses,
    IncrHits,
    IncrMisses,
    DecrHits,
    DecrMisses,
    BytesRead,
    BytesWritten,
    TotalConnections,
    RejectedConnections,
    CmdFlush,
    StoreTooLarge,
    // Keep this one last: it gives the number of counters.
    StoreNoMemory,
}

/// One thread's counts, on cache lines that no other thread's share.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Counters([AtomicU64; Counter::StoreNoMemory as usize + 1]);

impl Counters {
    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        self.0[counter as usize].fetch_add(amount, Relaxed);
    }

    pub fn get(&self, counter: Counter) -> u64 {
        self.0[counter as usize].load(Relaxed)
    }

    pub(crate) fn reset(&self) {
        self.0.iter().for_each(|count| count.store(0, Relaxed));
    }
}
