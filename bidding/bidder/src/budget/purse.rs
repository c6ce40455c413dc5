//! One campaign's money on one node, in nanos.

use std::ops::Range;

use parking_lot::Mutex;
use roost_model::ledger::{Account, DAY_MS, Day, Draw, Grant, Pace, day_of};

use super::flights::{Flight, Flights, Stage};
use crate::Now;
use crate::campaigns::{Budget, Campaign};
use crate::money::{Currency, Micros};

const NANOS_PER_MICRO: u64 = 1000;
/// A node keeps this fraction of a budget ready for a burst, even while it does not bid.
const READY_SHARE: u64 = 200;
/// A busy node keeps as much as it bids in this time.
const STOCK_MS: u64 = 1000;
/// Even pacing may run this far ahead of the clock.
const LEAD_MS: u64 = 3_600_000;
/// A node that went short asks again this many times as often as it reviews an idle purse.
const RETRIES_PER_REVIEW: u64 = 5;
/// How long a node stays ready for another bid as dear as its dearest.
const REMEMBER_DEAREST_MS: u64 = 60_000;
/// Stands for the cost of a bid whose price has no limit, until one is made.
const USUAL_COST: u64 = 1_000_000;

pub(crate) struct Purse {
    pub campaign: String,
    pub currency: Currency,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    budget: u64,
    is_paced: bool,
    /// When the campaign may bid.
    running_ms: Range<u64>,
    /// No campaign has this purse any more.
    is_retired: bool,
    price: u64,

    day: Day,
    available: u64,
    flights: Flights,
    /// The most that the ledger may hold for us.
    held: u64,
    /// The ledger had room for all of that, so the money of a lost bid may be bid again.
    is_granted: bool,

    /// What bids have asked for since the last draw, whether or not they got it.
    demand: u64,
    /// The cheapest bid so far. The ledger grants no less at a time.
    one_bid: u64,
    /// The dearest bid of late, and when that was.
    dearest: (u64, u64),
    /// What to keep available.
    stock: u64,
    /// When the last draw was sent. `None` makes the next one due at once.
    drawn_ms: Option<u64>,
    /// The last draw got nothing of what it asked for.
    was_short: bool,
}

impl State {
    fn covers(&self, cost: u64, now: Now) -> bool {
        self.day == day_of(now.wall_ms) && self.available >= cost
    }

    fn note_demand(&mut self, cost: u64, now_ms: u64) {
        self.demand = self.demand.saturating_add(cost);
        self.one_bid = self.one_bid.min(cost.max(1));
        if cost >= self.dearest_at(now_ms) {
            self.dearest = (cost, now_ms);
        }
    }

    fn dearest_at(&self, now_ms: u64) -> u64 {
        let (cost, at_ms) = self.dearest;
        if now_ms < at_ms + REMEMBER_DEAREST_MS { cost } else { 0 }
    }
}

impl Purse {
    pub(super) fn new(campaign: &Campaign) -> Self {
        Self { campaign: campaign.id.clone(), currency: campaign.currency, state: Mutex::default() }
    }

