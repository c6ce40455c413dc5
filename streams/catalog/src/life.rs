//! When an edited task takes over from its last version.

use roost_jsflow::{Sink, Task};
use roost_model::StateId;
use roost_streams_model::tasks::{Catalog, Life, Origin};

/// Every node should hear of an edit before its cut-over.
const NOTICE_MS: u64 = 1000;

/// Only what goes to a log needs a record of what was sent. Features, keys and replaced files do not.
pub fn has_watermarks(task: &Task) -> bool {
    task.sinks().any(Sink::is_log)
}

/// Says where a task's state comes from. A task of `--tasks` has no `life`.
pub fn origin_of(catalog: &Catalog, task: &Task, life: Option<Life>) -> Origin {
    let stored = life.and_then(|_| catalog.origins.get(task.name()));
    stored.cloned().unwrap_or_else(|| new_origin(task, life))
}

pub(crate) fn new_origin(task: &Task, life: Option<Life>) -> Origin {
    let begun_ms = life.map_or(0, |life| life.submitted_ms);
    let spread = begun_ms.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    Origin { state: StateId::of(task.state_digest() ^ spread), begun_ms, history: Vec::new() }
}

/// Whether an edit goes on from the state of the version that it replaces.
pub(crate) fn keeps_state(new: &Task, old: &Task, life: Option<Life>) -> bool {
    // A task of `--tasks` comes back when the submitted one is removed, and needs its state whole.
    let hides_file = life.is_none_or(|life| life.created_ms == 0);
    new.keeps_state_of(old) && (!hides_file || new.state_digest() == old.state_digest())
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
