//! Tasks' watermarks on Redis, in the first master shard.

use async_trait::async_trait;
use roost_backend::{Result, Watermarks};
use roost_model::Slot;

use crate::Redis;
use crate::script::{Call, TASKS};

impl Redis {
    fn on_progress(&self, function: &str, task: &str) -> Call {
        self.master.call(&TASKS, function, 0).key(&format!("progress:{task}"))
    }
}

#[async_trait]
impl Watermarks for Redis {
    async fn get(&self, task: &str) -> Result<Vec<(Slot, i64)>> {
        let call = self.on_progress("progress", task);
        let mut stored: Vec<(u16, i64)> = self.master.run(call).await?;
        stored.sort_unstable();
        Ok(stored.into_iter().map(|(slot, time_ms)| (Slot(slot), time_ms)).collect())
    }

    async fn raise(&self, task: &str, watermarks: &[(Slot, i64)]) -> Result<()> {
        let call = self.on_progress("raise_progress", task).replicated();
        let call =
            watermarks.iter().fold(call, |call, (slot, time_ms)| call.arg((slot.0, *time_ms)));
        self.master.run(call).await
    }

    async fn forget(&self, task: &str) -> Result<()> {
        self.master.run(self.on_progress("forget_progress", task).replicated()).await
    }
}
