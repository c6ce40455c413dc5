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
    turn_ended: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Process>,
    turns_asked: u64,
    turns_ended: u64,
}

pub struct Run {
    pub answers: Answers,
    /// Without the wait for a turn.
    pub took: Duration,
}

impl Pool {
    pub fn new(command: Vec<OsString>, limits: Limits) -> Self {
        Self { command, limits, state: Mutex::default(), turn_ended: Condvar::new() }
    }

    pub fn run(&self, request: &Request) -> io::Result<Run> {
        if request.source.len() > MAX_SOURCE_BYTES {
            let fault = Fault::new(Cause::BadSource, "the source is larger than 1 MiB");
            return Ok(Run { answers: Err(fault), took: Duration::ZERO });
        }
        let mut turn = self.wait_for_turn();
        let started = Instant::now();
        loop {
            let (mut process, reused) = match turn.process.take() {
                Some(process) => (process, true),
                None => (self.start()?, false),
            };
            let answers = process.run(request, self.limits.time);
            match &answers {
                // It may have died while idle, which is no fault of this batch.
                Err(fault) if fault.cause == Cause::Crashed && reused => continue,
                Err(fault) if fault.cause.ends_child() => drop(process),
                _ => turn.process = Some(process),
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

    /// Turns go in order of asking and each has a deadline, which bounds the wait.
    fn wait_for_turn(&self) -> Turn<'_> {
        let mut state = self.state.lock();
        let number = state.turns_asked;
        state.turns_asked += 1;
        self.turn_ended.wait_while(&mut state, |state| number >= state.turns_ended + MAX_CHILDREN);
        Turn { pool: self, process: state.idle.pop() }
    }
}

/// The right to have one child.
struct Turn<'a> {
    pool: &'a Pool,
    process: Option<Process>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.idle.extend(self.process.take());
        state.turns_ended += 1;
        self.pool.turn_ended.notify_all();
    }
}
