//! Campaigns, indexed for the auction.

mod file;
mod reader;

use std::cmp::Reverse;
use std::collections::HashMap;

use roost_jsflow::{Expression, Reads};

pub use self::reader::CampaignError;
use crate::money::{Currency, Micros};
use crate::request::Size;

/// In a creative's markup, becomes the signed click URL.
pub(crate) const CLICK_MACRO: &str = "${ROOST_CLICK_URL}";

#[derive(Clone, Debug, Default)]
pub struct Campaigns {
    /// Dearest first, and in file order at one price. The order means nothing across currencies.
    ranked: Vec<Campaign>,
    /// Each list is in order of rank.
    offers: HashMap<(Currency, Size), Vec<Offer>>,
    ranks: HashMap<String, usize>,
    currencies: Vec<Currency>,
    warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Campaign {
    pub id: String,
    /// Per thousand impressions.
    pub price: Micros,
    pub currency: Currency,
    pub adomain: String,
    pub categories: Vec<String>,
    pub frequency_cap: Option<FrequencyCap>,
    pub when: Option<Condition>,
    pub creatives: Vec<Creative>,
}

#[derive(Clone, Debug)]
pub(crate) struct FrequencyCap {
    pub feature: String,
    pub max: u32,
}

/// A `when`, and what it reads of each part of its record.
#[derive(Clone, Debug)]
pub(crate) struct Condition {
    pub expression: Expression,
    pub request: Reads,
    pub imp: Reads,
    pub features: Reads,
}

#[derive(Clone, Debug)]
pub(crate) struct Creative {
    pub id: String,
    pub size: Size,
    pub markup: String,
    pub landing: Option<String>,
}

/// A campaign's first creative of some size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offer {
    pub rank: usize,
    creative: usize,
}

impl Campaigns {
    /// Reads a campaign file. `origin` names it in messages.
    pub fn parse(origin: &str, toml: &str) -> Result<Self, CampaignError> {
        let (mut ranked, warnings) = file::read(origin, toml)?;
        ranked.sort_by_key(|campaign| Reverse(campaign.price));
        let mut all = Self { warnings, ..Self::default() };
        for (rank, campaign) in ranked.iter().enumerate() {
            all.ranks.insert(campaign.id.clone(), rank);
            if !all.currencies.contains(&campaign.currency) {
                all.currencies.push(campaign.currency);
            }
            for (creative, Creative { size, .. }) in campaign.creatives.iter().enumerate() {
                let offers = all.offers.entry((campaign.currency, *size)).or_default();
                if offers.last().is_none_or(|last| last.rank != rank) {
                    offers.push(Offer { rank, creative });
                }
            }
        }
        Ok(Self { ranked, ..all })
    }

    pub fn len(&self) -> usize {
        self.ranked.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ranked.is_empty()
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

    pub(crate) fn currencies(&self) -> &[Currency] {
        &self.currencies
    }

    pub(crate) fn offers(&self, currency: Currency, size: Size) -> &[Offer] {
        self.offers.get(&(currency, size)).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn get(&self, offer: Offer) -> (&Campaign, &Creative) {
        let campaign = &self.ranked[offer.rank];
        (campaign, &campaign.creatives[offer.creative])
    }

    pub(crate) fn landing(&self, campaign: &str, creative: &str) -> Option<&str> {
        let creatives = &self.ranked[*self.ranks.get(campaign)?].creatives;
        creatives.iter().find(|it| it.id == creative)?.landing.as_deref()
    }
}
