//! Records in the backend how far a followed task has sent.
//!
//! Each slot that an engine reads gets a watermark, so an edit may change where the task runs.

use std::io;

use roost_jsflow::Task;
use roost_model::Slot;

use super::Context;
use super::runner::Runner;
use crate::deployment::Deployed;

/// All that the runners have given must have been sent.
pub(super) fn raise<'r>(context: &Context, task: &Task, runners: impl Iterator<Item = &'r Runner>) {
    let mut watermarks = Vec::new();
    for runner in runners.filter(|runner| context.holds(runner.tenure())) {
        let Some(time) = runner.caught_up_to_ms.map(|at| at as i64 - task.delay_ms()) else {
            continue;
        };
        watermarks.extend(runner.slots().iter().map(|slot| (*slot, time)));
    }
    // Without a watermark, the next owner only repeats more.
    let _ = context.block_on(context.backend.watermarks().raise(task.name(), &watermarks));
}

/// Stores and returns the time at which a task that reads no topic starts. That is its last
/// interval, or else always the same time, so that a repeat has the same ids.
pub(super) fn fix_start(
    context: &Context,
    deployed: &Deployed,
    slots: &[Slot],
    watermark: Option<i64>,
    now_ms: u64,
) -> io::Result<i64> {
    let (task, now) = (&deployed.task, now_ms as i64);
    let intervals = task.stored_inputs().filter_map(|(_, stored)| stored.interval_ms);
    let earliest =
        deployed.submitted_ms().map(|at| at as i64).max(deployed.cutover().map(|at| at + 1));
    let start = intervals.map(|ms| now - now % ms).max().or(watermark).max(earliest).unwrap_or(now);
    let watermarks = Vec::from_iter(slots.iter().map(|slot| (*slot, start)));
    context.block_on(context.backend.watermarks().raise(task.name(), &watermarks)).map(|()| start)
}
