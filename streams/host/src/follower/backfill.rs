//! Holds a new task's time back over the events from before it was submitted. None of its windows
//! had closed when they came, so none should count as late.

use std::collections::VecDeque;

/// Their windows stay open meanwhile, and take memory.
const MAX_HELD_EVENTS: usize = 100_000;

pub(super) struct Backfill {
    until_ms: i64,
    /// When the held events were received.
    held: VecDeque<i64>,
}

impl Backfill {
    pub fn until(submitted_ms: Option<u64>) -> Self {
        Self { until_ms: submitted_ms.map_or(0, |at| at as i64), held: VecDeque::new() }
    }

    /// The clock as the task sees it when an event arrives. An engine's time never goes back.
    pub fn clock_at(&mut self, received_ms: i64) -> i64 {
        if received_ms >= self.until_ms {
            self.held = VecDeque::new();
            return received_ms;
        }
        self.held.push_back(received_ms);
        (self.held.len() > MAX_HELD_EVENTS).then(|| self.held.pop_front()).flatten().unwrap_or(0)
    }
}
