//! Campaigns, ranked and indexed for the auction.

mod campaign;
mod caps;
mod ceiling;
mod creative;
mod features;
mod file;
mod index;
mod limits;
mod reader;
mod values;

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use roost_model::ledger::{Day, Spender, day_of};

pub(crate) use self::campaign::{Advertiser, Budgets, Campaign, FrequencyCap};
use self::ceiling::{Ceiling, ceilings_of};
pub(crate) use self::creative::{Assets, BILL_MACRO, CLICK_MACRO, Creative, Image};
use self::file::File;
pub(crate) use self::index::{Index, Offer};
pub use self::reader::CampaignError;
use crate::models::ModelCall;
use crate::money::{Currency, Rates};

#[derive(Debug, Default)]
pub struct Campaigns {
    /// The campaigns by falling price, then in file order. The order means nothing between currencies
    /// that have no rates.
    pub(crate) ranked: Vec<Campaign>,
    /// They are in the same order.
    pub(crate) ceilings: Vec<Ceiling>,
    pub(crate) advertisers: Vec<Arc<Advertiser>>,
    pub(crate) index: Index,
    pub(crate) rates: Rates,
    ranks: HashMap<String, usize>,
    currencies: Vec<Currency>,
    warnings: Vec<String>,
    model_calls: Vec<ModelCall>,
    pub(crate) has_caps: bool,
}

impl Campaigns {
    /// Reads a campaign file. `origin` names it in messages.
    pub fn parse(origin: &str, toml: &str) -> Result<Self, CampaignError> {
        let File {
            campaigns: mut ranked, advertisers, rates, warnings, formulas, model_calls, ..
        } = File::read(origin, toml)?;
        ranked.sort_by_cached_key(|it| Reverse(rates.rank_of(it.price, it.currency)));
        let ranks = ranked.iter().enumerate().map(|(rank, it)| (it.id.clone(), rank)).collect();
        let mut currencies = Vec::new();
        for campaign in &ranked {
            currencies.extend(Some(campaign.currency).filter(|it| !currencies.contains(it)));
        }
        Ok(Self {
            index: Index::of(&ranked, &formulas),
            ceilings: ceilings_of(&ranked, &rates),
            has_caps: ranked.iter().any(Campaign::has_cap),
            advertisers: advertisers.into_values().collect(),
            model_calls,
            ranked,
            rates,
            ranks,
            currencies,
            warnings,
        })
    }

    pub fn len(&self) -> usize {
        self.ranked.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ranked.is_empty()
    }

    /// Whether the file itself pauses it. `None` if there is no such campaign.
    pub fn is_paused(&self, id: &str) -> Option<bool> {
        Some(self.ranked[self.rank_of(id)?].is_paused)
    }

    /// What the file asks for that will have no effect.
    pub fn warnings(&self, kept_features: &[String]) -> Vec<String> {
        self.warnings.iter().cloned().chain(self.warn_of_unkept(kept_features)).collect()
    }

    pub fn model_calls(&self) -> &[ModelCall] {
        &self.model_calls
    }

    /// Each campaign and advertiser whose date is not UTC's at this time, with its own.
    pub fn local_days(&self, now_ms: u64) -> Vec<(Spender, Day)> {
        let campaigns =
            self.ranked.iter().map(|it| (Spender::Campaign(it.id.clone()), &it.budgets));
        let advertisers =
            self.advertisers.iter().map(|it| (Spender::Advertiser(it.id.clone()), &it.budgets));
        let days =
            campaigns.chain(advertisers).map(|(spender, it)| (spender, it.zone.day_at(now_ms)));
        days.filter(|(_, day)| *day != day_of(now_ms)).collect()
    }

    pub(crate) fn named(&self, id: &str) -> Option<&Campaign> {
        Some(&self.ranked[self.rank_of(id)?])
    }

    pub(crate) fn rank_of(&self, id: &str) -> Option<usize> {
        self.ranks.get(id).copied()
    }

    pub(crate) fn can_bid_in(&self, currency: Currency) -> bool {
        self.currencies.iter().any(|own| self.rates.converts(*own, currency))
    }

    /// Returns each campaign with its rank, in the order of the file.
    pub(crate) fn in_file_order(&self) -> Vec<(usize, &Campaign)> {
        let mut all = Vec::from_iter(self.ranked.iter().enumerate());
        all.sort_unstable_by_key(|(_, campaign)| campaign.file_order);
        all
    }

    pub(crate) fn get(&self, offer: Offer) -> (&Campaign, &Creative) {
        let campaign = &self.ranked[offer.rank()];
        (campaign, &campaign.creatives[offer.creative()])
    }

    pub(crate) fn landing(&self, campaign: &str, creative: &str) -> Option<&str> {
        let creatives = &self.ranked[self.rank_of(campaign)?].creatives;
        creatives.iter().find(|it| it.id == creative)?.landing.as_deref()
    }
}
