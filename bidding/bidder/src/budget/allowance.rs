//! One budget's money on one node, in nanos.

use std::ops::Range;

use parking_lot::Mutex;
use roost_model::ledger::{Account, DAY_MS, Day, Draw, Grant, Pace, Spender};

use super::reservations::{Reservation, Reservations, Stage};
use crate::Now;
use crate::money::{Currency, Micros};
use crate::zone::Zone;

const NANOS_PER_MICRO: u64 = 1000;
/// A node keeps this fraction of a budget ready for a burst, even while it does not bid.
const READY_SHARE: u64 = 200;
/// A busy node keeps as much as it bids in this time.
const TARGET_MS: u64 = 1000;
/// Even pacing may run this far ahead of the clock.
const LEAD_MS: u64 = 3_600_000;
/// A node whose draw got nothing retries this many times as often as it reviews an idle allowance.
const RETRIES_PER_REVIEW: u64 = 5;
/// How long a node stays ready for another bid that costs as much as its highest.
const HIGHEST_COST_LIFE_MS: u64 = 60_000;
/// Stands for the cost of a bid whose price has no limit, until one is made.
const USUAL_COST: u64 = 1_000_000;

/// Names one budget of a campaign or of an advertiser.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct BudgetId {
    pub spender: Spender,
    pub currency: Currency,
    pub is_lifetime: bool,
}

pub(super) struct Terms<'a> {
    pub budget: Micros,
    pub is_paced: bool,
    pub zone: &'a Zone,
    /// When it may be spent.
    pub running_ms: Range<u64>,
    /// The price of its cheapest campaign.
    pub price: Micros,
}

pub(crate) struct Allowance {
    pub id: BudgetId,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    budget: u64,
    is_paced: bool,
    zone: Zone,
    running_ms: Range<u64>,
    /// No campaign uses this allowance any more.
    is_retired: bool,
    price: u64,

    day: Day,
    /// The times at which `available` may be spent: those of the day, or all for a lifetime.
    valid_ms: Range<u64>,
    available: u64,
    reservations: Reservations,
    /// The most that the ledger may hold for us.
    held: u64,
    /// The ledger had room for all of that, so the money of a lost bid may be bid again.
    is_granted: bool,

    /// What bids have asked for since the last draw, whether or not they got it.
    demand: u64,
    /// The cheapest bid so far. The ledger grants no less at a time.
    one_bid: u64,
    /// The highest cost of a recent bid, and the time of that bid.
    highest_cost: (u64, u64),
    /// The amount that draws keep available.
    target: u64,
    /// When the last draw was sent. `None` makes the next one due at once.
    drawn_ms: Option<u64>,
    /// The last draw got nothing of what it asked for.
    was_short: bool,
}

impl State {
    fn covers(&self, cost: u64, now: Now) -> bool {
        self.valid_ms.contains(&now.wall_ms) && self.available >= cost
    }

    fn note_demand(&mut self, cost: u64, now_ms: u64) {
        self.demand = self.demand.saturating_add(cost);
        self.one_bid = self.one_bid.min(cost.max(1));
        if cost >= self.highest_cost_at(now_ms) {
            self.highest_cost = (cost, now_ms);
        }
    }

    fn highest_cost_at(&self, now_ms: u64) -> u64 {
        let (cost, at_ms) = self.highest_cost;
        if now_ms < at_ms + HIGHEST_COST_LIFE_MS { cost } else { 0 }
    }
}

impl Allowance {
    pub(super) fn new(id: BudgetId) -> Self {
        Self { id, state: Mutex::default() }
    }

    pub(super) fn set_terms(&self, Terms { budget, is_paced, zone, running_ms, price }: Terms<'_>) {
        let (state, budget) = (&mut *self.state.lock(), budget.0 * NANOS_PER_MICRO);
        if state.zone != *zone {
            (state.zone, state.valid_ms) = (zone.clone(), 0..0);
        }
        if budget < state.budget {
            (state.available, state.is_granted) = (0, false);
        }
        if (budget, is_paced, &running_ms) != (state.budget, state.is_paced, &state.running_ms) {
            state.drawn_ms = None;
        }
        (state.budget, state.is_paced, state.running_ms) = (budget, is_paced, running_ms);
        if std::mem::replace(&mut state.price, price.0) != price.0 {
            state.one_bid = if price == Micros::MAX { USUAL_COST } else { state.price };
        }
        state.is_retired = false;
    }

    pub(super) fn retire(&self) {
        let state = &mut *self.state.lock();
        (state.is_retired, state.running_ms, state.available, state.drawn_ms) =
            (true, 0..0, 0, None);
        state.is_granted = false;
    }

    pub(super) fn is_finished(&self) -> bool {
        let state = self.state.lock();
        state.is_retired && state.held == 0 && state.reservations.is_empty()
    }

    pub(super) fn forget_grant(&self) {
        let state = &mut *self.state.lock();
        (state.available, state.drawn_ms, state.is_granted) = (0, None, false);
    }

    /// Whether `cost` is available, beside what the same response has `taken`. With `records_demand`, a
    /// shortfall makes the node draw, unless no draw could end it.
    pub fn covers(&self, cost: u64, taken: u64, now: Now, records_demand: bool) -> bool {
        let (state, in_all) = (&mut *self.state.lock(), cost.saturating_add(taken));
        let covers = state.covers(in_all, now);
        if records_demand && !covers && in_all <= state.budget {
            state.note_demand(in_all, now.steady_ms);
        }
        covers
    }

