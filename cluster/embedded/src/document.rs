//! Documents in the embedded backend.

use async_trait::async_trait;
use roost_backend::{Documents, Result};
use roost_model::DocumentKey;

use crate::disk::Priority::{Bulk, Urgent};
use crate::{Embedded, keys};

#[async_trait]
impl Documents for Embedded {
    async fn version(&self, key: DocumentKey) -> Result<u64> {
        self.view(Urgent, move |view| view.number(&keys::document(key)[1])).await
    }

    async fn get(&self, key: DocumentKey) -> Result<Option<Vec<u8>>> {
        self.view(Bulk, move |view| view.get(&keys::document(key)[0])).await
    }

    async fn put(&self, key: DocumentKey, old: u64, new: u64, body: Vec<u8>) -> Result<bool> {
        self.edit(Bulk, move |edit| edit.swap(keys::document(key), old, new, body)).await
    }
}
