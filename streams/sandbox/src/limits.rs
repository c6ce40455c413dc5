//! The limits on JavaScript that settings choose.

use std::time::Duration;

/// What one batch of a udf, or one call of a worker's hook, may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The JavaScript heap, which also holds the batch's records.
    pub memory_bytes: usize,
    /// Wall-clock time. Starting a child and waiting for a free one do not count.
    pub time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_bytes: 64 << 20, time: Duration::from_secs(1) }
    }
}
