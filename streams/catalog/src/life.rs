//! When an edited task takes over from its last version.

use roost_jsflow::{Sink, Task};
use roost_streams_model::tasks::Life;

/// Every node should hear of an edit before its cut-over.
const NOTICE_MS: u64 = 1000;

/// Only what goes to a log needs a record of what was sent. Features, keys and replaced files do not.
pub fn has_watermarks(task: &Task) -> bool {
    task.sinks().any(Sink::is_log)
}

/// The life of the version that replaces `old`, which has no `life` if it comes from `--tasks`.
pub(crate) fn life_after(old: &Task, life: Option<Life>, now_ms: u64) -> Life {
    let behind_ms =
        if old.is_immediate() && old.needs_one_node().is_none() { 0 } else { old.delay_ms() };
    let own = has_watermarks(old).then(|| (now_ms + NOTICE_MS) as i64 - behind_ms);
    Life {
        created_ms: life.map_or(0, |life| life.created_ms),
        // It tells versions apart, also if clocks differ.
        submitted_ms: now_ms.max(life.map_or(0, |life| life.submitted_ms + 1)),
        cutover: own.max(life.and_then(|life| life.cutover)),
    }
}
