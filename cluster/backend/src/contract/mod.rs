//! What every backend does. Each call ends in bounded time, and is atomic within a queue shard.

mod checkpoints;
mod control;
mod documents;
mod ledger;
mod master;
mod queue;
mod roster;
mod subscriptions;
mod topics;
mod watermarks;

use std::sync::Arc;

use async_trait::async_trait;
use roost_model::{Address, ClusterInfo, Entry};

pub use self::checkpoints::{CheckpointWrite, Checkpoints};
pub use self::control::{Control, Filing, Leadership};
pub use self::documents::Documents;
pub use self::ledger::Ledger;
pub use self::master::{Changes, Master};
pub use self::queue::{Batch, Queue, Receipt};
pub use self::roster::{Lease, LeaseStatus, Roster};
pub use self::subscriptions::{CursorChanges, Part, Subscriptions};
pub use self::topics::{
    Append, Appended, BundleInfo, EventPage, ReadRequest, Size, TRIM_EVENTS, Topics, Trim,
};
pub use self::watermarks::Watermarks;
use crate::flush::flush_by_copying;
use crate::{BackendError, FlushCursor, Flushed, Result};

/// A page stops growing once it holds this much, so that large values keep replies bounded.
pub const PAGE_BYTES: usize = 1 << 20;

/// The number of a master-sync's time as leader. It grows with each leader and stays under 2^53.
pub type Term = u64;

/// An open backend. On Redis, [`Queue`], [`Roster`], [`Topics`] and cursors live on the queue's
/// server, and the other parts on the master's.
#[async_trait]
pub trait Backend:
    Queue
    + Roster
    + Topics
    + Subscriptions
    + Master
    + Control
    + Watermarks
    + Checkpoints
    + Documents
    + Ledger
    + 'static
{
    /// Its layout has the prefixes that the backend was opened with, whichever are stored.
    fn cluster(&self) -> &ClusterInfo;

    /// Puts about `limit` of a shard's pending entries in the master, and removes those whose version
    /// is unchanged. It never goes back, so a pass ends even while keys are being written, and it takes
    /// every key that was pending at its start.
    async fn flush(
        &self,
        term: Term,
        shard: u16,
        from: Option<&FlushCursor>,
        limit: usize,
    ) -> Result<Flushed> {
        flush_by_copying(self, term, shard, from, limit).await
    }

    /// Whether one queue shard can fail while others work.
    fn shards_fail_apart(&self) -> bool {
        false
    }

    /// Ends if the backend has failed in a way that only a new process mends.
    async fn broken(&self) -> BackendError {
        std::future::pending().await
    }

    /// The same backend on connections of its own, which the runtime that first uses them drives.
    /// Nothing sent on one lane waits behind another lane's traffic on the client's side.
    fn lane(&self) -> Arc<dyn Backend>;
}

/// Callers name the part that they mean, as several have a `get`, a `put` or a `scan`.
impl dyn Backend {
    pub fn queue(&self) -> &dyn Queue {
        self
    }

    pub fn roster(&self) -> &dyn Roster {
        self
    }

    pub fn topics(&self) -> &dyn Topics {
        self
    }

    pub fn subscriptions(&self) -> &dyn Subscriptions {
        self
    }

    pub fn master(&self) -> &dyn Master {
        self
    }

    pub fn control(&self) -> &dyn Control {
        self
    }

    pub fn watermarks(&self) -> &dyn Watermarks {
        self
    }

    pub fn checkpoints(&self) -> &dyn Checkpoints {
        self
    }

    pub fn documents(&self) -> &dyn Documents {
        self
    }

    pub fn ledger(&self) -> &dyn Ledger {
        self
    }
}

/// Entries in address order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    pub entries: Vec<Entry>,
    /// More may follow the last entry. Never set on an empty page.
    pub more: bool,
}

impl Page {
    /// Where the scan goes on, unless this page is its last.
    pub fn next_after(&self) -> Option<&Address> {
        self.entries.last().filter(|_| self.more).map(Entry::address)
    }
}
