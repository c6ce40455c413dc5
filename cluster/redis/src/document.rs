//! Documents on Redis. Each is a hash in the first master shard.

use async_trait::async_trait;
use roost_backend::{Documents, Result};
use roost_model::DocumentKey;

use crate::Redis;
use crate::script::{Call, DOCUMENT};

impl Redis {
    fn on_document(&self, function: &str, key: DocumentKey) -> Call {
        self.master.call(&DOCUMENT, function, 0).key(key.name).arg(key.field)
    }
}

#[async_trait]
impl Documents for Redis {
    async fn version(&self, key: DocumentKey) -> Result<u64> {
        self.master.run(self.on_document("version", key)).await
    }

    async fn get(&self, key: DocumentKey) -> Result<Option<Vec<u8>>> {
        self.master.run(self.on_document("get", key).replicated()).await
    }

    async fn put(&self, key: DocumentKey, old: u64, new: u64, body: Vec<u8>) -> Result<bool> {
        let call = self.on_document("put", key).arg((old, new)).arg(body);
        self.master.run(call.replicated()).await
    }
}
