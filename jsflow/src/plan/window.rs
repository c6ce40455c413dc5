//! When an event is in a task's result.

/// How far ahead of the node's clock an event may be dated and still count at once.
const CLOCK_SKEW_MS: i64 = 60_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    pub range_ms: i64,
    /// `None` is `every event`.
    pub interval_ms: Option<i64>,
}

impl Window {
    /// When an event dated `time` that arrives at `now` starts to count.
    pub fn enters(self, time: i64, now: i64) -> i64 {
        match self.interval_ms {
            Some(interval) => multiple_after(time.max(now), interval),
            None if time <= now.saturating_add(CLOCK_SKEW_MS) => now,
            None => time,
        }
    }

    /// When an event dated `time` stops counting.
    pub fn leaves(self, time: i64) -> i64 {
        let end = time.saturating_add(self.range_ms);
        self.interval_ms.map_or(end, |interval| multiple_after(end, interval))
    }

    /// The latest date of a waiting event that enters no later than another `leaves`.
    pub fn latest_entering_by(self, leaves: i64) -> i64 {
        leaves - i64::from(self.interval_ms.is_some())
    }
}

fn multiple_after(time: i64, interval: i64) -> i64 {
    time.saturating_add(interval - time.rem_euclid(interval))
}
