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
        let mut marks: Vec<(u16, i64)> =
            self.master.run(self.on_progress("progress", task)).await?;
        marks.sort_unstable();
        Ok(marks.into_iter().map(|(slot, mark)| (Slot(slot), mark)).collect())
    }

    async fn raise(&self, task: &str, marks: &[(Slot, i64)]) -> Result<()> {
        let call = self.on_progress("raise_progress", task).replicated();
        self.master
            .run(marks.iter().fold(call, |call, (slot, mark)| call.arg((slot.0, *mark))))
            .await
    }

    async fn forget(&self, task: &str) -> Result<()> {
        self.master.run(self.on_progress("forget_progress", task).replicated()).await
    }
}
