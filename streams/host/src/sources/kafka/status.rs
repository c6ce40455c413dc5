//! How a source fares on one node.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use roost_failure::{Failure, LogLimiter};
use roost_metrics::Exposition;
use roost_model::source::{Position, SourceId};
use tokio::time::Instant;

/// A partition whose messages wait this long without any coming in counts as failing.
const STUCK_AFTER: Duration = Duration::from_secs(10);
/// So many messages without the user's field make a misspelt name likely.
const DOUBT_AFTER_MESSAGES: usize = 100;

pub(super) struct Status {
    title: String,
    state: Mutex<State>,
}

struct State {
    log: LogLimiter,
    is_failing: bool,
    /// It has the partitions that this node reads.
    partitions: BTreeMap<i32, Partition>,
    ingested: u64,
    set_aside: u64,
    dropped: u64,
    /// Counts the messages until one has a user, or a warning is logged.
    without_user: Option<usize>,
}

#[derive(Default)]
struct Partition {
    next: Option<i64>,
    end: Option<i64>,
    waiting_since: Option<Instant>,
}

impl Partition {
    fn lag(&self) -> Option<i64> {
        Some((self.end? - self.next?).max(0))
    }
}

impl Status {
    pub fn new(title: &str) -> Self {
        let state = State {
            log: LogLimiter::new(format!("read {title}")),
            is_failing: false,
            partitions: BTreeMap::new(),
            ingested: 0,
            set_aside: 0,
            dropped: 0,
            without_user: Some(0),
        };
        Self { title: title.into(), state: state.into() }
    }

    pub fn note(&self, outcome: Result<(), Failure>) {
        let mut state = self.state.lock();
        state.is_failing = state.log.note(outcome).is_none();
    }

    pub fn keep(&self, own: impl Iterator<Item = i32>) {
        let partitions = &mut self.state.lock().partitions;
        let kept = own.map(|it| (it, partitions.remove(&it).unwrap_or_default()));
        *partitions = kept.collect();
    }

    pub fn partitions(&self) -> Vec<i32> {
        self.state.lock().partitions.keys().copied().collect()
    }

    pub fn set_positions(&self, positions: impl IntoIterator<Item = (i32, Position)>) {
        let partitions = &mut self.state.lock().partitions;
        for (partition, Position { next, .. }) in positions {
            if let Some(own) = partitions.get_mut(&partition).filter(|it| it.next != Some(next)) {
                (own.next, own.waiting_since) = (Some(next), None);
            }
        }
    }

    /// Fails if a partition is stuck.
    pub fn set_ends(&self, ends: impl Iterator<Item = (i32, i64)>) -> Result<(), Failure> {
        let (partitions, mut outcome) = (&mut self.state.lock().partitions, Ok(()));
        for (partition, end) in ends {
            let Some(own) = partitions.get_mut(&partition) else { continue };
            own.end = Some(end);
            let since = own.waiting_since.unwrap_or_else(Instant::now);
            own.waiting_since = (own.lag() != Some(0)).then_some(since);
            if own.waiting_since.is_some_and(|since| since.elapsed() > STUCK_AFTER) {
                let cause =
                    format!("no message of partition {partition} has come in for {STUCK_AFTER:?}");
                outcome = Err(Failure::unavailable(cause));
            }
        }
        outcome
    }

    pub fn note_users(&self, field: &str, messages: usize, has_any: bool) {
        let count = &mut self.state.lock().without_user;
        *count = count.filter(|_| !has_any).map(|count| count + messages);
        if let Some(count) = count.take_if(|count| *count >= DOUBT_AFTER_MESSAGES) {
            tracing::warn!(
                "{}: none of its first {count} events has the field `{field}`",
                self.title
            );
        }
    }

    pub fn count_ingested(&self, messages: usize) {
        self.state.lock().ingested += messages as u64;
    }

    pub fn count_set_aside(&self, messages: usize) {
        self.state.lock().set_aside += messages as u64;
    }

    pub fn count_dropped(&self, offsets: u64) {
        self.state.lock().dropped += offsets;
    }

    pub fn measure(&self, node: &str, source: &SourceId, metrics: &mut Exposition) {
        let state = self.state.lock();
        let of = [("node", node), ("topic", source.topic.as_str()), ("source", &source.name)];
        let help = "1 while Kafka is out of reach or a partition is stuck.";
        metrics.gauge("roost_source_failing", help, &of, u8::from(state.is_failing));
        let counts = [
            ("roost_source_ingested_total", "Messages taken from Kafka.", state.ingested),
            ("roost_source_set_aside_total", "Messages that could not be used.", state.set_aside),
            ("roost_source_dropped_total", "Offsets that Kafka dropped unread.", state.dropped),
        ];
        counts.into_iter().for_each(|(name, help, count)| metrics.counter(name, help, &of, count));
        for (partition, own) in &state.partitions {
            let (Some(lag), partition) = (own.lag(), partition.to_string()) else { continue };
            let of = [&of[..], &[("partition", &partition)]].concat();
            metrics.gauge(
                "roost_source_lag_messages",
                "Offsets that are yet to be read.",
                &of,
                lag,
            );
        }
    }
}