    /// Sets `cost` aside until the second `expires_s`, if it is there.
    pub fn reserve(&self, cost: u64, now: Now, expires_s: u64) -> Option<Reservation> {
        let state = &mut *self.state.lock();
        state.note_demand(cost, now.steady_ms);
        state.covers(cost, now).then(|| {
            state.available -= cost;
            state.reservations.add(expires_s, cost)
        })
    }

    /// Keeps the money of a bid that has won reserved, until the ledger has booked it.
    pub fn keep(&self, reservation: Reservation, cost: u64, day: Day) {
        let state = &mut *self.state.lock();
        if self.is_for(state, day) {
            state.reservations.advance(reservation, cost, Stage::Open, Stage::Won);
        }
    }

    /// Makes the money of a bid that has lost available again at once.
    pub fn refund(&self, reservation: Reservation, cost: u64, day: Day) {
        let state = &mut *self.state.lock();
        if self.is_for(state, day)
            && state.reservations.advance(reservation, cost, Stage::Open, Stage::Released)
        {
            if state.is_granted { state.available += cost } else { state.drawn_ms = None }
        }
    }

    /// Ends a reservation that is not past `stage`. What was not spent comes back with a later draw.
    pub fn release(&self, reservation: Reservation, cost: u64, day: Day, stage: Stage) {
        let state = &mut *self.state.lock();
        if self.is_for(state, day) {
            state.reservations.advance(reservation, cost, stage, Stage::Released);
        }
    }

    /// Whether a bid of that day has its reservation here.
    fn is_for(&self, state: &State, day: Day) -> bool {
        self.id.is_lifetime || state.day == day
    }

    /// A daily allowance starts again with each date.
    fn follow_date(&self, state: &mut State, wall_ms: u64) {
        if self.id.is_lifetime {
            (state.day, state.valid_ms) = (state.zone.day_at(wall_ms), 0..u64::MAX);
        } else if !state.valid_ms.contains(&wall_ms) {
            let day = state.zone.day_at(wall_ms);
            (state.valid_ms, state.drawn_ms) = (state.zone.day_around(wall_ms), None);
            if std::mem::replace(&mut state.day, day) != day {
                (state.available, state.held, state.reservations) = (0, 0, Reservations::default());
            }
        }
    }

    pub(super) fn due(&self, now: Now, review_every_ms: u64) -> Option<Draw> {
        let (state, Now { wall_ms, steady_ms: now_ms }) = (&mut *self.state.lock(), now);
        self.follow_date(state, wall_ms);
        let (is_running, is_needed) = (state.running_ms.contains(&wall_ms), state.demand > 0);
        let since_ms = state.drawn_ms.map_or(now_ms, |at_ms| now_ms.saturating_sub(at_ms));
        let (one_bid, highest_cost) =
            (state.one_bid, state.highest_cost_at(now_ms).max(state.one_bid));
        let is_low = is_running && state.available < (state.target / 2).max(highest_cost);
        let may_ask =
            !state.was_short || is_needed && since_ms >= review_every_ms / RETRIES_PER_REVIEW;
        if since_ms < review_every_ms && !(is_low && may_ask) {
            return None;
        }

        let recent = state.demand.saturating_mul(TARGET_MS) / since_ms.max(TARGET_MS / 10);
        let ends_ms = state.running_ms.end.min(state.valid_ms.end);
        let is_paced = state.is_paced && ends_ms < u64::MAX;
        // Else idle nodes would hold more than the pace frees in hours.
        let days_left =
            if is_paced { (ends_ms.saturating_sub(wall_ms) / DAY_MS).max(1) } else { 1 };
        let target = recent
            .max(state.budget / READY_SHARE / days_left)
            .max(highest_cost)
            .min(state.budget)
            .next_multiple_of(one_bid);
        state.target = if is_running { target } else { 0 };
        // In whole bids: remainders that buy none would add up to money that no node can spend.
        state.available = state.available.min(state.target) / one_bid * one_bid;
        state.reservations.expire_before(now_ms / 1000);
        let keep = state.available + state.reservations.nanos();
        let more = state.target - state.available;
        if more == 0 && keep == 0 && state.held == 0 {
            (state.drawn_ms, state.demand) = (Some(now_ms), 0);
            return None;
        }
        (state.held, state.demand) = (state.held.max(keep.saturating_add(more)), 0);
        Some(Draw {
            account: Account {
                day: state.day,
                spender: self.id.spender.clone(),
                currency: self.id.currency.as_str().into(),
            },
            is_lifetime: self.id.is_lifetime,
            budget: state.budget,
            pace: is_paced.then_some(Pace { lead_ms: LEAD_MS, ends_ms }),
            keep,
            more,
            one_bid,
            is_needed,
        })
    }

    pub(super) fn take_grant(&self, draw: &Draw, grant: &Grant, sent_ms: u64) {
        let state = &mut *self.state.lock();
        state.held = draw.keep + grant.more;
        // It was drawn under terms that have changed since.
        if state.is_retired || state.budget != draw.budget {
            return;
        }
        state.is_granted = grant.excess == 0 || grant.is_recalled;
        let given_back = grant.excess.min(state.available);
        state.available = state.available - given_back + grant.more;
        state.was_short = grant.more < draw.more.min(draw.one_bid);
        state.drawn_ms = (given_back == 0).then_some(sent_ms);
    }
}
