//! The campaign book.

use async_trait::async_trait;
use roost_model::campaigns::Book;

use crate::Result;

/// The submitted campaigns, and which campaigns are paused.
#[async_trait]
pub trait Campaigns: Send + Sync {
    /// The stored book's version, or 0 if there is none.
    async fn book_version(&self) -> Result<u64>;

    /// The default if there is none.
    async fn book(&self) -> Result<Book>;

    /// Stores `book` if the stored version is `replaces` (0 for none), and says whether it did.
    async fn put_book(&self, replaces: u64, book: &Book) -> Result<bool>;
}
