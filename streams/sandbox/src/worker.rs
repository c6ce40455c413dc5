//! A worker in a child process of its own, which keeps its memory between calls.

use std::io;
use std::time::Duration;

use roost_model::{Event, Stored};
use roost_streams_model::schema::Schema;
use serde::{Deserialize, Serialize};

use crate::failure::{Cause, Failure, Fault};
use crate::process::Process;
use crate::wire::Start;
use crate::{Limits, Sandbox};

/// A child starts no further call of a batch after this, so that each has the whole time limit.
pub const BATCH_TIME: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Hook {
    Init,
    Start,
    Result { query: String, id: String, json: String },
    Stop,
}

impl Hook {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Init => "init",
            Self::Start => "start",
            Self::Result { .. } => "onResult",
            Self::Stop => "stop",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub hook: Hook,
    /// What it emits has this `ts`, unless it gives one.
    pub time_ms: i64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Emitted {
    /// Indexes the calls of its batch, as `stream` does the schemas.
    pub call: usize,
    pub stream: usize,
    pub event: Event,
}

/// What a worker's file declares.
#[derive(Debug, Deserialize)]
pub struct Manifest {
    /// Each query's id and SQL.
    pub queries: Vec<(String, String)>,
    /// Each stream's `CREATE STREAM`, and its events a second.
    pub streams: Vec<(String, f64)>,
    /// The exports that are neither a hook nor a declaration.
    pub strays: Vec<String>,
}

#[derive(Debug)]
pub struct Progress {
    /// How many calls returned. Without a failure it is at least one, and the rest are still to do.
    pub completed: usize,
    /// The events that those calls emitted.
    pub emitted: Vec<Emitted>,
    pub printed: Vec<String>,
    /// Why the batch stopped, if it failed. The process must then be dropped.
    pub failure: Option<Failure>,
    /// The failure is that of the next call. Otherwise the process had to be ended, and any call of
    /// the batch may be the cause.
    pub is_cause_known: bool,
}

#[derive(Serialize, Deserialize)]
pub enum WorkerRequest {
    Load { source: String, schemas: Vec<Schema> },
    Call(Vec<Call>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub manifest: Option<String>,
    pub completed: usize,
    pub emitted: Vec<Emitted>,
    pub printed: Vec<String>,
    pub fault: Option<Fault>,
}

impl Stored<'_> for WorkerRequest {
    const WHAT: &'static str = "worker's order";
    const FORMAT: u8 = 1;
}

impl Stored<'_> for Report {
    const WHAT: &'static str = "worker's report";
    const FORMAT: u8 = 1;
}

/// A worker's child process. Dropping it kills the child.
pub struct WorkerProcess {
    process: Process,
    time: Duration,
}

impl Sandbox {
    pub fn start_worker(&self, limits: Limits) -> io::Result<WorkerProcess> {
        let start = Start { memory_bytes: limits.memory_bytes, is_worker: true };
        Ok(WorkerProcess {
            process: Process::start(&self.pool.command, &start)?,
            time: limits.time,
        })
    }
}

impl WorkerProcess {
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Runs the file's top level, and gives what that printed too. Call it first, and once.
    pub fn load(
        &mut self,
        source: &str,
        schemas: Vec<Schema>,
    ) -> Result<(Manifest, Vec<String>), Failure> {
        let report: Report =
            self.process.ask(&WorkerRequest::Load { source: source.into(), schemas }, self.time)?;
        report.fault.map_or(Ok(()), Err)?;
        let manifest = serde_json::from_str(&report.manifest.unwrap_or_default());
        let unreadable = |_| Fault::new(Cause::BadWorker, "its queries and streams cannot be read");
        Ok((manifest.map_err(unreadable)?, report.printed))
    }

    /// Calls the worker's hooks in order. The batch must take under 8 MiB.
    pub fn call(&mut self, calls: Vec<Call>) -> Progress {
        let count = calls.len();
        let report =
            self.process.ask::<Report>(&WorkerRequest::Call(calls), self.time + BATCH_TIME);
        let is_cause_known = report.is_ok() || count == 1;
        let Report { completed, emitted, printed, fault, .. } =
            report.unwrap_or_else(|fault| Report { fault: Some(fault), ..Report::default() });
        let (completed, failure) = (completed.min(count), fault.map(Into::into));
        Progress { completed, emitted, printed, failure, is_cause_known }
    }
}
