//! How an edited task takes over, so that each firing is sent by one version.
//!
//! An edit names a time a little ahead. Each node lets the old version run through that time and
//! raise its watermarks to it, and starts the new one when every slot is there. No ids are
//! compared, as an edit can change them all.

use roost_backend::{Backend, Result};
use roost_catalog::has_watermarks;
use roost_plugin::NodeHandle;

use crate::deployment::{Deployed, Deployment};

/// This long after the submission, the new version starts from whatever watermarks there are.
const TIMEOUT_MS: u64 = 6000;

/// Tells the tasks of `current` where to end, and says whether `next` may start.
pub(crate) async fn prepare(
    node: &NodeHandle,
    backend: &dyn Backend,
    current: &Deployment,
    next: &Deployment,
) -> Result<bool> {
    let edited = next.tasks.iter().filter(|(_, new)| !current.holds(new));
    let edited = Vec::from_iter(edited.filter_map(|(name, new)| Some((name, new, new.cutover()?))));
    for (name, _, cutover) in &edited {
        if let Some(old) = current.tasks.get(*name).filter(|old| has_watermarks(&old.task)) {
            old.end.get_or_init(|| *cutover);
        }
    }
    let is_recent = |new: &Deployed| {
        new.submitted_ms().is_some_and(|at| at.abs_diff(node.clock().wall_ms()) < TIMEOUT_MS)
    };
    for (name, _, cutover) in edited.into_iter().filter(|(_, new, _)| is_recent(new)) {
        let watermarks = backend.watermarks().get(name).await?;
        if watermarks.iter().filter(|it| it.1 >= cutover).count() < node.layout().slots.into() {
            return Ok(false);
        }
    }
    Ok(true)
}
