//! A topic's rate on this node, and a sample of its events.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use roost_metrics::Rate;
use roost_model::{Packed, TopicName};

const SAMPLED_EVENTS: usize = 256;
const SAMPLED_BYTES: usize = 64 << 10;
const SAMPLE_EVERY_MS: u64 = 10;
const MAX_PROFILES: usize = 1024;
const KEEP_PROFILE_MS: u64 = 300_000;

#[derive(Clone, Default)]
pub struct Profile {
    pub events: Rate,
    sample: VecDeque<Arc<str>>,
    sample_bytes: usize,
    sampled_ms: u64,
}

impl Profile {
    fn note(&mut self, events: &Packed, now_ms: u64) {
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

    pub fn sample(&self) -> impl ExactSizeIterator<Item = &str> {
        self.sample.iter().map(Arc::as_ref)
    }
}

#[derive(Default)]
pub(crate) struct Profiles(Mutex<HashMap<TopicName, Profile>>);

impl Profiles {
    pub fn note(&self, topic: &TopicName, events: &Packed, now_ms: u64) {
        let mut profiles = self.0.lock();
        if let Some(profile) = profiles.get_mut(topic) {
            profile.note(events, now_ms);
        } else if profiles.len() < MAX_PROFILES {
            profiles.entry(topic.clone()).or_default().note(events, now_ms);
        }
    }

    /// Returns all profiles, after dropping those of topics that have fallen silent.
    pub fn current(&self, now_ms: u64) -> HashMap<TopicName, Profile> {
        let mut profiles = self.0.lock();
        profiles.retain(|_, it| now_ms < it.events.noted_ms() + KEEP_PROFILE_MS);
        profiles.clone()
    }
}
