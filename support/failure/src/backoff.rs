//! Exponential backoff.

use std::time::Duration;

/// Gives pauses that double from `first` up to `longest`.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    failures: u32,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, failures: 0 }
    }

    /// The pause that follows `earlier` others, for a caller that keeps its own count.
    pub fn pause_after(&self, earlier: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(earlier)).min(self.longest)
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.pause_after(self.failures);
        self.failures = self.failures.saturating_add(1);
        pause
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_start_again_after_a_reset() {
        let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(9));
        assert_eq!([(); 5].map(|()| backoff.next_pause().as_millis()), [2, 4, 8, 9, 9]);
        assert_eq!(backoff.pause_after(u32::MAX).as_millis(), 9);
        backoff.reset();
        assert_eq!(backoff.next_pause().as_millis(), 2);
    }
}
