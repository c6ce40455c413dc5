//! Subscriptions' cursors on Redis. Each subscription's are in one of the queue's shards.

use async_trait::async_trait;
use roost_backend::{CursorChanges, Part, Result, Subscriptions};

use crate::Redis;
use crate::script::{CURSORS, Call};

impl Redis {
    fn on_cursors(&self, function: &str, id: u64) -> Call {
        let shard = id % u64::from(self.cluster.layout.queue_shards);
        self.queue.call(&CURSORS, function, shard as u16).indexed(&format!("cursors:{id:016x}"))
    }
}

#[async_trait]
impl Subscriptions for Redis {
    async fn cursors(&self, id: u64, since: u64) -> Result<CursorChanges> {
        let (version, is_whole, numbers, values): (u64, bool, Vec<u16>, Vec<Vec<u8>>) =
            self.queue.run(self.on_cursors("changes", id).arg(since)).await?;
        let mut parts = Vec::from_iter(numbers.into_iter().zip(values));
        parts.sort_unstable_by_key(|&(number, _)| number);
        Ok(CursorChanges { version, is_whole, parts })
    }

    async fn put_cursors(&self, id: u64, old: u64, new: u64, parts: &[Part]) -> Result<bool> {
        let call = self.on_cursors("put", id).arg((old, new)).replicated();
        let call = parts.iter().fold(call, |call, (part, bytes)| call.arg(part).arg(bytes));
        self.queue.run(call).await
    }

    async fn forget_cursors(&self, id: u64) -> Result<()> {
        self.queue.run(self.on_cursors("forget", id).replicated()).await
    }
}
