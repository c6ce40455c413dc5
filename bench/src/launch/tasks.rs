//! Submits tasks, and watches them start.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Deserialize;

use super::admin::Admin;
use super::wait::{POLL, until_within};

const BACKFILL_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, Deserialize)]
pub struct Task {
    pub name: String,
    pub scope: Option<String>,
    state: String,
    error: Option<String>,
}

impl Admin {
    pub async fn tasks(&mut self) -> Result<Vec<Task>> {
        #[derive(Deserialize)]
        struct Listing {
            tasks: Vec<Task>,
        }
        Ok(self.get::<Listing>("/v1/tasks").await?.tasks)
    }

    /// Submits a file's tasks, and waits until they have caught up.
    pub async fn submit(&mut self, text: &str) -> Result<()> {
        self.post("/v1/tasks?file=bench.jsflow", text.into()).await?;
        self.await_tasks().await
    }

    /// Waits until every task runs and has caught up. One that fails ends the wait.
    pub async fn await_tasks(&mut self) -> Result<()> {
        until_within(BACKFILL_TIMEOUT, "the tasks to run", POLL, async || {
            let tasks = self.tasks().await?;
            if let Some(task) = tasks.iter().find(|task| task.error.is_some()) {
                bail!("a task fails: {task:?}");
            }
            Ok(tasks.iter().all(|task| task.state == "running").then_some(()))
        })
        .await
    }
}
