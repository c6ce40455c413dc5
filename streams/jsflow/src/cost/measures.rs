//! What engines measure as they run.

use roost_model::TopicName;

use crate::plan::{Task, Window};
use crate::value::Value;

/// One record in so many has its size taken.
const SAMPLE_EVERY: u64 = 64;
/// At this count a meter halves, so that the past fades.
const FADE_AT: u64 = 1 << 22;

/// One operator's records in and out, and their size.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Meter {
    pub taken: u64,
    pub given: u64,
    /// Whether `taken` and `given` are of one firing, and not totals.
    pub is_of_one_firing: bool,
    seen: u64,
    sampled: u64,
    sampled_bytes: u64,
}

impl Meter {
    #[inline]
    pub fn take(&mut self) {
        if self.taken >= FADE_AT {
            (self.taken, self.given) = (self.taken / 2, self.given / 2);
        }
        self.taken += 1;
    }

    #[inline]
    pub fn give(&mut self, record: &Value) {
        self.given += 1;
        self.sample(record);
    }

    #[inline]
    pub fn sample(&mut self, record: &Value) {
        if self.seen.is_multiple_of(SAMPLE_EVERY) {
            self.sampled += 1;
            self.sampled_bytes += record.footprint() as u64;
        }
        self.seen += 1;
    }

    /// Sets the counts of an operator that knows all that it holds. An empty one keeps its last.
    pub fn set(&mut self, taken: usize, given: usize) {
        if taken + given > 0 {
            (self.taken, self.given) = (taken as u64, given as u64);
            self.is_of_one_firing = true;
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.taken += other.taken;
        self.given += other.given;
        self.is_of_one_firing |= other.is_of_one_firing;
        self.sampled += other.sampled;
        self.sampled_bytes += other.sampled_bytes;
    }

    pub fn has_counted(&self) -> bool {
        self.taken + self.given > 0
    }

    pub fn ratio(&self) -> Option<f64> {
        (self.taken > 0).then(|| self.given as f64 / self.taken as f64)
    }

    /// Returns the mean heap size of the records given.
    pub fn record_bytes(&self) -> Option<f64> {
        (self.sampled > 0).then(|| self.sampled_bytes as f64 / self.sampled as f64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Traffic {
    pub events_per_second: f64,
    /// The mean size of an event's JSON.
    pub event_bytes: f64,
}

impl Traffic {
    /// The stretch over which a task's rates are averaged. It is short enough to follow a window
    /// as it fills, and long enough that a burst is not taken for the rule.
    pub fn horizon_ms(reach_ms: i64) -> i64 {
        (reach_ms / 4).clamp(5000, 3_600_000)
    }
}

/// A rate of events, as an exponentially weighted average.
pub(crate) struct TrafficMeter {
    horizon_ms: i64,
    events: f64,
    bytes: f64,
    faded_at: Option<i64>,
}

impl TrafficMeter {
    pub fn new(window: Option<&Window>) -> Self {
        let is_forever = window.and_then(Window::grouped).is_some();
        let reach_ms =
            window.and_then(Window::reach_ms).unwrap_or(if is_forever { i64::MAX } else { 0 });
        let horizon_ms = Traffic::horizon_ms(reach_ms);
        Self { horizon_ms, events: 0.0, bytes: 0.0, faded_at: None }
    }

    #[inline]
    pub fn note(&mut self, now: i64, events: u64, bytes: u64) {
        if self.faded_at.is_none_or(|at| now.saturating_sub(at) > self.horizon_ms / 64) {
            let left = self.left_at(now);
            (self.events, self.bytes, self.faded_at) =
                (self.events * left, self.bytes * left, Some(now));
        }
        let behind = self.faded_at.map_or(0, |at| at.saturating_sub(now));
        let weight = match behind > self.horizon_ms / 64 {
            true => (-behind as f64 / self.horizon_ms as f64).exp(),
            false => 1.0,
        };
        self.events += events as f64 * weight;
        self.bytes += bytes as f64 * weight;
    }

    fn left_at(&self, now: i64) -> f64 {
        self.faded_at
            .map_or(0.0, |at| (at.saturating_sub(now).min(0) as f64 / self.horizon_ms as f64).exp())
    }

    pub fn traffic(&self, now: i64) -> Option<Traffic> {
        let events_per_second = self.events * self.left_at(now) * 1000.0 / self.horizon_ms as f64;
        self.faded_at.map(|_| Traffic { events_per_second, event_bytes: self.bytes / self.events })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub events: u64,
    pub firings: u64,
    /// Rows sent, and features and keys changed.
    pub records: u64,
    pub late: u64,
    pub failed: u64,
}

/// What is known of one task. The default is nothing.
#[derive(Clone, Debug, Default)]
pub struct Measures {
    pub counts: Counts,
    /// Each site's meter.
    pub(crate) meters: Vec<Meter>,
    /// Each input's traffic.
    pub(crate) traffic: Vec<Option<Traffic>>,
}

impl Measures {
    /// Adds the measures of an engine that runs the same task over other partitions.
    pub fn absorb(&mut self, other: &Self) {
        let (own, more) = (&mut self.counts, other.counts);
        own.events += more.events;
        own.firings += more.firings;
        own.records += more.records;
        own.late += more.late;
        own.failed += more.failed;
        self.meters.resize(self.meters.len().max(other.meters.len()), Meter::default());
        self.meters.iter_mut().zip(&other.meters).for_each(|(own, more)| own.absorb(*more));
        self.traffic.resize(self.traffic.len().max(other.traffic.len()), None);
        for (own, more) in self.traffic.iter_mut().zip(&other.traffic) {
            match (own.as_mut(), more) {
                (Some(own), Some(more)) => own.events_per_second += more.events_per_second,
                _ => *own = own.or(*more),
            }
        }
    }

    /// Adds a figure from outside the engine. Of two for one topic, the higher counts.
    pub fn expect(&mut self, task: &Task, topic: &TopicName, traffic: Traffic) {
        self.traffic.resize(task.inputs.len(), None);
        for (input, own) in task.inputs.iter().zip(&mut self.traffic) {
            if input.topic() == Some(topic)
                && own.is_none_or(|it| it.events_per_second < traffic.events_per_second)
            {
                *own = Some(traffic);
            }
        }
    }

    /// Gives a `read` its size, before any engine has seen its records.
    pub fn expect_stored(&mut self, task: &Task, input: usize, records: &[Value]) {
        self.meters.resize(task.sites.len(), Meter::default());
        let meter = &mut self.meters[task.inputs[input].site];
        *meter = Meter::default();
        records.iter().take(SAMPLE_EVERY.pow(2) as usize).for_each(|record| meter.sample(record));
        meter.set(0, records.len());
    }
}
