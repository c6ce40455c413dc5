//! Records how far each immediate task has sent, for the version that replaces it.
//!
//! It runs between appends, so no event from before a watermark is still on its way to a lane.

use std::collections::BTreeMap;
use std::time::Duration;

use roost_backend::Backend;
use roost_model::{Slot, StateId};

use super::slot::SlotTasks;
use super::slots::Slots;
use super::task::UserTask;
use crate::progress::RAISE_EVERY;

#[derive(Default)]
pub(super) struct Watermarks {
    due: Duration,
    /// After a failure, not even a task that has ended is tried before this.
    paused_until: Duration,
    /// Each task had sent this many records when it last raised its watermarks.
    covered: BTreeMap<StateId, u64>,
}

impl Watermarks {
    /// Says whether any task sends records, and so may end at any moment.
    pub async fn raise(&mut self, slots: &Slots, backend: &dyn Backend) -> bool {
        let (running, node) = (slots.running.lock().clone(), &slots.node);
        let (now, now_ms) = (node.clock().elapsed(), slots.now_ms() as i64);
        let is_due = self.due <= now;
        if is_due {
            self.due = now + RAISE_EVERY;
            self.covered.retain(|state, _| running.tasks.iter().any(|it| it.state() == *state));
        }
        for task in running
            .tasks
            .iter()
            .filter(|task| task.sends && self.paused_until <= now)
            .collect::<Vec<_>>()
        {
            // The next version waits for the watermarks of one that has ended.
            let end = task.deployed.end.get().filter(|end| **end < now_ms);
            let records = task.deployed.status.lock().measures.counts.records;
            let has_news = is_due && self.covered.get(&task.state()) != Some(&records);
            // Rows are missing from the moment of a stop.
            if end.is_none() && !has_news || task.account.check().is_err() || !node.has_lease() {
                continue;
            }
            // More events may come in this millisecond.
            let limit = end.copied().unwrap_or(now_ms - 1);
            let of_slot = |claim| done_through(&mut *slots.lock(claim)?, task, limit);
            let watermarks = Vec::from_iter(node.open_slots().into_iter().filter_map(of_slot));
            // Publishers wait meanwhile, so a silent backend is not asked again for each task.
            if backend.watermarks().raise(task.plan().name(), &watermarks).await.is_err() {
                self.paused_until = node.clock().elapsed() + RAISE_EVERY;
                break;
            }
            self.covered.insert(task.state(), records);
        }
        running.tasks.iter().any(|task| task.sends)
    }
}

/// The time, at most `limit`, through which the task has sent all its records in the slot.
fn done_through(slot: &mut SlotTasks, task: &UserTask, limit: i64) -> Option<(Slot, i64)> {
    let is_certain = slot.recheck_at.is_none();
    let (lane, home) = slot.lane(task.state())?;
    let through = home.timers.first().map_or(limit, |due| limit.min(due - 1));
    (is_certain && lane.is_current && lane.outbox.is_empty()).then_some((home.claim.slot, through))
}
