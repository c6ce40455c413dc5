//! The storage under [`Document`](crate::Document).

use async_trait::async_trait;
use roost_model::DocumentKey;

use crate::Result;

/// Values that are replaced whole, by a compare-and-set on their version.
#[async_trait]
pub trait Documents: Send + Sync {
    /// The stored version, or 0 if there is none.
    async fn version(&self, key: DocumentKey) -> Result<u64>;

    async fn get(&self, key: DocumentKey) -> Result<Option<Vec<u8>>>;

    /// Stores `body` if the stored version is `old`, and says whether it did.
    async fn put(&self, key: DocumentKey, old: u64, new: u64, body: Vec<u8>) -> Result<bool>;
}
