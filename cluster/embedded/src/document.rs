//! Documents in the embedded backend.

use async_trait::async_trait;
use roost_backend::{Documents, Result};
use roost_model::DocumentKey;

use crate::kv::Lookup;
use crate::{Embedded, Pace, keys};

#[async_trait]
impl Documents for Embedded {
    async fn version(&self, key: DocumentKey) -> Result<u64> {
        self.view(Pace::Urgent, move |view| view.number(&keys::document(key).1)).await
    }

    async fn get(&self, key: DocumentKey) -> Result<Option<Vec<u8>>> {
        self.view(Pace::Bulk, move |view| view.get(&keys::document(key).0)).await
    }

    async fn put(
        &self,
        key: DocumentKey,
        replaces: u64,
        version: u64,
        body: Vec<u8>,
    ) -> Result<bool> {
        let (body_key, version_key) = keys::document(key);
        self.edit(Pace::Bulk, move |edit| {
            if edit.number(&version_key)? != replaces {
                return Ok(false);
            }
            edit.put(body_key, body);
            edit.put(version_key, version.to_be_bytes());
            Ok(true)
        })
        .await
    }
}
