//! Runs users' JavaScript: functions on batches of JSON records, and workers.
//!
//! QuickJS cannot interrupt a long built-in call, so it runs in child processes, and the parent
//! kills one that passes its deadline.

mod batches;
mod child;
mod failure;
mod limits;
mod pool;
mod process;
mod wire;
mod worker;

use std::ffi::OsString;
use std::io;

use crate::pool::Pool;
use crate::wire::Request;
pub use child::serve;
pub use failure::{Failure, SourceError};
pub use limits::Limits;
pub use worker::{Call, Emitted, Hook, Manifest, Progress, WorkerProcess};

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

    /// Checks that `source` is an expression whose value is a function.
    ///
    /// The outer error is only for a child that cannot be started.
    pub fn check(&self, source: &str) -> io::Result<Result<(), SourceError>> {
        let run = self.pool.run(&Request { source, records: Vec::new() })?;
        Ok(run.answers.map(drop).map_err(SourceError))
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
