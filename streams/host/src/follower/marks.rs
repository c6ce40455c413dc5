//! Records in the backend how far a followed task has sent.
//!
//! An engine marks every slot that it reads, so an edit may change where the task runs.

use std::io;
use std::time::Duration;

use roost_catalog::has_watermarks;
use roost_jsflow::Task;
use roost_model::Slot;

use super::Context;
use super::runner::Runner;
use crate::progress::MARK_EVERY;
use crate::registry::Deployed;

#[derive(Default)]
pub(super) struct Marks {
    due: Duration,
}

impl Marks {
    /// All that the runners have given must have been sent. The next version waits for the marks of
    /// one that `has_ended`.
    pub fn raise<'r>(
        &mut self,
        context: &Context,
        task: &Task,
        runners: impl Iterator<Item = &'r Runner>,
        has_ended: bool,
    ) {
        let now = context.node.clock().elapsed();
        if !has_ended && (now < self.due || !has_watermarks(task) || task.topics().is_empty()) {
            return;
        }
        self.due = now + MARK_EVERY;
        let mut marks = Vec::new();
        for runner in runners.filter(|runner| context.holds(runner.tenure())) {
            if let Some(at) = runner.caught_up_to_ms {
                marks
                    .extend(runner.slots().iter().map(|slot| (*slot, at as i64 - task.delay_ms())));
            }
        }
        // Without a mark, the next owner only repeats more.
        let _ = context.runtime.block_on(context.backend.watermarks().raise(task.name(), &marks));
    }
}

/// At its last interval, or else always at the same time, so that a repeat has the same ids.
pub(super) fn start_without_windows(
    context: &Context,
    deployed: &Deployed,
    slots: &[Slot],
    mark: Option<i64>,
    now: i64,
) -> io::Result<i64> {
    let task = &deployed.task;
    let intervals = task.stored_inputs().filter_map(|(_, stored)| stored.interval_ms);
    let earliest =
        deployed.submitted_ms().map(|at| at as i64).max(deployed.cutover().map(|at| at + 1));
    let start = intervals.map(|ms| now - now % ms).max().or(mark).max(earliest).unwrap_or(now);
    let marks = Vec::from_iter(slots.iter().map(|slot| (*slot, start)));
    let marked = context.runtime.block_on(context.backend.watermarks().raise(task.name(), &marks));
    marked.map(|()| start).map_err(io::Error::other)
}
