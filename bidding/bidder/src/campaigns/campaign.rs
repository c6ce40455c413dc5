//! One campaign, as its file describes it.

use std::ops::Range;
use std::sync::Arc;

use super::creative::Creative;
use crate::formula::Formula;
use crate::money::{Currency, Micros};

#[derive(Clone, Debug)]
pub(crate) struct Campaign {
    pub id: String,
    /// The campaign's index in its file.
    pub file_order: usize,
    /// The CPM, or its upper limit if the price is computed.
    pub price: Micros,
    pub computed_price: Option<Arc<Formula>>,
    pub currency: Currency,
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
    pub budget: Option<Budget>,
    pub when: Option<Arc<Formula>>,
    pub creatives: Vec<Creative>,
}

#[derive(Clone, Debug)]
pub(crate) struct FrequencyCap {
    pub feature: String,
    pub max: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub daily: Micros,
    pub is_paced: bool,
}
