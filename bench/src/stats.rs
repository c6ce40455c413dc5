//! Measurements that the commands share: latencies, CPU time and causes of failure.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;

pub const MIB: f64 = (1 << 20) as f64;

/// Returns `amount / per` to three decimals, if there was anything to divide by.
pub fn ratio(amount: f64, per: f64) -> Option<f64> {
    (per > 0.0).then(|| (amount / per * 1e3).round() / 1e3)
}

pub fn cpu_time(clock: ClockId) -> Duration {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default()
}

/// Percentiles of latency, in microseconds.
#[derive(Debug, Default, Serialize)]
pub struct Latency {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

/// A histogram of latencies, exact to three significant digits.
#[derive(Debug)]
pub struct Histogram(hdrhistogram::Histogram<u64>);

impl Default for Histogram {
    fn default() -> Self {
        const HOUR_NANOS: u64 = 3_600_000_000_000;
        let histogram = hdrhistogram::Histogram::new_with_max(HOUR_NANOS, 3);
        Self(histogram.expect("the bounds are constant and valid"))
    }
}

impl Histogram {
    pub fn record(&mut self, latency: Duration, times: u64) {
        if times > 0 {
            self.0
                .saturating_record_n(u64::try_from(latency.as_nanos()).unwrap_or(u64::MAX), times);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.add(&other.0).expect("all histograms have the same bounds");
    }

    pub fn micros_at(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1e3
    }

    pub fn summary(&self) -> Latency {
        let at = |quantile| (self.micros_at(quantile) * 10.0).round() / 10.0;
        Latency { p50: at(0.5), p90: at(0.9), p99: at(0.99), p999: at(0.999), max: at(1.0) }
    }
}

/// How often each cause of failure was seen.
#[derive(Debug, Default, Serialize)]
pub struct CauseCounts(BTreeMap<String, u64>);

impl CauseCounts {
    const MAX_DISTINCT: usize = 12;

    pub fn add(&mut self, cause: &str, times: u64) {
        let has_room = self.0.len() < Self::MAX_DISTINCT || self.0.contains_key(cause);
        *self.0.entry(if has_room { cause } else { "other" }.into()).or_default() += times;
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(cause, &times)| self.add(cause, times));
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

/// Returns the start of some bytes from a server, in a form that fits a message.
pub fn excerpt(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(160)]).trim().replace(char::is_control, " ")
}

pub fn seconds_between(start: Instant, end: Instant) -> f64 {
    ratio(end.saturating_duration_since(start).as_secs_f64(), 1.0).unwrap_or_default()
}

/// The wall time and CPU times of one measurement.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub operations: u64,
    pub wall: Duration,
    pub server: Duration,
    pub backend: Duration,
    pub client: Duration,
}

impl Cost {
    pub fn per_second_of(&self, time: Duration) -> f64 {
        self.operations as f64 / time.as_secs_f64()
    }

    pub fn micros_each(&self, time: Duration) -> f64 {
        1e6 / self.per_second_of(time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_wait_in_fifty_shows_at_p99_only() {
        let mut latencies = Histogram::default();
        latencies.record(Duration::from_micros(10), 49);
        latencies.record(Duration::from_micros(100), 1);
        latencies.record(Duration::from_secs(1), 0);
        let Latency { p90, p99, max, .. } = latencies.summary();
        assert_eq!((p90, p99, max), (10.0, 100.0, 100.0));
    }

    #[test]
    fn causes_stay_few_and_keep_their_total() {
        let mut causes = CauseCounts::default();
        (0..100).for_each(|number| causes.add(&number.to_string(), 2));
        assert_eq!((causes.0.len(), causes.total()), (CauseCounts::MAX_DISTINCT + 1, 200));
    }
}
