//! How far each subscription has got.

use async_trait::async_trait;

use crate::Result;

/// A numbered piece of a subscription's progress, which the backend does not read.
pub type Part = (u16, Vec<u8>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CursorChanges {
    /// 0 if nothing is stored.
    pub version: u64,
    /// The caller's version is not one that these cursors have had, so `parts` are all there are.
    pub is_whole: bool,
    /// The parts come in the order of their numbers.
    pub parts: Vec<Part>,
}

/// Cursors lie with the topics, so a backend that loses its offsets loses them too. A full server
/// takes their writes, or no subscriber could drain it.
#[async_trait]
pub trait Subscriptions: Send + Sync {
    /// The parts that were put after the version `since`.
    async fn cursors(&self, id: u64, since: u64) -> Result<CursorChanges>;

    /// Stores all of `parts` if the stored version is `old` (0 for none), and says whether it
    /// did. `new` must be higher, and under 2^53. No part may come twice.
    async fn put_cursors(&self, id: u64, old: u64, new: u64, parts: &[Part]) -> Result<bool>;

    async fn forget_cursors(&self, id: u64) -> Result<()>;
}
