//! Lends children to callers, one batch at a time.

use std::ffi::OsString;
use std::io;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::Limits;
use crate::failure::{Cause, Fault};
use crate::process::Process;
use crate::wire::{Answers, MAX_SOURCE_BYTES, Request, Start};

const MAX_CHILDREN: u64 = 4;

pub struct Pool {
    pub command: Vec<OsString>,
    limits: Limits,
    state: Mutex<State>,
    permit_returned: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Process>,
    permits_asked: u64,
    permits_returned: u64,
}

pub struct Run {
    pub answers: Answers,
    /// How long the batch ran, without the wait for a permit.
    pub took: Duration,
}

impl Pool {
    pub fn new(command: Vec<OsString>, limits: Limits) -> Self {
        Self { command, limits, state: Mutex::default(), permit_returned: Condvar::new() }
    }

    pub fn run(&self, request: &Request) -> io::Result<Run> {
        if request.source.len() > MAX_SOURCE_BYTES {
            let fault = Fault::new(Cause::BadSource, "the source is larger than 1 MiB");
            return Ok(Run { answers: Err(fault), took: Duration::ZERO });
        }
        let mut permit = self.acquire();
        let started = Instant::now();
        loop {
            let (mut process, reused) = match permit.process.take() {
                Some(process) => (process, true),
                None => (self.start()?, false),
            };
            let answers = process.run(request, self.limits.time);
            match &answers {
                // It may have died while idle, which is no fault of this batch.
                Err(fault) if fault.cause == Cause::Crashed && reused => continue,
                Err(fault) if fault.cause.ends_child() => drop(process),
                _ => permit.process = Some(process),
            }
            return Ok(Run { answers, took: started.elapsed() });
        }
    }

    fn start(&self) -> io::Result<Process> {
        let start = Start { memory_bytes: self.limits.memory_bytes, is_worker: false };
        Process::start(&self.command, &start).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot start the JavaScript process: {error}"))
        })
    }

    /// Waits for a permit. They are given in order and each has a deadline, which bounds the wait.
    fn acquire(&self) -> Permit<'_> {
        let mut state = self.state.lock();
        let number = state.permits_asked;
        state.permits_asked += 1;
        self.permit_returned
            .wait_while(&mut state, |state| number >= state.permits_returned + MAX_CHILDREN);
        Permit { pool: self, process: state.idle.pop() }
    }
}

/// The right to have one child.
struct Permit<'a> {
    pool: &'a Pool,
    process: Option<Process>,
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.idle.extend(self.process.take());
        state.permits_returned += 1;
        self.pool.permit_returned.notify_all();
    }
}
