//! Counts of how bid requests ended, since the process started.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Map, Value};

/// One count for each of a fixed list of names.
#[derive(Debug)]
pub struct Tally(Box<[(&'static str, AtomicU64)]>);

impl Tally {
    pub fn new(names: impl IntoIterator<Item = &'static str>) -> Self {
        Self(names.into_iter().map(|name| (name, AtomicU64::new(0))).collect())
    }

    pub fn count(&self, name: &str) {
        let found = self.0.iter().find(|(own, _)| *own == name);
        debug_assert!(found.is_some(), "{name} is not in the tally");
        found.map(|(_, count)| count.fetch_add(1, Ordering::Relaxed));
    }

    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().map(|(name, count)| (*name, count.load(Ordering::Relaxed)))
    }

    pub fn to_json(&self) -> Map<String, Value> {
        self.counts().map(|(name, count)| (name.to_string(), count.into())).collect()
    }
}
