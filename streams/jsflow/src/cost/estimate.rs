//! Estimates each operator's output, memory M, compute time C and transfer time D.

use super::constants::RESIDENT_PER_BYTE;
use super::operator::{OperatorEstimate, Share};
use super::walk::Walk;
use super::{Measures, Mode};
use crate::plan::Task;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub memory_bytes: f64,
    /// The processor time of one firing.
    pub seconds: f64,
}

#[derive(Clone, Debug)]
pub struct Estimate {
    pub(super) operators: Vec<OperatorEstimate>,
    pub batch: Cost,
    pub stream: Cost,
    /// The part of batch's memory that it also holds between firings.
    pub batch_idle_bytes: f64,
    pub firings_per_second: f64,
    /// Why it cannot run as batch, if so. A host may know more reasons than the task.
    pub needs_stream: Option<&'static str>,
}

impl Estimate {
    /// Estimates a task. A firing as batch may use `threads` threads.
    pub fn of(task: &Task, measures: &Measures, threads: usize) -> Self {
        let mut walk = Walk::over(task, measures, threads);
        walk.idle_bytes *= RESIDENT_PER_BYTE;
        for operator in &mut walk.operators {
            operator.batch.memory *= RESIDENT_PER_BYTE;
            operator.stream.memory *= RESIDENT_PER_BYTE;
        }
        let shares = |of: fn(&OperatorEstimate) -> Share| walk.operators.iter().map(of);
        let seconds = |of| shares(of).map(|it| it.compute_ns + it.transfer_ns).sum::<f64>() / 1e9;
        let largest = shares(|it| it.batch).map(|it| it.memory).fold(0.0, f64::max);
        Self {
            batch: Cost {
                memory_bytes: largest + walk.idle_bytes,
                seconds: seconds(|it| it.batch),
            },
            stream: Cost {
                memory_bytes: shares(|it| it.stream).map(|it| it.memory).sum(),
                seconds: seconds(|it| it.stream),
            },
            batch_idle_bytes: walk.idle_bytes,
            firings_per_second: 1.0 / walk.period,
            needs_stream: task.needs_stream(),
            operators: walk.operators,
        }
    }

    /// Replaces the memory as stream by what the task is seen to hold, in the same shares.
    pub fn with_held_bytes(mut self, bytes: usize) -> Self {
        let factor = bytes as f64 / self.stream.memory_bytes.max(1.0);
        self.operators.iter_mut().for_each(|operator| operator.stream.memory *= factor);
        self.stream.memory_bytes = bytes as f64;
        self
    }

    pub fn cost(&self, mode: Mode) -> Cost {
        if mode == Mode::Stream { self.stream } else { self.batch }
    }
}
