//! The submitted tasks.

use async_trait::async_trait;
use roost_model::Slot;
use roost_model::placement::Placements;
use roost_model::tasks::Catalog;

use crate::Result;

/// The submitted tasks, where they run, and how far each task's output has got.
#[async_trait]
pub trait Tasks: Send + Sync {
    /// The stored catalog's version, or 0 if there is none.
    async fn catalog_version(&self) -> Result<u64>;

    /// The default if there is none.
    async fn catalog(&self) -> Result<Catalog>;

    /// Stores `catalog` if the stored version is `replaces` (0 for none), and says whether it did.
    async fn put_catalog(&self, replaces: u64, catalog: &Catalog) -> Result<bool>;

    /// This and the next two are as for the catalog.
    async fn placements_version(&self) -> Result<u64>;

    async fn placements(&self) -> Result<Placements>;

    async fn put_placements(&self, replaces: u64, placements: &Placements) -> Result<bool>;

    /// The slots that have a mark, in order. A mark is in epoch milliseconds.
    async fn progress(&self, task: &str) -> Result<Vec<(Slot, i64)>>;

    /// Keeps the highest mark of each slot. Marks past ±2^53 may be compared roughly.
    async fn raise_progress(&self, task: &str, marks: &[(Slot, i64)]) -> Result<()>;

    async fn forget_progress(&self, task: &str) -> Result<()>;
}
