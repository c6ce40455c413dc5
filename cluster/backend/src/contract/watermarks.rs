//! How far each task's output has got.

use async_trait::async_trait;
use roost_model::Slot;

use crate::Result;

/// A watermark is the time, in epoch milliseconds, through which a task has sent all its results.
#[async_trait]
pub trait Watermarks: Send + Sync {
    /// The slots that have a watermark, in order.
    async fn get(&self, task: &str) -> Result<Vec<(Slot, i64)>>;

    /// Keeps the highest watermark of each slot. Those past ±2^53 may be compared roughly.
    async fn raise(&self, task: &str, watermarks: &[(Slot, i64)]) -> Result<()>;

    async fn forget(&self, task: &str) -> Result<()>;

    /// Raises the one watermark of a worker or a job, which is kept in the first slot's place.
    async fn raise_whole(&self, name: &str, watermark: i64) -> Result<()> {
        self.raise(name, &[(Slot::FIRST, watermark)]).await
    }

    /// The time that all of a task's watermarks have reached.
    async fn lowest(&self, task: &str) -> Result<Option<i64>> {
        Ok(self.get(task).await?.into_iter().map(|(_, watermark)| watermark).min())
    }
}
