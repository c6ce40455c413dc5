//! The directory of topics and subscriptions, and how far each subscription has got.

use async_trait::async_trait;
use roost_model::directory::Directory;

use crate::Result;

/// A numbered piece of a subscription's progress, which the backend does not read.
pub type Part = (u16, Vec<u8>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CursorChanges {
    /// 0 if nothing is stored.
    pub version: u64,
    /// The caller's version is not one that these cursors have had, so `parts` are all there are.
    pub is_whole: bool,
    /// In order.
    pub parts: Vec<Part>,
}

/// Cursors lie with the topics, so a backend that loses its offsets loses them too. A full server
/// takes their writes, or no subscriber could drain it.
#[async_trait]
pub trait Subscriptions: Send + Sync {
    /// The stored directory's version, or 0 if there is none.
    async fn directory_version(&self) -> Result<u64>;

    /// The default if there is none.
    async fn directory(&self) -> Result<Directory>;

    /// Stores `directory` if the stored version is `replaces` (0 for none), and says whether it did.
    async fn put_directory(&self, replaces: u64, directory: &Directory) -> Result<bool>;

    /// The parts that were put after the version `since`.
    async fn cursors(&self, id: u64, since: u64) -> Result<CursorChanges>;

    /// Stores all of `parts` if the stored version is `replaces` (0 for none), and says whether it
    /// did. `version` must be higher, and under 2^53. No part may come twice.
    async fn put_cursors(
        &self,
        id: u64,
        replaces: u64,
        version: u64,
        parts: &[Part],
    ) -> Result<bool>;

    async fn forget_cursors(&self, id: u64) -> Result<()>;
}