    pub(super) fn set_terms(&self, campaign: &Campaign, budget: Budget, is_paused: bool) {
        let state = &mut *self.state.lock();
        let daily = budget.daily.0 * NANOS_PER_MICRO;
        let running_ms = if is_paused { 0..0 } else { campaign.flight_ms.clone() };
        if daily < state.budget {
            (state.available, state.is_granted) = (0, false);
        }
        if (daily, budget.is_paced, &running_ms)
            != (state.budget, state.is_paced, &state.running_ms)
        {
            state.drawn_ms = None;
        }
        (state.budget, state.is_paced, state.running_ms) = (daily, budget.is_paced, running_ms);
        if std::mem::replace(&mut state.price, campaign.price.0) != campaign.price.0 {
            state.one_bid = if campaign.price == Micros::MAX { USUAL_COST } else { state.price };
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
        state.is_retired && state.held == 0 && state.flights.is_empty()
    }

    pub(super) fn forget_allowance(&self) {
        let state = &mut *self.state.lock();
        (state.available, state.drawn_ms, state.is_granted) = (0, None, false);
    }

    /// Whether it has `cost`, beside what the same response has `taken`. With `asks`, a shortfall
    /// makes the node draw, unless no draw could end it.
    pub fn covers(&self, cost: u64, taken: u64, now: Now, asks: bool) -> bool {
        let (state, in_all) = (&mut *self.state.lock(), cost.saturating_add(taken));
        let covers = state.covers(in_all, now);
        if asks && !covers && in_all <= state.budget {
            state.note_demand(in_all, now.steady_ms);
        }
        covers
    }

    /// Sets `cost` aside until the second `lands_s`, if it is there.
    pub fn reserve(&self, cost: u64, now: Now, lands_s: u64) -> Option<Flight> {
        let state = &mut *self.state.lock();
        state.note_demand(cost, now.steady_ms);
        state.covers(cost, now).then(|| {
            state.available -= cost;
            state.flights.add(lands_s, cost)
        })
    }

    /// For a bid that has won. It keeps its money until the ledger has booked it.
    pub fn keep(&self, flight: Flight, cost: u64, day: Day) {
        let state = &mut *self.state.lock();
        if state.day == day {
            state.flights.advance(flight, cost, Stage::Open, Stage::Won);
        }
    }

    /// For a bid that has lost. Its money may be bid again at once.
    pub fn refund(&self, flight: Flight, cost: u64, day: Day) {
        let state = &mut *self.state.lock();
        if state.day == day && state.flights.advance(flight, cost, Stage::Open, Stage::Released) {
            match state.is_granted {
                true => state.available += cost,
                false => state.drawn_ms = None,
            }
        }
    }

    /// For a bid that is not past `stage`. What it did not cost comes back with a later draw.
    pub fn release(&self, flight: Flight, cost: u64, day: Day, stage: Stage) {
        let state = &mut *self.state.lock();
        if state.day == day {
            state.flights.advance(flight, cost, stage, Stage::Released);
        }
    }

    pub(super) fn due(&self, now: Now, review_every_ms: u64) -> Option<Draw> {
        let (state, Now { wall_ms, steady_ms: now_ms }) = (&mut *self.state.lock(), now);
        if state.day != day_of(wall_ms) {
            (state.day, state.available, state.held) = (day_of(wall_ms), 0, 0);
            (state.flights, state.drawn_ms) = (Flights::default(), None);
        }
        let (is_running, is_needed) = (state.running_ms.contains(&wall_ms), state.demand > 0);
        let since_ms = state.drawn_ms.map_or(now_ms, |at_ms| now_ms.saturating_sub(at_ms));
        let (one_bid, dearest) = (state.one_bid, state.dearest_at(now_ms).max(state.one_bid));
        let is_low = is_running && state.available < (state.stock / 2).max(dearest);
        let may_ask =
            !state.was_short || is_needed && since_ms >= review_every_ms / RETRIES_PER_REVIEW;
        if since_ms < review_every_ms && !(is_low && may_ask) {
            return None;
        }

        let recent = state.demand.saturating_mul(STOCK_MS) / since_ms.max(STOCK_MS / 10);
        let stock = recent
            .max(state.budget / READY_SHARE)
            .max(dearest)
            .min(state.budget)
            .next_multiple_of(one_bid);
        state.stock = if is_running { stock } else { 0 };
        // In whole bids: remainders that buy none would add up to money that no node can spend.
        state.available = state.available.min(state.stock) / one_bid * one_bid;
        state.flights.give_up_before(now_ms / 1000);
        let keep = state.available + state.flights.nanos();
        let more = state.stock - state.available;
        if more == 0 && keep == 0 && state.held == 0 {
            (state.drawn_ms, state.demand) = (Some(now_ms), 0);
            return None;
        }
        (state.held, state.demand) = (state.held.max(keep.saturating_add(more)), 0);
        let ends_ms = state.running_ms.end.min((u64::from(state.day) + 1) * DAY_MS);
        Some(Draw {
            account: Account {
                day: state.day,
                campaign: self.campaign.clone(),
                currency: self.currency.as_str().into(),
            },
            budget: state.budget,
            pace: state.is_paced.then_some(Pace { lead_ms: LEAD_MS, ends_ms }),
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
