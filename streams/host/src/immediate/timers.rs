//! When the features of a slot's users next change without an event.
//!
//! Each state names its own time, so only the near ones are listed here, and a scan of the slot finds
//! the next. An evicted user has no timer, and is brought up to date as they are loaded.

use std::collections::BTreeSet;

use roost_model::{StateId, UserId};

/// These two stand for a time, and ask for a user's features to be stored in any case. Publishers
/// wait for the first.
pub(super) const AWAITED: i64 = 0;
pub(super) const OUTDATED: i64 = 1;

/// Timers are listed this far ahead.
const HORIZON_MS: i64 = 60_000;
/// A scan comes this long before the first timer that is not listed.
const SCAN_AHEAD_MS: i64 = 10_000;

#[derive(Default)]
pub(super) struct Timers {
    near: BTreeSet<(i64, UserId, StateId)>,
    /// The earliest of those that are not listed.
    later: Option<i64>,
}

impl Timers {
    pub fn set(&mut self, due: i64, state: StateId, user: &UserId, now_ms: u64) {
        match Self::is_near(due, now_ms) {
            true => drop(self.near.insert((due, user.clone(), state))),
            false => self.set_later(due),
        }
    }

    pub fn is_near(due: i64, now_ms: u64) -> bool {
        due <= now_ms as i64 + HORIZON_MS
    }

    pub fn set_later(&mut self, due: i64) {
        self.later = Some(self.later.map_or(due, |later| later.min(due)));
    }

    pub fn first(&self) -> Option<i64> {
        self.near.first().map(|(due, ..)| *due)
    }

    pub fn pop_due(&mut self, now_ms: u64) -> Option<(i64, UserId, StateId)> {
        self.first().filter(|due| *due <= now_ms as i64).and_then(|_| self.near.pop_first())
    }

    /// Says whether it is time for a scan, which must then set all later timers again.
    pub fn take_scan(&mut self, now_ms: u64) -> bool {
        self.later.take_if(|later| *later <= now_ms as i64 + SCAN_AHEAD_MS).is_some()
    }
}
