//! Tasks' checkpoints in the embedded backend.

use async_trait::async_trait;
use roost_backend::{CheckpointWrite, Checkpoints, Result};

use crate::disk::Priority::Bulk;
use crate::kv::Lookup;
use crate::{Embedded, keys};

#[async_trait]
impl Checkpoints for Embedded {
    async fn get(&self, names: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        let keys = Vec::from_iter(names.iter().map(|name| keys::checkpoint(name)));
        self.view(Bulk, move |view| keys.iter().map(|[body, _]| view.get(body)).collect()).await
    }

    async fn put(&self, writes: &[CheckpointWrite]) -> Result<bool> {
        let writes = writes.to_vec();
        self.edit(Bulk, move |edit| {
            for CheckpointWrite { key, rank, .. } in &writes {
                if edit.number(&keys::checkpoint(key)[1])? > *rank {
                    return Ok(false);
                }
            }
            for CheckpointWrite { key, bytes, rank } in writes {
                let [body_key, rank_key] = keys::checkpoint(&key);
                edit.put(body_key, bytes);
                edit.raise(rank_key, rank)?;
            }
            Ok(true)
        })
        .await
    }

    async fn remove(&self, names: &[String]) -> Result<()> {
        let keys = Vec::from_iter(names.iter().flat_map(|name| keys::checkpoint(name)));
        self.edit(Bulk, move |edit| {
            keys.into_iter().for_each(|key| edit.delete(key));
            Ok(())
        })
        .await
    }
}
