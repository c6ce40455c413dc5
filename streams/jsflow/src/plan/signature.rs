//! Says which windows keep the same state, so that an edit need not compute it again.

use serde_json::{Value, json};

use super::{Action, Identity, Input, Task, Window};
use crate::eval::Formula;
use crate::syntax::to_json;
use crate::value::Projection;

/// What a window keeps of each event. Snapshots store it, so it may not change between releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signature {
    pub kind: u32,
    /// An `every event` window can be cut shorter, so its range is not a part of `kind`.
    pub range_ms: i64,
}

impl Signature {
    /// Whether a window of this signature holds all that one of the other would.
    pub fn covers(self, other: Self) -> bool {
        self.kind == other.kind && self.range_ms >= other.range_ms
    }
}

impl Task {
    pub(super) fn signature_of(&self, index: usize) -> Option<Signature> {
        let (input, tree) = (&self.inputs[index], |it: &Formula| to_json(&it.tree));
        let (window, range_ms) = window_of(input.window()?);
        let steps = self.flow_from(index).steps.iter().map(|step| match &step.action {
            Action::Filter(condition) => json!(["filter", tree(condition)]),
            Action::Transform(value) => json!(["transform", tree(value)]),
            Action::Expand(list, into) => json!(["expand", tree(list), into.as_ref().map(tree)]),
            Action::Sort(keys) => keys.iter().map(|(key, down)| json!([tree(key), down])).collect(),
        });
        let group = self.pane_group(index).map(|(grouping, _)| {
            let keys = grouping.keys.iter().map(|(key, identity)| {
                json!([tree(key), *identity == Identity::User, *identity == Identity::Entry])
            });
            let aggregates =
                grouping.aggregates.iter().map(|it| json!([it.function.label(), tree(&it.input)]));
            json!([Value::from_iter(keys), Value::from_iter(aggregates)])
        });
        let whole = json!([
            input.topic()?.as_str(),
            window,
            input.window()?.key().map(tree),
            fields_of(input),
            Value::from_iter(steps),
            group,
            self.sends_at_once(index),
        ]);
        let kind = xxhash_rust::xxh3::xxh3_64(whole.to_string().as_bytes()) as u32;
        Some(Signature { kind, range_ms })
    }

    /// Whether it can go on from a snapshot of `old`, as it keeps nothing that `old` does not.
    pub fn keeps_state_of(&self, old: &Self) -> bool {
        let manner = |it: &Self| {
            let scope = (it.needs_one_node().is_some(), it.is_immediate(), it.is_query());
            (scope, it.delay_ms(), it.lateness_ms, it.corrects_logs())
        };
        let is_covered =
            |own: &Signature| old.signatures.iter().flatten().any(|it| it.covers(*own));
        manner(self) == manner(old)
            && self.topics().iter().all(|topic| old.topics().contains(topic))
            && self.signatures.iter().flatten().all(is_covered)
    }

    /// A hash that is equal for versions of a task whose windows keep just the same.
    pub fn state_digest(&self) -> u64 {
        let windows = self.signatures.iter().flatten().map(|it| (it.kind, it.range_ms));
        let windows = std::collections::BTreeSet::from_iter(windows);
        let scope = (self.needs_one_node().is_some(), self.is_immediate(), self.corrects_logs());
        let topics = Vec::from_iter(self.topics().iter().map(|topic| topic.as_str()));
        let whole = json!([self.name(), windows, scope, topics, self.delay_ms(), self.lateness_ms]);
        xxhash_rust::xxh3::xxh3_64(whole.to_string().as_bytes())
    }
}

fn window_of(window: &Window) -> (Value, i64) {
    match window {
        Window::Hopping(own) => (json!(["hopping", own.range, own.interval]), 0),
        Window::Counting(own) => (json!(["counting", own.range, own.interval]), 0),
        Window::Rolling { extent, last } => {
            let (count, tile) = (last.as_ref().map(|(count, _)| count), extent.precision_ms);
            let own = json!(["rolling", extent.is_tiled() && last.is_none(), tile, count]);
            // One tile for all time cannot be cut.
            let is_whole = extent.range_ms.is_none() && last.is_none();
            (json!([own, is_whole]), extent.range_ms.unwrap_or(i64::MAX))
        }
        Window::Session { gap_ms, is_every_event, .. } => {
            (json!(["session", gap_ms, is_every_event]), 0)
        }
        Window::Lookback { range_ms } => (json!(["lookback", range_ms]), 0),
    }
}

fn fields_of(input: &Input) -> Option<Vec<&str>> {
    let Projection::Fields(names) = &input.projection else { return None };
    let mut names = Vec::from_iter(names.iter().map(|name| name.as_str()));
    names.sort_unstable();
    Some(names)
}
