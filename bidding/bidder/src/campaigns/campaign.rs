//! A campaign and its advertiser, as their file describes them.

use std::ops::Range;
use std::sync::Arc;

use roost_model::ledger::Spender;

use super::creative::Creative;
use crate::formula::Formula;
use crate::money::{Currency, Micros};
use crate::zone::Zone;

#[derive(Clone, Debug)]
pub(crate) struct Campaign {
    pub id: String,
    /// The campaign's index in its file.
    pub file_order: usize,
    /// The CPM, or its upper limit if the price is computed.
    pub price: Micros,
    pub computed_price: Option<Arc<Formula>>,
    /// The most that a formula or the app may bid.
    pub max_price: Option<Micros>,
    pub currency: Currency,
    pub advertiser: Option<Arc<Advertiser>>,
    pub adomain: String,
    /// The advertised app, in lower case and as it was written.
    pub bundle: Option<(String, String)>,
    pub categories: Vec<String>,
    pub seat: Option<String>,
    /// The campaign's deal ids. With any, it stays out of the open auction.
    pub deals: Vec<String>,
    pub schedule_ms: Range<u64>,
    pub is_paused: bool,
    pub frequency_cap: Option<FrequencyCap>,
    pub budgets: Budgets,
    pub when: Option<Arc<Formula>>,
    /// What the auction log also records of its bids.
    pub log: Option<Arc<Formula>>,
    pub creatives: Vec<Creative>,
}

impl Campaign {
    /// Its own, and its advertiser's.
    pub fn caps(&self) -> [Option<&FrequencyCap>; 2] {
        let shared = self.advertiser.as_ref().and_then(|it| it.frequency_cap.as_ref());
        [self.frequency_cap.as_ref(), shared]
    }

    pub fn has_cap(&self) -> bool {
        self.caps().iter().any(Option::is_some)
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        [&self.when, &self.computed_price, &self.log].into_iter().filter_map(Option::as_deref)
    }
}

/// The budgets and the cap that several campaigns share.
#[derive(Debug)]
pub(crate) struct Advertiser {
    pub id: String,
    pub currency: Currency,
    pub budgets: Budgets,
    pub frequency_cap: Option<FrequencyCap>,
}

#[derive(Clone, Debug)]
pub(crate) struct FrequencyCap {
    /// Whose impressions it counts.
    pub owner: Spender,
    pub feature: String,
    pub max: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Budgets {
    pub daily: Option<Micros>,
    pub lifetime: Option<Micros>,
    pub is_paced: bool,
    pub zone: Zone,
}
