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

/// Returns when it should be called again.
pub(super) fn post(
    slots: &Slots,
    registry: &TaskRegistry,
    running: &Running,
    claims: &[Claim],
) -> Duration {
    let (node, now_ms) = (&slots.node, slots.now_ms());
    // Each task's rebuilt lanes, and how far the others are behind.
    let mut lanes = BTreeMap::<_, (usize, u64)>::new();
    let (rebuilding, mut is_sweeping) = (node.rebuilding_slots(), false);
    for &claim in claims {
        let Some(slot) = slots.lock(claim) else { continue };
        for lane in &slot.lanes {
            let (rebuilt, lag_ms) = lanes.entry(lane.task.state()).or_default();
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
    let mut is_busy = false;
    for task in &running.tasks {
        let (rebuilt, lag_ms) = lanes.get(&task.state()).copied().unwrap_or_default();
        let measures = task.tally.lock().measures(now_ms as i64);
        let mut status = task.deployed.status.lock();
        is_busy |= status.measures.counts != measures.counts || lag_ms > 0;
        (status.measures, status.held_bytes) = (measures, Some(task.held_bytes()));
        (status.is_caught_up, status.lag_ms) = (rebuilt == claims.len(), lag_ms);
        if status.is_caught_up {
            status.error = None;
        }
    }
    if is_busy { WHILE_BUSY } else { IDLE_TICK }
}
