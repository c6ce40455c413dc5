//! Checks the built-in counter.

use super::history::{Check, Guarantee, Judgement, Outcome, Violation};
use crate::counter::{Counter, Mismatch};

#[derive(Default)]
pub struct Count {
    counter: Counter,
    /// The sum that the last acknowledged addition gave.
    acknowledged: u64,
    /// The number of additions that were not refused, which the count can never pass.
    ceiling: u64,
}

impl Count {
    pub fn judge(&mut self, adds: bool, outcome: &Outcome, guarantee: Guarantee) -> Judgement {
        let added = u64::from(adds && *outcome != Outcome::Refused);
        self.ceiling += added;
        let Outcome::Ok { seen, .. } = outcome else {
            self.counter.unknown += added;
            return Ok(0);
        };
        let seen = seen.unwrap_or(0);
        let lost = self.acknowledged.saturating_add(added).saturating_sub(seen);
        self.acknowledged = if adds { seen } else { self.acknowledged.min(seen) };
        if adds {
            self.counter.acknowledge();
        }
        let (check, detail) = match self.counter.observe(seen) {
            Ok(()) => return Ok(0),
            Err(_) if guarantee.may_lose && seen <= self.ceiling => return Ok(lost),
            Err(Mismatch::Short { at_least }) => (
                if lost > 0 { guarantee.missing_write() } else { Check::MonotonicReads },
                format!("the count is {seen}, not {at_least} or more"),
            ),
            Err(Mismatch::Over { at_most }) => (
                Check::NoAppliedRefusal,
                format!("the count is {seen}, over {at_most}: a refusal or a repeat counted"),
            ),
        };
        Err(Violation { check, detail })
    }
}
