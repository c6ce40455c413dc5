//! Runs users' JavaScript: functions on batches of JSON records, and workers.
//!
//! QuickJS cannot interrupt a long built-in call, so it runs in child processes, and the parent
//! kills one that passes its deadline.

mod batches;
mod child;
mod failure;
mod pool;
mod process;
mod wire;
mod worker;

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use crate::pool::Pool;
use crate::wire::Request;
pub use child::serve;
pub use failure::Failure;
pub use worker::{Call, Emitted, Hook, Manifest, Progress, WorkerProcess};

/// What one batch of a udf, or one call of a worker's hook, may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The JavaScript heap, which also holds the batch's records.
    pub memory_bytes: usize,
    /// Wall-clock time. Starting a child and waiting for a free one do not count.
    pub time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_bytes: 64 << 20, time: Duration::from_secs(1) }
    }
}

/// A few child processes, started when needed and killed on drop. Threads may share it.
pub struct Sandbox {
    pool: Pool,
    limits: Limits,
}

impl Sandbox {
    /// `command` is a program and its arguments, which end up calling [`serve`].
    pub fn new(command: Vec<OsString>, limits: Limits) -> Self {
        Self { pool: Pool::new(command, limits), limits }
    }

    /// Ok if `source` is an expression whose value is a function. Else the JavaScript error, with
    /// its line where known.
    ///
    /// The outer error is only for a child that cannot be started.
    pub fn check(&self, source: &str) -> io::Result<Result<(), String>> {
        let run = self.pool.run(&Request { source, records: Vec::new() })?;
        Ok(run.answers.map(drop).map_err(|fault| match fault.detail.is_empty() {
            true => fault.cause.text().to_owned(),
            false => fault.detail,
        }))
    }

    /// Gives one answer for each of the JSON texts in `records`, in order: the JSON text of its
    /// result (`null` for null or undefined), or why it failed.
    ///
    /// The outer error is only for a child that cannot be started.
    pub fn call(
        &self,
        source: &str,
        records: &[String],
    ) -> io::Result<Vec<Result<String, Failure>>> {
        batches::answer_all(records, self.limits.time, |batch| {
            let records = batch.iter().map(String::as_str).collect();
            self.pool.run(&Request { source, records })
        })
    }
}
