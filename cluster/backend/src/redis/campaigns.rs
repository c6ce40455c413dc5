//! The campaign book on Redis.

use async_trait::async_trait;
use roost_model::Stored;
use roost_model::campaigns::Book;

use super::Redis;
use super::document::Document;
use crate::{Campaigns, Result};

const BOOK: Document = Document { key: "campaigns", field: "book" };

#[async_trait]
impl Campaigns for Redis {
    async fn book_version(&self) -> Result<u64> {
        self.document_version(BOOK).await
    }

    async fn book(&self) -> Result<Book> {
        self.document(BOOK).await
    }

    async fn put_book(&self, replaces: u64, book: &Book) -> Result<bool> {
        self.put_document(BOOK, replaces, book.version, book.encode()).await
    }
}
