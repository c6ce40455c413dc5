//! One campaign's bids that await their notices. Each takes a byte.

use std::collections::BTreeMap;

/// Names one bid among a purse's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flight {
    /// The second at which it is given up, by the steady clock.
    pub lands_s: u64,
    /// Its place among those that land then.
    pub place: usize,
}

/// A bid only ever moves on, so notices may repeat and come in any order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Open,
    /// It has won, and the ledger may not know yet. A loss no longer releases it.
    Won,
    Released,
}

#[derive(Default)]
pub(super) struct Flights(BTreeMap<u64, Landing>);

#[derive(Default)]
struct Landing {
    nanos: u64,
    stages: Vec<Stage>,
}

impl Flights {
    pub fn add(&mut self, lands_s: u64, cost: u64) -> Flight {
        let landing = self.0.entry(lands_s).or_default();
        landing.nanos += cost;
        landing.stages.push(Stage::Open);
        Flight { lands_s, place: landing.stages.len() - 1 }
    }

    /// Moves the bid on to `to`, and says so, if it is not past `from`.
    pub fn advance(&mut self, flight: Flight, cost: u64, from: Stage, to: Stage) -> bool {
        let Some(Landing { nanos, stages }) = self.0.get_mut(&flight.lands_s) else { return false };
        let Some(stage) = stages.get_mut(flight.place).filter(|stage| **stage <= from) else {
            return false;
        };
        *stage = to;
        if to == Stage::Released {
            *nanos = nanos.saturating_sub(cost);
        }
        true
    }

    pub fn give_up_before(&mut self, second: u64) {
        self.0 = self.0.split_off(&second);
    }

    pub fn nanos(&self) -> u64 {
        self.0.values().map(|landing| landing.nanos).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
