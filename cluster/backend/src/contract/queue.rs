//! The update queue.

use async_trait::async_trait;
use roost_model::{Address, Claim, Entry, Epoch, Session, Span};

use crate::{Page, Result};

/// One node's writes for one queue shard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub session: Session,
    pub shard: u16,
    /// Counts the session's batches to this shard, from 1. A retry keeps its number.
    pub number: u64,
    /// Each entry with the epoch under which its slot is held; 0 for a replicated key.
    /// All must belong to `shard`.
    pub entries: Vec<(Entry, Epoch)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// All entries are in the queue or superseded there, but for those under a `fenced` claim.
    /// The claims are sorted, and each is named once.
    ///
    /// A full shard takes a batch too, as its writes have been made and replies wait for them. The
    /// node must then make no more, but for deletes.
    Taken { fenced: Vec<Claim>, is_full: bool },
    /// The queue has lost an earlier batch or a fence. It took nothing.
    Gap,
}

/// The newest unflushed version of each key.
#[async_trait]
pub trait Queue: Send + Sync {
    /// Raises each slot's fence to its claim. Returns the claims that are below their fence.
    async fn raise_fences(&self, claims: &[Claim]) -> Result<Vec<Claim>>;

    /// Takes each entry whose epoch equals its slot's fence (replicated keys have none) and whose
    /// version is above the pending one. A batch may hold an address twice, or nothing.
    ///
    /// With `last` the highest number taken from this session in this shard (0 at first), a batch
    /// numbered `last` or `last + 1` is applied. A lower one was taken before: it changes nothing,
    /// and its receipt names the claims that are fenced by now. A higher one, or an epoch above its
    /// fence, is a gap.
    ///
    /// Several batches may be out at once. Those sent on one lane normally arrive in order.
    async fn ship(&self, batch: &Batch) -> Result<Receipt>;

    /// After a gap: raises the session's `last` in `shard` to `number`.
    async fn resume(&self, session: Session, shard: u16, number: u64) -> Result<()>;

    /// Up to `limit` pending entries of `span` that follow `after`.
    async fn scan(&self, span: Span, after: Option<&Address>, limit: usize) -> Result<Page>;

    /// Up to `limit` pending entries of a whole shard that follow `after`.
    async fn scan_shard(&self, shard: u16, after: Option<&Address>, limit: usize) -> Result<Page>;

    /// Removes each entry whose pending version is still the given one.
    async fn remove(&self, flushed: &[Entry]) -> Result<()>;

    /// The number of pending keys.
    async fn depth(&self) -> Result<u64>;
}
