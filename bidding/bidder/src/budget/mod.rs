//! A node's part of each daily budget. Bids spend it from memory, and the ledger renews it.
//!
//! The ledger holds, for this node, all that it may still bid and all its bids in flight. So booked
//! spend, won bids and the nodes' holds together stay within the budget, also after a node dies.
//! Times here are by the steady clock.

mod flights;
mod purse;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;
use roost_model::ledger::{Draw, Grant, Holder};

pub(crate) use self::flights::{Flight, Stage};
pub(crate) use self::purse::Purse;
use crate::Now;
use crate::campaigns::Campaign;
use crate::money::Currency;

/// Redis runs one script at a time, so a longer call would hold up gates and leases.
const DRAWS_PER_CALL: usize = 100;
/// Every purse is looked at again this often, or more rarely where there are many.
const REVIEW_EVERY_MS: u64 = 500;
const REVIEWS_PER_SECOND: u64 = 200;
const HEARTBEATS_PER_LIFE: u64 = 4;

pub struct Allowances {
    holder: u64,
    /// How long they may be spent after a renewal was sent.
    life_ms: u64,
    valid_until_ms: AtomicU64,
    longest_flight_ms: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Those of the campaigns in force, and then retired ones that still hold money.
    purses: Vec<Arc<Purse>>,
    serving: usize,
    /// Where the search for due draws goes on, so that none is starved.
    cursor: usize,
    beat: u64,
    renewed_ms: u64,
    /// The longest flight that the ledger has been told of.
    told_flight_ms: u64,
}

/// One call to the ledger.
pub struct Renewal {
    pub draws: Vec<Draw>,
    holder: u64,
    beat: u64,
    sent_ms: u64,
    holds_for_ms: u64,
    purses: Vec<Arc<Purse>>,
}

impl Renewal {
    /// Read the ledger's clock after [`Allowances::due`], so that the holds outlast the allowances.
    pub fn holder(&self, ledger_ms: u64) -> Holder {
        let holds_until_ms = ledger_ms + self.holds_for_ms;
        Holder { id: self.holder, beat: self.beat, now_ms: ledger_ms, holds_until_ms }
    }

    /// Whether more draws may be due than it has room for.
    pub fn is_full(&self) -> bool {
        self.draws.len() == DRAWS_PER_CALL
    }
}

impl Allowances {
    pub(crate) fn new(holder: u64, life_ms: u64, flight_ms: u64) -> Self {
        let (valid_until_ms, state) = Default::default();
        Self { holder, life_ms, valid_until_ms, longest_flight_ms: flight_ms.into(), state }
    }

    /// A purse for each campaign that has a budget. Any other purse gives its money back.
    pub(crate) fn serve<'c>(
        &self,
        campaigns: impl Iterator<Item = (&'c Campaign, bool)>,
    ) -> Vec<Option<Arc<Purse>>> {
        let mut state = self.state.lock();
        let mut old: HashMap<(String, Currency), _> =
            state.purses.drain(..).map(|it| ((it.campaign.clone(), it.currency), it)).collect();
        let purses = Vec::from_iter(campaigns.map(|(campaign, is_paused)| {
            let budget = campaign.budget?;
            let purse = old.remove(&(campaign.id.clone(), campaign.currency));
            let purse = purse.unwrap_or_else(|| Arc::new(Purse::new(campaign)));
            purse.set_terms(campaign, budget, is_paused);
            Some(purse)
        }));
        old.values().for_each(|purse| purse.retire());
        state.serving = purses.iter().flatten().count();
        state.purses.extend(purses.iter().flatten().cloned().chain(old.into_values()));
        purses
    }

    /// Stops all spending, so that the next renewals give back what is left.
    pub fn close(&self) {
        self.state.lock().purses.iter().for_each(|purse| purse.retire());
    }

    pub(crate) fn are_valid(&self, now_ms: u64) -> bool {
        now_ms < self.valid_until_ms.load(Relaxed)
    }

    pub(crate) fn note_flight(&self, flight_ms: u64) {
        if flight_ms > self.longest_flight_ms.load(Relaxed) {
            self.longest_flight_ms.fetch_max(flight_ms, Relaxed);
        }
    }

    /// What to ask of the ledger now, if anything. One renewal must end before the next begins.
    pub fn due(&self, now: Now) -> Option<Renewal> {
        let (state, now_ms) = (&mut *self.state.lock(), now.steady_ms);
        let retired = state.purses.extract_if(state.serving.., |purse| purse.is_finished());
        retired.for_each(drop);
        let (count, flight_ms) = (state.purses.len(), self.longest_flight_ms.load(Relaxed));
        // After twice its life the ledger may soon drop our holds, so none of them is trusted.
        if now_ms >= state.renewed_ms + 2 * self.life_ms {
            state.purses.iter().for_each(|purse| purse.forget_allowance());
        }
        let review_every_ms = REVIEW_EVERY_MS.max(count as u64 * 1000 / REVIEWS_PER_SECOND);
        let (mut draws, mut purses) = (Vec::new(), Vec::new());
        for _ in 0..count {
            state.cursor = (state.cursor + 1) % count;
            let purse = &state.purses[state.cursor];
            if let Some(draw) = purse.due(now, review_every_ms) {
                draws.push(draw);
                purses.push(purse.clone());
            }
            if draws.len() == DRAWS_PER_CALL {
                break;
            }
        }
        let is_heartbeat_due = now_ms >= state.renewed_ms + self.life_ms / HEARTBEATS_PER_LIFE
            || flight_ms > state.told_flight_ms;
        if count == 0 || draws.is_empty() && !is_heartbeat_due {
            return None;
        }
        (state.beat, state.told_flight_ms) = (state.beat + 1, flight_ms);
        let (holder, beat, holds_for_ms) = (self.holder, state.beat, 3 * self.life_ms + flight_ms);
        Some(Renewal { draws, holder, beat, sent_ms: now_ms, holds_for_ms, purses })
    }

    /// A renewal that failed needs no call: its purses ask again.
    pub fn take(&self, renewal: Renewal, grants: &[Grant]) {
        let sent_ms = renewal.sent_ms;
        for ((purse, draw), grant) in renewal.purses.iter().zip(&renewal.draws).zip(grants) {
            purse.take_grant(draw, grant, sent_ms);
        }
        self.state.lock().renewed_ms = sent_ms;
        self.valid_until_ms.store(sent_ms + self.life_ms, Relaxed);
    }
}
