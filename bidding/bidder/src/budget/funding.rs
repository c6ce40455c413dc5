//! The allowances that one campaign's bids draw on.

use std::sync::Arc;

use roost_model::ledger::Day;

use super::allowance::Allowance;
use super::reservations::Reservation;
use crate::Now;

/// A bid may count against the daily and the lifetime budget of its campaign, and of its advertiser.
/// Notice URLs hold this order.
pub(crate) const BUDGETS: usize = 4;

#[derive(Clone, Default)]
pub(crate) struct Funding(pub [Option<Arc<Allowance>>; BUDGETS]);

/// What one bid has set aside of each budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reserved {
    pub expires_s: u64,
    /// The [`Reservation::index`] in each allowance.
    pub indexes: [Option<usize>; BUDGETS],
}

impl Funding {
    pub fn is_unlimited(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    /// Whether each allowance has `cost`, beside what the same response has `taken`. Each that is
    /// short learns of the demand.
    pub fn covers<'f>(
        &self,
        cost: u64,
        taken: impl Iterator<Item = (&'f Self, u64)> + Clone,
        now: Now,
        records_demand: bool,
    ) -> bool {
        let mut covers = true;
        for (at, allowance) in self.each() {
            let is_shared =
                |other: &Self| other.0[at].as_ref().is_some_and(|it| Arc::ptr_eq(it, allowance));
            let shared = taken.clone().filter(|(other, _)| is_shared(other));
            let taken = shared.fold(0, |sum, (_, cost)| cost.saturating_add(sum));
            covers &= allowance.covers(cost, taken, now, records_demand);
        }
        covers
    }

    /// Sets `cost` aside in every allowance, or in none. `days` are as for [`reservations`](Self::reservations).
    pub fn reserve(&self, cost: u64, now: Now, expires_s: u64, days: [Day; 2]) -> Option<Reserved> {
        let mut reserved = Reserved { expires_s, indexes: [None; BUDGETS] };
        for (at, allowance) in self.each() {
            let Some(reservation) = allowance.reserve(cost, now, expires_s) else {
                self.refund(reserved, cost, days);
                return None;
            };
            reserved.indexes[at] = Some(reservation.index);
        }
        Some(reserved)
    }

    pub fn refund(&self, reserved: Reserved, cost: u64, days: [Day; 2]) {
        for (allowance, reservation, day) in self.reservations(reserved, days) {
            allowance.refund(reservation, cost, day);
        }
    }

    /// `days` are the bid's dates for its campaign and for its advertiser.
    pub fn reservations(
        &self,
        Reserved { expires_s, indexes }: Reserved,
        days: [Day; 2],
    ) -> impl Iterator<Item = (&Allowance, Reservation, Day)> {
        self.each().filter_map(move |(at, allowance)| {
            Some((&**allowance, Reservation { expires_s, index: indexes[at]? }, days[at / 2]))
        })
    }

    fn each(&self) -> impl Iterator<Item = (usize, &Arc<Allowance>)> {
        self.0.iter().enumerate().filter_map(|(at, allowance)| Some((at, allowance.as_ref()?)))
    }
}
