//! One budget's bids that await their notices. Each takes a byte.

use std::collections::BTreeMap;

/// Identifies the money that one bid in flight holds of an allowance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reservation {
    /// The second at which it expires, by the steady clock.
    pub expires_s: u64,
    /// Its index among those that expire in that second.
    pub index: usize,
}

/// The state of a reservation. It only moves forward, so notices may repeat and come in any order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Open,
    /// It has won, and the ledger may not know yet. A loss no longer releases it.
    Won,
    Released,
}

#[derive(Default)]
pub(super) struct Reservations(BTreeMap<u64, ExpiryBucket>);

#[derive(Default)]
struct ExpiryBucket {
    nanos: u64,
    stages: Vec<Stage>,
}

impl Reservations {
    pub fn add(&mut self, expires_s: u64, cost: u64) -> Reservation {
        let bucket = self.0.entry(expires_s).or_default();
        bucket.nanos += cost;
        bucket.stages.push(Stage::Open);
        Reservation { expires_s, index: bucket.stages.len() - 1 }
    }

    /// Moves the bid on to `to`, and says so, if it is not past `from`.
    pub fn advance(&mut self, reservation: Reservation, cost: u64, from: Stage, to: Stage) -> bool {
        let Some(ExpiryBucket { nanos, stages }) = self.0.get_mut(&reservation.expires_s) else {
            return false;
        };
        let Some(stage) = stages.get_mut(reservation.index).filter(|stage| **stage <= from) else {
            return false;
        };
        *stage = to;
        if to == Stage::Released {
            *nanos = nanos.saturating_sub(cost);
        }
        true
    }

    pub fn expire_before(&mut self, second: u64) {
        self.0 = self.0.split_off(&second);
    }

    pub fn nanos(&self) -> u64 {
        self.0.values().map(|bucket| bucket.nanos).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
