//! How an edited task takes over, so that each firing is sent by one version.
//!
//! An edit names a time a little ahead. Each node lets the old version run through that time and
//! mark it, and starts the new one when every slot has the mark. No ids are compared, as an edit
//! can change them all.

use roost_backend::{Backend, Result};
use roost_jsflow::Task;
use roost_model::tasks::Life;

use super::board::{Deployed, Deployment};
use super::progress;
use crate::core::Core;

/// Every node should hear of an edit before its cut-over.
const NOTICE_MS: u64 = 1000;
/// From the submission. Then the new version starts from whatever marks there are.
const PATIENCE_MS: u64 = 6000;

/// For the version that replaces `old`, which has no `life` if it comes from `--tasks`.
pub(super) fn life_after(old: &Task, life: Option<Life>, now_ms: u64) -> Life {
    let behind_ms =
        if old.is_immediate() && old.needs_one_node().is_none() { 0 } else { old.delay_ms() };
    let own = progress::is_marked(old).then(|| (now_ms + NOTICE_MS) as i64 - behind_ms);
    Life {
        created_ms: life.map_or(0, |life| life.created_ms),
        // It tells versions apart, also if clocks differ.
        submitted_ms: now_ms.max(life.map_or(0, |life| life.submitted_ms + 1)),
        cutover: own.max(life.and_then(|life| life.cutover)),
    }
}

/// Tells the tasks of `current` where to end, and says whether `next` may start.
pub(super) async fn prepare(
    core: &Core,
    backend: &dyn Backend,
    current: &Deployment,
    next: &Deployment,
) -> Result<bool> {
    let edited = next.tasks.iter().filter(|(_, new)| !current.holds(new));
    let edited = Vec::from_iter(edited.filter_map(|(name, new)| Some((name, new, new.cutover()?))));
    for (name, _, cutover) in &edited {
        if let Some(old) = current.tasks.get(*name).filter(|old| progress::is_marked(&old.task)) {
            old.end.get_or_init(|| *cutover);
        }
    }
    let is_recent = |new: &Deployed| {
        new.submitted_ms().is_some_and(|at| at.abs_diff(core.clock.wall_ms()) < PATIENCE_MS)
    };
    for (name, _, cutover) in edited.into_iter().filter(|(_, new, _)| is_recent(new)) {
        let marks = backend.tasks().progress(name).await?;
        if marks.iter().filter(|(_, mark)| *mark >= cutover).count() < core.layout().slots.into() {
            return Ok(false);
        }
    }
    Ok(true)
}
