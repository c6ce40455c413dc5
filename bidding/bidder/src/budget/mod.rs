//! A node's part of each budget. Bids spend it from memory, and the ledger renews it.
//!
//! The ledger holds, for this node, all that it may still bid and all its bids in flight. So booked
//! spend, won bids and the nodes' holds together stay within the budget, also after a node dies.
//! Times here are by the steady clock.

mod allowance;
mod funding;
mod reservations;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;
use roost_model::ledger::{Draw, Grant, Holder, Spender};

pub(crate) use self::allowance::Allowance;
use self::allowance::{BudgetId, Terms};
pub(crate) use self::funding::{BUDGETS, Funding, Reserved};
pub(crate) use self::reservations::{Reservation, Stage};
use crate::Now;
use crate::campaigns::{Budgets, Campaign};
use crate::money::{Currency, Micros};

/// Redis runs one script at a time, so a longer call would hold up gates and leases.
const DRAWS_PER_CALL: usize = 100;
/// Every allowance is reviewed this often, or more rarely where there are many.
const REVIEW_EVERY_MS: u64 = 500;
const REVIEWS_PER_SECOND: u64 = 200;
const HEARTBEATS_PER_LIFE: u64 = 4;

pub struct Allowances {
    holder: u64,
    /// How long allowances may be spent after a renewal was sent.
    life_ms: u64,
    valid_until_ms: AtomicU64,
    longest_flight_ms: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The allowances of active campaigns, and then retired ones that still hold money.
    allowances: Vec<Arc<Allowance>>,
    assigned: usize,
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
    allowances: Vec<Arc<Allowance>>,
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

/// When a campaign bids and at what price, or the widest and the lowest of an advertiser's.
struct Flight {
    schedule_ms: Range<u64>,
    is_paused: bool,
    price: Micros,
}

impl Flight {
    fn of(campaign: &Campaign, is_paused: bool) -> Self {
        Self { schedule_ms: campaign.schedule_ms.clone(), is_paused, price: campaign.price }
    }

    /// A paused campaign does not count, or its late end would slow the others' pace.
    fn widen(&mut self, other: Self) {
        if self.is_paused {
            *self = other;
        } else if !other.is_paused {
            let (own, theirs) = (&self.schedule_ms, other.schedule_ms);
            self.schedule_ms = own.start.min(theirs.start)..own.end.max(theirs.end);
            self.price = self.price.min(other.price);
        }
    }
}

impl Allowances {
    pub(crate) fn new(holder: u64, life_ms: u64, flight_ms: u64) -> Self {
        let (valid_until_ms, state) = Default::default();
        Self { holder, life_ms, valid_until_ms, longest_flight_ms: flight_ms.into(), state }
    }

    /// Returns the allowances of each campaign, which may be paused. All others give their money back.
    pub(crate) fn assign(&self, campaigns: &[Campaign], paused: &[bool]) -> Vec<Funding> {
        let State { allowances, assigned, .. } = &mut *self.state.lock();
        let mut old: HashMap<_, _> = allowances.drain(..).map(|it| (it.id.clone(), it)).collect();
        let mut open = |spender: &dyn Fn() -> Spender,
                        currency: Currency,
                        budgets: &Budgets,
                        flight: &Flight| {
            [(budgets.daily, false), (budgets.lifetime, true)].map(|(budget, is_lifetime)| {
                let (budget, id) =
                    (budget?, BudgetId { spender: spender(), currency, is_lifetime });
                let allowance = old.remove(&id).unwrap_or_else(|| Arc::new(Allowance::new(id)));
                let running_ms = if flight.is_paused { 0..0 } else { flight.schedule_ms.clone() };
                let Budgets { is_paced, ref zone, .. } = *budgets;
                allowance.set_terms(Terms {
                    budget,
                    is_paced,
                    zone,
                    running_ms,
                    price: flight.price,
                });
                allowances.push(allowance.clone());
                Some(allowance)
            })
        };

        let (campaigns, mut flights) = (campaigns.iter().zip(paused), HashMap::default());
        for (campaign, &is_paused) in campaigns.clone() {
            if let Some(advertiser) = &campaign.advertiser {
                let own = || Flight::of(campaign, is_paused);
                flights.entry(&advertiser.id).or_insert_with(|| (advertiser, own())).1.widen(own());
            }
        }
        let shared = HashMap::from_iter(flights.into_iter().map(|(id, (it, flight))| {
            (id, open(&|| Spender::Advertiser(id.clone()), it.currency, &it.budgets, &flight))
        }));
        let fundings = Vec::from_iter(campaigns.map(|(it, &is_paused)| {
            let flight = Flight::of(it, is_paused);
            let [daily, lifetime] =
                open(&|| Spender::Campaign(it.id.clone()), it.currency, &it.budgets, &flight);
            let shared = it.advertiser.as_ref().map(|it| shared[&it.id].clone());
            let [shared_daily, shared_lifetime] = shared.unwrap_or_default();
            Funding([daily, lifetime, shared_daily, shared_lifetime])
        }));
        *assigned = allowances.len();
        old.values().for_each(|allowance| allowance.retire());
        allowances.extend(old.into_values());
        fundings
    }

    /// Stops all spending, so that the next renewals give back what is left.
    pub fn close(&self) {
        self.state.lock().allowances.iter().for_each(|allowance| allowance.retire());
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
        let retired =
            state.allowances.extract_if(state.assigned.., |allowance| allowance.is_finished());
        retired.for_each(drop);
        let (count, flight_ms) = (state.allowances.len(), self.longest_flight_ms.load(Relaxed));
        // After twice its life the ledger may soon drop our holds, so none of them is trusted.
        if now_ms >= state.renewed_ms + 2 * self.life_ms {
            state.allowances.iter().for_each(|allowance| allowance.forget_grant());
        }
        let review_every_ms = REVIEW_EVERY_MS.max(count as u64 * 1000 / REVIEWS_PER_SECOND);
        let (mut draws, mut allowances) = (Vec::new(), Vec::new());
        for _ in 0..count {
            state.cursor = (state.cursor + 1) % count;
            let allowance = &state.allowances[state.cursor];
            if let Some(draw) = allowance.due(now, review_every_ms) {
                draws.push(draw);
                allowances.push(allowance.clone());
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
        Some(Renewal { draws, holder, beat, sent_ms: now_ms, holds_for_ms, allowances })
    }

    /// Applies the ledger's answer. After a failed renewal, skip it: the allowances ask again.
    pub fn take(&self, renewal: Renewal, grants: &[Grant]) {
        let sent_ms = renewal.sent_ms;
        for ((allowance, draw), grant) in renewal.allowances.iter().zip(&renewal.draws).zip(grants)
        {
            allowance.take_grant(draw, grant, sent_ms);
        }
        self.state.lock().renewed_ms = sent_ms;
        self.valid_until_ms.store(sent_ms + self.life_ms, Relaxed);
    }
}
