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
            operators: walk.operators,
        }
    }

    pub fn cost(&self, mode: Mode) -> Cost {
        if mode == Mode::Stream { self.stream } else { self.batch }
    }
}
