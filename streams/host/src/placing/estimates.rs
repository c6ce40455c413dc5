//! What a sample of a topic's events says about all of them.

use std::collections::BTreeMap;

use roost_jsflow::{Prefilter, Verdict};
use roost_plugin::Profile;
use roost_streams_model::schema::ColumnType;
use serde_json::{Map, Value};

const MAX_FIELDS: usize = 100;
/// What an event takes on its way to a task, beside its JSON.
const FRAME_BYTES: usize = 4;

/// The traffic that the prefilter leaves, or all of it if there is none.
pub fn bytes_per_second(profile: &Profile, prefilter: Option<&Prefilter>, now_ms: u64) -> f64 {
    let bytes = profile.sample().map(|json| match prefilter.map(|it| (it, it.evaluate(json))) {
        Some((prefilter, Verdict::Dropped)) => FRAME_BYTES * usize::from(prefilter.keeps_times),
        Some((prefilter, Verdict::Passes)) => FRAME_BYTES + prefilter.project(json).len(),
        _ => FRAME_BYTES + json.len(),
    });
    // Half an event more, as a small sample can miss all that a strict filter passes.
    let count = profile.sample().len().max(1) as f64;
    let bytes = (bytes.sum::<usize>() as f64)
        .max(profile.sample().map(str::len).sum::<usize>() as f64 / count / 2.0);
    profile.events.per_second(now_ms) * bytes / count
}

pub fn fields(profile: &Profile) -> BTreeMap<String, ColumnType> {
    let mut fields = BTreeMap::new();
    let records = profile.sample().filter_map(|it| serde_json::from_str::<Map<_, Value>>(it).ok());
    let typed = records.flatten().filter_map(|(name, it)| Some((name, ColumnType::of(&it)?)));
    for (name, kind) in typed {
        if fields.len() < MAX_FIELDS || fields.contains_key(&name) {
            fields.entry(name).and_modify(|own| *own = kind.or(*own)).or_insert(kind);
        }
    }
    fields
}
