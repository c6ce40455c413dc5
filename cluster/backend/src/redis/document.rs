//! A value in the first master shard that is replaced whole, by a compare-and-set on its version.

use roost_model::Stored;

use super::Redis;
use super::script::{Call, DOCUMENT};
use crate::Result;
use crate::checks::decoded;

/// A hash, and the field that holds the value beside `version`.
#[derive(Clone, Copy)]
pub struct Document {
    pub key: &'static str,
    pub field: &'static str,
}

impl Redis {
    fn on_document(&self, function: &str, document: Document) -> Call {
        self.master.call(&DOCUMENT, function, 0).key(document.key).arg(document.field)
    }

    pub(super) async fn document_version(&self, document: Document) -> Result<u64> {
        self.master.run(self.on_document("version", document)).await
    }

    pub(super) async fn document<T>(&self, document: Document) -> Result<T>
    where
        T: for<'a> Stored<'a> + Default,
    {
        let stored = self.master.run(self.on_document("get", document).replicated()).await?;
        Ok(decoded(stored)?.unwrap_or_default())
    }

    pub(super) async fn put_document(
        &self,
        document: Document,
        replaces: u64,
        version: u64,
        encoded: Vec<u8>,
    ) -> Result<bool> {
        let call = self.on_document("put", document).arg((replaces, version)).arg(encoded);
        self.master.run(call.replicated()).await
    }
}
