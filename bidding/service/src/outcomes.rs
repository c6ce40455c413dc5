//! How many wins and bills each campaign has had on this node, so that an alert can compare them.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use roost_metrics::Exposition;
use roost_model::ledger::{Booking, Charge, Unpriced};

/// Later campaigns are counted together, under an empty name. A process may have two nodes, and a
/// metric has at most 500 series.
const MAX_CAMPAIGNS: usize = 240;

pub(crate) struct Outcomes(Mutex<BTreeMap<String, Counts>>);

#[derive(Default)]
struct Counts {
    wins: u64,
    bills: u64,
}

impl Default for Outcomes {
    fn default() -> Self {
        Self(Mutex::new([(String::new(), Counts::default())].into()))
    }
}

impl Outcomes {
    /// Counts a booking that the ledger has called fresh.
    pub fn count(&self, booking: &Booking) {
        let (all, campaign) = (&mut *self.0.lock(), booking.account.spender.id());
        let has_room = all.len() <= MAX_CAMPAIGNS || all.contains_key(campaign);
        let counts = all.entry(if has_room { campaign.into() } else { String::new() }).or_default();
        match booking.charge {
            Charge::Won => counts.wins += 1,
            Charge::Unpriced(Unpriced::Audit) => {}
            _ => counts.bills += 1,
        }
    }

    pub fn measure(&self, node: &str, metrics: &mut Exposition) {
        for (campaign, Counts { wins, bills }) in &*self.0.lock() {
            let labels = [("node", node), ("campaign", campaign)];
            metrics.counter("roost_wins_total", "Wins that came before their bill.", &labels, wins);
            metrics.counter("roost_bills_total", "Bills, without their repeats.", &labels, bills);
        }
    }
}
