//! What one client may see of a counter that only it adds to. No IO.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counter {
    /// The last count seen, and the additions acknowledged since.
    pub count: u64,
    /// Additions with an unknown outcome that have not shown yet. Each may land at any time.
    pub unknown: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// Additions that were acknowledged or seen are gone.
    Short { at_least: u64 },
    /// Something counted twice, or counted though it was refused.
    Over { at_most: u64 },
}

impl Counter {
    /// Judges a count, then goes on from it so that one fault is reported once.
    pub fn observe(&mut self, seen: u64) -> Result<(), Mismatch> {
        let (at_least, at_most) = (self.count, self.count.saturating_add(self.unknown));
        self.unknown = self.unknown.saturating_sub(seen.saturating_sub(at_least));
        self.count = seen;
        if seen < at_least {
            Err(Mismatch::Short { at_least })
        } else if seen > at_most {
            Err(Mismatch::Over { at_most })
        } else {
            Ok(())
        }
    }

    pub fn acknowledge(&mut self) {
        self.count = self.count.saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_addition_may_land_late_but_only_once() {
        let mut counter = Counter { count: 5, unknown: 1 };
        assert_eq!(counter.observe(5), Ok(()));
        assert_eq!(counter.observe(6), Ok(()));
        assert_eq!(counter.observe(7), Err(Mismatch::Over { at_most: 6 }));
    }

    #[test]
    fn a_count_once_seen_may_not_go_back() {
        let mut counter = Counter { count: 5, unknown: 1 };
        assert_eq!(counter.observe(6), Ok(()));
        assert_eq!(counter.observe(5), Err(Mismatch::Short { at_least: 6 }));
        assert_eq!(counter.observe(5), Ok(()));
    }
}
