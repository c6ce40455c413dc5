//! What an exchange run did, and what it found.

use serde::Serialize;

use super::{caps, failover, ledger, notices};
use crate::bid::market::generator::{Identity, Traits};
use crate::report::Verdict;

#[derive(Debug, Serialize)]
pub struct Report {
    pub(super) seed: u64,
    #[serde(flatten)]
    pub(super) load: crate::bid::report::Report,
    pub(super) auctions: Auctions,
    pub(super) notices: notices::Counts,
    pub(super) failovers: Vec<failover::Window>,
    pub(super) caps: caps::Report,
    pub(super) spend: ledger::Report,
    /// The folder with every process's log, which is kept after a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) logs: Option<String>,
}

impl Verdict for Report {
    fn passed(&self) -> bool {
        let Self { load, notices, caps, spend, .. } = self;
        let violations =
            [&spend.differences, &spend.budgets_passed, &caps.bids_past_a_cap, &caps.caps_passed];
        load.passed()
            && notices.given_up == 0
            && violations.iter().all(|violations| violations.count == 0)
            // Two empty ledgers would agree, and prove nothing.
            && spend.impressions > 0
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Auctions {
    /// These three count requests that got a bid.
    anonymous: u64,
    opted_out: u64,
    tests: u64,
    bids: usize,
    won: usize,
}

impl Auctions {
    pub fn count(&mut self, traits: Traits, bids: usize, wins: usize) {
        if bids > 0 {
            self.anonymous += u64::from(traits.identity == Identity::Anonymous);
            self.opted_out += u64::from(matches!(traits.identity, Identity::OptedOut(_)));
            self.tests += u64::from(traits.is_test);
        }
        self.bids += bids;
        self.won += wins;
    }
}
