//! A family of counters with one label.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Serialize, Serializer};

/// Holds one count for each of a fixed list of names.
#[derive(Debug)]
pub struct Counters(Box<[(&'static str, AtomicU64)]>);

impl Serialize for Counters {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.counts())
    }
}

impl Counters {
    pub fn new(names: impl IntoIterator<Item = &'static str>) -> Self {
        Self(names.into_iter().map(|name| (name, AtomicU64::new(0))).collect())
    }

    pub fn count(&self, name: &str) {
        let found = self.0.iter().find(|(own, _)| *own == name);
        debug_assert!(found.is_some(), "{name} is not counted");
        found.map(|(_, count)| count.fetch_add(1, Ordering::Relaxed));
    }

    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().map(|(name, count)| (*name, count.load(Ordering::Relaxed)))
    }
}
