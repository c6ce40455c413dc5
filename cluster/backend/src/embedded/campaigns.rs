//! The embedded campaign book.

use async_trait::async_trait;
use roost_model::Stored;
use roost_model::campaigns::Book;

use super::{Embedded, keys};
use crate::{Campaigns, Result};

#[async_trait]
impl Campaigns for Embedded {
    async fn book_version(&self) -> Result<u64> {
        self.document_version(keys::CAMPAIGNS).await
    }

    async fn book(&self) -> Result<Book> {
        self.document(keys::CAMPAIGNS).await
    }

    async fn put_book(&self, replaces: u64, book: &Book) -> Result<bool> {
        self.put_document(keys::CAMPAIGNS, replaces, book.version, book.encode()).await
    }
}
