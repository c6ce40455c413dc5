//! Campaigns, ranked and indexed for the auction.

mod campaign;
mod creative;
mod file;

mod index;
mod lost_features;
mod reader;
mod values;

use std::cmp::Reverse;

use foldhash::HashMap;

pub(crate) use self::campaign::{Budget, Campaign};
pub(crate) use self::creative::{Assets, BILL_MACRO, CLICK_MACRO, Creative, Image};
use self::file::File;
pub(crate) use self::index::{Index, Offer};
pub use self::reader::CampaignError;
use crate::money::{Currency, Rates};

#[derive(Debug, Default)]
pub struct Campaigns {
    /// The campaigns by falling price, then in file order. The order means nothing between currencies
    /// that have no rates.
    pub(crate) ranked: Vec<Campaign>,
    pub(crate) index: Index,
    pub(crate) rates: Rates,
    ranks: HashMap<String, usize>,
    currencies: Vec<Currency>,
    warnings: Vec<String>,
    pub(crate) has_caps: bool,
}

impl Campaigns {
    /// Reads a campaign file. `origin` names it in messages.
    pub fn parse(origin: &str, toml: &str) -> Result<Self, CampaignError> {
        let File { campaigns: mut ranked, rates, warnings, formulas, .. } =
            File::read(origin, toml)?;
        ranked.sort_by_cached_key(|it| {
            Reverse(u128::from(it.price.0) * u128::from(rates.of(it.currency).unwrap_or(1)))
        });
        let ranks = ranked.iter().enumerate().map(|(rank, it)| (it.id.clone(), rank)).collect();
        let mut currencies = Vec::new();
        for campaign in &ranked {
            currencies.extend(Some(campaign.currency).filter(|it| !currencies.contains(it)));
        }
        Ok(Self {
            index: Index::of(&ranked, &formulas),
            has_caps: ranked.iter().any(|it| it.frequency_cap.is_some()),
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
        let unkept_caps = self.ranked.iter().filter_map(|campaign| {
            let feature = &campaign.frequency_cap.as_ref()?.feature;
            (!kept_features.contains(feature)).then(|| {
                let id = &campaign.id;
                format!("campaign {id:?} is capped by the feature {feature:?}, which no task keeps")
            })
        });
        self.warnings.iter().cloned().chain(unkept_caps).collect()
    }

    pub(crate) fn rank_of(&self, id: &str) -> Option<usize> {
        self.ranks.get(id).copied()
    }

    /// The feature that caps a campaign, if any does.
    pub fn cap_feature(&self, id: &str) -> Option<&str> {
        Some(&self.ranked[self.rank_of(id)?].frequency_cap.as_ref()?.feature)
    }

    /// Whether an impression of the campaign `other` counts against the cap of `own`. An unkeyed
    /// feature is one count for all that name it.
    pub(crate) fn shares_cap(&self, own: &str, is_unkeyed: bool, other: &str) -> bool {
        own == other || is_unkeyed && self.cap_feature(own) == self.cap_feature(other)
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
