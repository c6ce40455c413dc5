//! The master.

use async_trait::async_trait;
use roost_model::{Address, Entry, Span};

use crate::{Page, Result, Term};

/// Replicated keys in the order in which the master took them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// The current record of each key whose last change is in the range.
    pub entries: Vec<Entry>,
    /// Where to go on from. Equal to `head` when nothing more follows.
    pub next: u64,
    /// The last sequence number given out.
    pub head: u64,
    /// The highest sequence number of a collected record. A reader below it has missed a delete.
    pub horizon: u64,
}

/// The durable copy of every key.
///
/// Each shard remembers the highest term that wrote to it, and answers a lower one with
/// [`Deposed`](crate::BackendError::Deposed). Shards that have not met the higher term may still
/// take their part of the call.
#[async_trait]
pub trait Master: Send + Sync {
    /// Stores each address's newest entry if it is newer than the stored one, and returns how many
    /// were. In address order, each stored replicated key takes the next sequence number, from 1.
    async fn put(&self, term: Term, entries: &[Entry]) -> Result<u64>;

    /// Up to `limit` entries of `span` that follow `after`, tombstones and expired ones included.
    async fn scan(&self, span: Span, after: Option<&Address>, limit: usize) -> Result<Page>;

    /// Up to `limit` replicated keys that changed after the sequence number `after`.
    async fn replicated_changes(&self, after: u64, limit: usize) -> Result<Changes>;

    /// Removes, from each shard, up to `limit` records whose `expires_at` is set and is below
    /// `dead_before_ms`. Returns how many went.
    async fn collect(&self, term: Term, dead_before_ms: u64, limit: usize) -> Result<u64>;
}
