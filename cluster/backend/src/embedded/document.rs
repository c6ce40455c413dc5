//! An embedded value that is replaced whole, by a compare-and-set on its version.

use roost_model::Stored;

use super::keys::Document;
use super::kv::Lookup;
use super::{Embedded, Pace};
use crate::Result;
use crate::checks::decoded;

impl Embedded {
    pub(super) async fn document_version(&self, keys: Document) -> Result<u64> {
        self.view(Pace::Urgent, move |view| view.number(keys.version)).await
    }

    pub(super) async fn document<T>(&self, keys: Document) -> Result<T>
    where
        T: for<'a> Stored<'a> + Default + Send + 'static,
    {
        self.view(Pace::Bulk, move |view| Ok(decoded(view.get(keys.body)?)?.unwrap_or_default()))
            .await
    }

    pub(super) async fn put_document(
        &self,
        keys: Document,
        replaces: u64,
        version: u64,
        encoded: Vec<u8>,
    ) -> Result<bool> {
        self.edit(Pace::Bulk, move |edit| {
            if edit.number(keys.version)? != replaces {
                return Ok(false);
            }
            edit.put(keys.body.into(), encoded);
            edit.put(keys.version.into(), version.to_be_bytes());
            Ok(true)
        })
        .await
    }
}
