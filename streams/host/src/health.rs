//! What a task's results say about its inputs: how old its features are, and how many are null.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use roost_jsflow::{Output, Sink, Task, Value};
use roost_model::TopicName;
use roost_streams_model::tasks::FeatureHealth;

/// At this many values a feature's counts halve, so that the past fades.
const FADE_AT: u64 = 10_000;
/// One task sets at most this many records aside on one node. The rest are only counted.
const SET_ASIDE_PER_SECOND: u32 = 1000;

pub(crate) struct Health {
    /// Each sink has one, if it is a feature.
    features: Vec<Option<Mutex<Written>>>,
    /// Counts the rows that a topic or a file would not take.
    pub refused: AtomicU64,
    /// Counts the events that left the log before the task had read them.
    lost: AtomicU64,
    /// A second, and the records set aside in it.
    set_aside: Mutex<(u64, u32)>,
    /// Says why the latest record that failed did so.
    last_failure: Mutex<Option<String>>,
}

#[derive(Default)]
struct Written {
    newest_event_ms: Option<i64>,
    values: u64,
    nulls: u64,
}

impl Health {
    pub fn new(task: &Task) -> Self {
        let features = task.sinks().map(|it| matches!(it, Sink::Feature(_)).then(Mutex::default));
        let (refused, lost, set_aside, last_failure) = Default::default();
        Self { features: features.collect(), refused, lost, set_aside, last_failure }
    }

    pub fn note(&self, output: Output) {
        let Output::Keyed { sink, json: Some(json), latest, .. } = output else { return };
        let Some(written) = &self.features[sink] else { return };
        let Written { newest_event_ms, values, nulls } = &mut *written.lock();
        if *values >= FADE_AT {
            (*values, *nulls) = (*values / 2, *nulls / 2);
        }
        *newest_event_ms = latest.max(*newest_event_ms);
        (*values, *nulls) = (*values + 1, *nulls + u64::from(is_null(json)));
    }

    pub fn note_lost(&self, task: &Task, topic: &TopicName, events: u64) {
        if events > 0 && self.lost.fetch_add(events, Relaxed) == 0 {
            tracing::error!(
                task = task.name(),
                "events left {topic} before the task had read them"
            );
        }
    }

    pub fn note_failure(&self, reason: &str) {
        *self.last_failure.lock() = Some(reason.into());
    }

    /// These count as failed, though no engine has seen them fail.
    pub fn unused(&self) -> u64 {
        self.refused.load(Relaxed) + self.lost.load(Relaxed)
    }

    pub fn warning(&self) -> Option<String> {
        let lost = self.lost.load(Relaxed);
        if lost == 0 {
            let reason = self.last_failure.lock();
            return reason.as_ref().map(|it| format!("its latest failed record: {it}"));
        }
        Some(format!(
            "it lacks {lost} events, which left the log before it had read them; look at \
             `topics.retention_bytes`, and submit it with --history to mend its values"
        ))
    }

    pub fn may_set_aside(&self, now_ms: u64) -> bool {
        let (second, count) = &mut *self.set_aside.lock();
        *count = if std::mem::replace(second, now_ms / 1000) == *second { *count + 1 } else { 1 };
        *count <= SET_ASIDE_PER_SECOND
    }

    pub fn report(&self, task: &Task, now_ms: u64) -> Vec<FeatureHealth> {
        let report = |(name, written): (&str, &Mutex<Written>)| {
            let Written { newest_event_ms, values, nulls } = *written.lock();
            let age_ms = newest_event_ms.map(|at| (now_ms as i64).saturating_sub(at).max(0) as u64);
            FeatureHealth { name: name.into(), age_ms, values, nulls }
        };
        task.features().zip(self.features.iter().flatten()).map(report).collect()
    }
}

/// An object whose entries are all null counts too, as that is how a feature with keys shows it.
fn is_null(json: &str) -> bool {
    let is_all_null = |object: Value| object.fields().iter().all(|(_, value)| value.is_null());
    json == "null" || json.ends_with(":null}") && serde_json::from_str(json).is_ok_and(is_all_null)
}
