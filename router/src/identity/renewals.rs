//! Says when a visitor's cookie is set again, so that its lifetime counts from their last visit.
//!
//! A browser does not tell a cookie's age, and a reply that sets one is lost to shared caches. So a
//! router remembers whom it has served in this period. To forget someone costs one more renewal.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use roost_model::UserHash;

const CELLS: usize = 1 << 17;
const PERIODS_PER_LIFETIME: u32 = 100;
const LONGEST_PERIOD: Duration = Duration::from_secs(24 * 3600);

pub struct Renewals {
    /// Each holds the sum of a user's hash and the number of a period.
    cells: Box<[AtomicU64]>,
    started: Instant,
    /// The period is zero for a cookie that lasts until the browser closes.
    period: Duration,
}

impl Renewals {
    pub fn new(lifetime: Duration, now: Instant) -> Self {
        let period = (lifetime / PERIODS_PER_LIFETIME).min(LONGEST_PERIOD);
        Self { cells: (0..CELLS).map(|_| AtomicU64::new(0)).collect(), started: now, period }
    }

    /// Returns true once in each period for each user.
    pub fn claim(&self, user: UserHash, now: Instant) -> bool {
        let number = (now - self.started).as_nanos().checked_div(self.period.as_nanos());
        let Some(number) = number else { return false };
        let (cell, entry) =
            (&self.cells[user.0 as usize % CELLS], user.0.wrapping_add(number as u64));
        // Reading first leaves the cache line shared among the threads.
        cell.load(Ordering::Relaxed) != entry && cell.swap(entry, Ordering::Relaxed) != entry
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_is_renewed_once_a_period_and_a_session_cookie_never() {
        let (start, ann, bob) = (Instant::now(), UserHash::of(b"ann"), UserHash::of(b"bob"));
        let renewals = Renewals::new(LONGEST_PERIOD * 365, start);
        let due =
            |user, hours: u64| renewals.claim(user, start + Duration::from_secs(hours * 3600));
        assert_eq!([due(ann, 0), due(ann, 23), due(bob, 23)], [true, false, true]);
        assert_eq!([due(ann, 24), due(ann, 25), due(ann, 4000)], [true, false, true]);
        assert!(!Renewals::new(Duration::ZERO, start).claim(ann, start));
    }
}
