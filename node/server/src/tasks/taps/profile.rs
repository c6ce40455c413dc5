//! A topic's rate on this node, and a sample of its events.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use roost_jsflow::{Sieve, Verdict};
use roost_model::Packed;
use roost_model::schema::ColumnType;
use serde_json::{Map, Value};

use crate::tasks::rate::Rate;

const SAMPLED_EVENTS: usize = 256;
const SAMPLED_BYTES: usize = 64 << 10;
const SAMPLE_EVERY_MS: u64 = 10;
const MAX_FIELDS: usize = 100;
/// What an event takes on its way to a task, beside its JSON.
const FRAME_BYTES: usize = 4;

#[derive(Clone, Default)]
pub(in crate::tasks) struct Profile {
    pub events: Rate,
    sample: VecDeque<Arc<str>>,
    sample_bytes: usize,
    sampled_ms: u64,
}

impl Profile {
    pub fn note(&mut self, events: &Packed, now_ms: u64) {
        self.events.note(now_ms, events.len());
        let due = (now_ms.abs_diff(self.sampled_ms) / SAMPLE_EVERY_MS).min(SAMPLED_EVENTS as u64);
        if due == 0 || events.is_empty() {
            return;
        }
        self.sampled_ms = now_ms;
        // The start moves, so that no pattern in a publisher's batches skews the sample.
        let stride = events.len().div_ceil(due as usize);
        for event in events.iter().skip(now_ms as usize % stride).step_by(stride) {
            let json = event.decode().map(|it| it.json).unwrap_or_default();
            self.sample_bytes += json.len();
            self.sample.push_back(json.into());
            while self.sample.len() > SAMPLED_EVENTS
                || self.sample_bytes > SAMPLED_BYTES && self.sample.len() > 1
            {
                self.sample_bytes -= self.sample.pop_front().map_or(0, |it| it.len());
            }
        }
    }

    /// What the sieve leaves, or all without one.
    pub fn bytes_per_second(&self, sieve: Option<&Sieve>, now_ms: u64) -> f64 {
        let bytes = self.sample.iter().map(|json| match sieve.map(|it| (it, it.judge(json))) {
            Some((sieve, Verdict::Dropped)) => FRAME_BYTES * usize::from(sieve.keeps_pulses),
            Some((sieve, Verdict::Passes)) => FRAME_BYTES + sieve.trim(json).len(),
            _ => FRAME_BYTES + json.len(),
        });
        // Half an event more, as a small sample can miss all that a strict filter passes.
        let count = self.sample.len().max(1) as f64;
        let bytes = (bytes.sum::<usize>() as f64).max(self.sample_bytes as f64 / count / 2.0);
        self.events.per_second(now_ms) * bytes / count
    }

    pub fn fields(&self) -> BTreeMap<String, ColumnType> {
        let mut fields = BTreeMap::new();
        let records =
            self.sample.iter().filter_map(|it| serde_json::from_str::<Map<_, Value>>(it).ok());
        for (name, kind) in
            records.flatten().filter_map(|(name, it)| Some((name, ColumnType::of(&it)?)))
        {
            if fields.len() < MAX_FIELDS || fields.contains_key(&name) {
                fields.entry(name).and_modify(|own| *own = kind.or(*own)).or_insert(kind);
            }
        }
        fields
    }
}
