//! Tasks' checkpoints on Redis, in the first master shard.

use async_trait::async_trait;
use roost_backend::{CheckpointWrite, Checkpoints, Result};

use crate::Redis;
use crate::script::{Call, TASKS};

impl Redis {
    fn on_checkpoints(&self, function: &str) -> Call {
        self.master.call(&TASKS, function, 0).key("checkpoints").key("checkpoints:ranks")
    }
}

#[async_trait]
impl Checkpoints for Redis {
    async fn get(&self, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        self.master.run(self.on_checkpoints("checkpoints").arg(keys.len()).arg(keys)).await
    }

    async fn put(&self, writes: &[CheckpointWrite]) -> Result<bool> {
        let call = self.on_checkpoints("put_checkpoints").replicated();
        let call = writes.iter().fold(call, |call, it| call.arg((&it.key, it.rank, &it.bytes[..])));
        self.master.run(call).await
    }

    async fn remove(&self, keys: &[String]) -> Result<()> {
        let call = self.on_checkpoints("remove_checkpoints").replicated();
        self.master.run(call.arg(keys.len()).arg(keys)).await
    }
}
