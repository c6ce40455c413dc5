//! Judges a feature that has the count and the sum of a user's numbered events, run by run. No IO.
//!
//! A run ends with an event whose outcome is unknown, which may land at any time or never. So what
//! a task has counted of a run is always its first events, and one lost or doubled event shows.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::faults::check::{Check, Violation};

/// The count and the sum, by the run's number.
pub type Totals = BTreeMap<usize, (usize, u64)>;

#[derive(Clone, Copy)]
struct Entry {
    /// The sum of the run's numbers up to this event's.
    sum: u64,
    acknowledged_at: Option<Instant>,
}

#[derive(Default)]
pub struct Ledger {
    runs: BTreeMap<usize, Vec<Entry>>,
    /// The run that the next event belongs to.
    pub run: usize,
}

impl Ledger {
    /// Records an event that was not refused.
    pub fn add(&mut self, number: u64, acknowledged_at: Option<Instant>) {
        let run = self.runs.entry(self.run).or_default();
        run.push(Entry { sum: run.last().map_or(0, |last| last.sum) + number, acknowledged_at });
        self.run += usize::from(acknowledged_at.is_none());
    }

    /// Returns how many of the events that were acknowledged by `due` are not counted yet.
    pub fn missing(&self, totals: &Totals, due: Instant) -> Result<usize, Violation> {
        for (run, &(count, sum)) in totals {
            let sent = self.runs.get(run).map_or(&[][..], Vec::as_slice);
            let expected = count.checked_sub(1).and_then(|last| sent.get(last)).map(|it| it.sum);
            if expected != Some(sum) {
                let detail = format!(
                    "of the {} events of run {run}, it counts {count} whose numbers sum to {sum}, \
                     and the first {count} sum to {expected:?}",
                    sent.len()
                );
                return Err(Violation { check: Check::EventCountedOnce, detail });
            }
        }
        let uncounted = self
            .runs
            .iter()
            .flat_map(|(run, sent)| &sent[totals.get(run).map_or(0, |&(count, _)| count)..]);
        Ok(uncounted.filter(|entry| entry.acknowledged_at.is_some_and(|at| at <= due)).count())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_doubled_or_refused_event_is_caught_beside_one_in_doubt() {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        // The event 3 is refused, and 4 is in doubt.
        for (number, is_acknowledged) in [(1, true), (2, true), (4, false), (5, true)] {
            ledger.add(number, is_acknowledged.then_some(now));
        }
        let missing = |totals: &[_]| ledger.missing(&totals.iter().copied().collect(), now).ok();
        assert_eq!(missing(&[(0, (2, 3)), (1, (1, 5))]), Some(0));
        assert_eq!(missing(&[(0, (3, 7)), (1, (1, 5))]), Some(0));
        assert_eq!(missing(&[(0, (1, 1))]), Some(2));
        assert_eq!(missing(&[]), Some(3));
        let (lost, doubled, refused) = ((0, (2, 6)), (0, (3, 5)), (0, (3, 6)));
        for wrong in [lost, doubled, refused, (1, (2, 10)), (2, (1, 6))] {
            assert_eq!(missing(&[wrong]), None, "{wrong:?}");
        }
    }
}
