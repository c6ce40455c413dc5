//! Where a task's new engine starts to send, after a move, a restart or an edit.

use std::sync::atomic::Ordering;
use std::time::Duration;

use roost_backend::{Backend, Result};
use roost_catalog::has_watermarks;
use roost_jsflow::Task;
use roost_model::Slot;
use roost_plugin::NodeHandle;

use crate::deployment::Deployed;

/// A new engine does this much again, for what the old one had in flight and for clocks that
/// differ. Repeats are dropped by their ids.
const REDO_MS: i64 = 15_000;
pub(crate) const RAISE_EVERY: Duration = Duration::from_secs(5);

pub(crate) async fn load(backend: &dyn Backend, task: &Task) -> Result<Vec<(Slot, i64)>> {
    if has_watermarks(task) { backend.watermarks().get(task.name()).await } else { Ok(Vec::new()) }
}

/// Returns the lowest watermark of these slots.
pub(crate) fn lowest(all: &[(Slot, i64)], slots: &[Slot]) -> Option<i64> {
    let places = slots.iter().filter_map(|slot| all.binary_search_by_key(slot, |it| it.0).ok());
    places.map(|at| all[at].1).min()
}

/// `watermark` is the task's time through which all has been sent.
pub(crate) fn resume_time(node: &NodeHandle, deployed: &Deployed, watermark: Option<i64>) -> i64 {
    let task = &deployed.task;
    let now = node.clock().wall_ms() as i64 - task.delay_ms();
    if !has_watermarks(task) {
        return now - REDO_MS;
    }
    let begun = Some(deployed.first_sent()).filter(|time| *time > i64::MIN);
    // A replay sees only part of a window that began before the log does.
    let retention_ms = match deployed.retention_ms.load(Ordering::Relaxed) {
        0 => node.settings().topics.retention.as_millis() as i64,
        own => own as i64,
    };
    let first_whole = now - retention_ms + task.reach_ms();
    let unsent = watermark.map(|watermark| first_unsent(watermark, deployed.cutover(), now));
    let earliest = match begun {
        Some(begun) => begun,
        None if first_whole < now - REDO_MS => first_whole,
        // The log never covers such a window, so there is no whole one to wait for.
        None => {
            let submitted = deployed.submitted_ms().map(|at| deployed.time_at(at));
            unsent.or(submitted).unwrap_or(now - REDO_MS)
        }
    };
    unsent.unwrap_or(i64::MIN).max(earliest.min(now))
}

/// As [`resume_time`], for an engine that goes on from a checkpoint of the time `restored`. All before
/// that was sent, and nothing after it is beyond the engine's reach.
pub(crate) fn resume_time_after(
    node: &NodeHandle,
    deployed: &Deployed,
    watermark: Option<i64>,
    restored: i64,
) -> i64 {
    let now = node.clock().wall_ms() as i64 - deployed.task.delay_ms();
    let unsent = match has_watermarks(&deployed.task) {
        true => watermark.map(|watermark| first_unsent(watermark, deployed.cutover(), now)),
        false => Some(now - REDO_MS),
    };
    restored.max(unsent.unwrap_or(restored))
}

/// What an earlier version sent is not done again, because its ids may differ.
fn first_unsent(watermark: i64, cutover: Option<i64>, now: i64) -> i64 {
    let inherited = cutover.map_or(i64::MIN, |cutover| cutover.min(watermark) + 1);
    inherited.max(watermark.min(now) - REDO_MS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_repeats_only_its_own_firings_and_skips_none() {
        let resumes = |watermark, cutover| first_unsent(watermark, cutover, 200_000);
        assert_eq!(resumes(100_000, None), 85_000);
        assert_eq!(resumes(100_000, Some(100_000)), 100_001, "after an edit");
        assert_eq!(resumes(105_000, Some(100_000)), 100_001, "after a crash soon after it");
        assert_eq!(resumes(150_000, Some(100_000)), 135_000, "after a later crash");
        assert_eq!(resumes(40_000, Some(100_000)), 40_001, "the old version had stalled");
    }
}
