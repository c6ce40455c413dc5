//! Says how the immediate tasks are doing, and which slots are rebuilt.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use roost_model::Claim;

use super::IDLE_TICK;
use crate::immediate::slot::Running;
use crate::immediate::slots::Slots;
use crate::immediate::timers::OUTDATED;
use crate::registry::TaskRegistry;

/// The status is posted this often while a task takes events.
const WHILE_BUSY: Duration = Duration::from_millis(200);

pub(super) struct Posted {
    /// When it should be posted again.
    pub next_in: Duration,
    /// A task's backfill has ended in every slot, but not yet in their checkpoints.
    pub awaits_checkpoint: bool,
}

/// One task's lanes on this node.
#[derive(Clone, Copy, Default)]
struct Lanes {
    rebuilt: usize,
    is_recorded_as_backfill: bool,
    lag_ms: u64,
}

pub(super) fn post(
    slots: &Slots,
    registry: &TaskRegistry,
    running: &Running,
    claims: &[Claim],
) -> Posted {
    let (node, now_ms) = (&slots.node, slots.now_ms());
    let mut lanes = BTreeMap::<_, Lanes>::new();
    let (rebuilding, mut is_sweeping) = (node.rebuilding_slots(), false);
    for &claim in claims {
        let Some(slot) = slots.lock(claim) else { continue };
        for lane in &slot.lanes {
            let Lanes { rebuilt, is_recorded_as_backfill, lag_ms } =
                lanes.entry(lane.task.state()).or_default();
            *is_recorded_as_backfill |= lane.is_recorded_as_backfill;
            *rebuilt += usize::from(lane.is_rebuilt);
            if !lane.is_current || !lane.is_rebuilt {
                *lag_ms = now_ms.saturating_sub(lane.read_to_ms).max(1).max(*lag_ms);
            }
            let overdue = slot
                .home
                .timers
                .first()
                .filter(|due| *due > OUTDATED)
                .map(|due| now_ms as i64 - due);
            *lag_ms = overdue.map_or(0, |it| it.max(0) as u64).max(*lag_ms);
        }
        let mut retired = slot.record.iter().flat_map(|record| &record.retired);
        is_sweeping |= retired.any(|it| {
            it.sweep_at_ms == 0 && !running.deployment.tasks.contains_key(&it.entry.name)
        });
        let is_rebuilt = slot.running.is_some()
            && slot.lanes.iter().all(|it| it.is_rebuilt || it.progress.is_backfill);
        drop(slot);
        if is_rebuilt && rebuilding.binary_search(&claim).is_ok() {
            node.finish_rebuilding(claim);
        }
    }
    registry
        .swept_version
        .store(if is_sweeping { 0 } else { running.deployment.catalog_version }, Relaxed);
    let (mut is_busy, mut awaits_checkpoint) = (false, false);
    for task in &running.tasks {
        let Lanes { rebuilt, is_recorded_as_backfill, lag_ms } =
            lanes.get(&task.state()).copied().unwrap_or_default();
        let is_rebuilt = rebuilt == claims.len();
        awaits_checkpoint |= is_rebuilt && is_recorded_as_backfill;
        let measures = task.tally.lock().measures(now_ms as i64);
        let mut status = task.deployed.status.lock();
        is_busy |= status.measures.counts != measures.counts || lag_ms > 0;
        (status.measures, status.held_bytes) = (measures, Some(task.held_bytes()));
        (status.is_caught_up, status.lag_ms) = (is_rebuilt && !is_recorded_as_backfill, lag_ms);
        if status.is_caught_up {
            status.error = None;
        }
    }
    Posted { next_in: if is_busy { WHILE_BUSY } else { IDLE_TICK }, awaits_checkpoint }
}
