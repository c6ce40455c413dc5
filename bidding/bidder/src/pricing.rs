//! What the app is asked when it prices bids, and what it answers.

use std::borrow::Cow;
use std::sync::Arc;

use roost_jsflow::{Text, Value};
use roost_openrtb::{Field, fields, parse_object};
use serde::{Deserialize, Serialize};

use crate::active::ActiveCampaigns;
use crate::campaigns::Offer;
use crate::log::Evidence;
use crate::money::{Currency, Micros};
use crate::request::BidRequest;

/// Names a lot by its place in the request, which is read again once the app has answered.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct LotId {
    pub impression: usize,
    pub deal: Option<usize>,
    pub currency: Currency,
}

/// A campaign that may bid on a lot. The amounts are in its own currency.
pub(crate) struct Candidate {
    pub lot: LotId,
    pub offer: Offer,
    /// What it would bid without the app.
    pub price: Micros,
    pub most: Micros,
    pub floor: Micros,
    /// A request that is logged has it.
    pub evidence: Option<Evidence>,
}

#[derive(Serialize)]
struct Listed<'a> {
    imp: &'a str,
    campaign: &'a str,
    price: f64,
    max_price: f64,
    floor: f64,
    currency: &'a str,
    creative: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    deal: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    guaranteed: bool,
}

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow)]
    bids: Vec<BidFields<'a>>,
}

fields! {
    struct BidFields { imp, campaign, deal, price }
}

/// The candidates of one request, which the app is to price.
pub struct Shortlist {
    /// Both halves of the auction see the same campaigns.
    pub(crate) active: Arc<ActiveCampaigns>,
    pub(crate) candidates: Vec<Candidate>,
    pub(crate) made_ms: u64,
    /// The ids of each candidate's campaign, impression and deal.
    ids: Vec<(Text, Text, Option<Text>)>,
}

/// The app's answer.
pub struct Prices {
    pub(crate) shortlist: Shortlist,
    /// In the order of the candidates.
    prices: Vec<Option<Micros>>,
    /// A price was above its campaign's most, and was lowered to that.
    pub is_lowered: bool,
}

impl Shortlist {
    /// Returns it with the body for the app. `json` is the request as the app may see it.
    pub(crate) fn new(
        active: Arc<ActiveCampaigns>,
        candidates: Vec<Candidate>,
        request: &BidRequest<'_>,
        json: &str,
        features: &Value,
        made_ms: u64,
    ) -> (Self, Vec<u8>) {
        let listed = Vec::from_iter(candidates.iter().map(|it| {
            let (campaign, creative) = active.campaigns.get(it.offer);
            let impression = &request.impressions[it.lot.impression];
            let deal = it.lot.deal.and_then(|at| impression.terms.as_ref()?.deals.get(at));
            Listed {
                imp: &impression.id,
                campaign: &campaign.id,
                price: it.price.units(),
                max_price: it.most.units(),
                floor: it.floor.units(),
                currency: campaign.currency.as_str(),
                creative: &creative.id,
                deal: deal.map(|deal| &*deal.id),
                guaranteed: deal.is_some_and(|deal| deal.is_guaranteed),
            }
        }));
        let mut body = Vec::with_capacity(json.len() + 256 + 160 * listed.len());
        for part in [r#"{"request":"#, json, r#","features":"#] {
            body.extend_from_slice(part.as_bytes());
        }
        serde_json::to_writer(&mut body, features).expect("plain data always encodes into a Vec");
        body.extend(br#","candidates":"#);
        serde_json::to_writer(&mut body, &listed).expect("plain data always encodes into a Vec");
        body.push(b'}');
        let ids = listed
            .iter()
            .map(|it| (it.campaign.into(), it.imp.into(), it.deal.map(Text::from)))
            .collect();
        (Self { active, candidates, made_ms, ids }, body)
    }

    /// Reads the body of the app's 200. The error says what is wrong with it, without any value.
    pub fn price(self, reply: &[u8]) -> Result<Prices, &'static str> {
        let reply = roost_text::decode(reply).map_err(|_| "its answer is not text")?;
        let Reply { bids } = parse_object(&reply, "the answer")
            .map_err(|_| "its answer is not a JSON object with an array `bids` of objects")?;
        if bids.len() > self.candidates.len() {
            return Err("it gives more bids than there are candidates");
        }
        let (mut prices, mut is_lowered) = (vec![None; self.candidates.len()], false);
        for bid in bids {
            let price =
                price_in(bid.price).ok_or("a bid's `price` is not a number of at least 0")?;
            let mut named =
                self.named_by([bid.imp, bid.campaign, bid.deal].map(Field::text)).peekable();
            named
                .peek()
                .ok_or("a bid's `imp`, `campaign` and `deal` are not those of a candidate")?;
            for at in named {
                is_lowered |= price > self.candidates[at].most;
                prices[at] = Some(price.min(self.candidates[at].most));
            }
        }
        Ok(Prices { shortlist: self, prices, is_lowered })
    }

    /// A bid without a deal is for each lot of its impression in which its campaign is a candidate.
    fn named_by(
        &self,
        [imp, campaign, deal]: [Option<Cow<'_, str>>; 3],
    ) -> impl Iterator<Item = usize> {
        (0..self.candidates.len()).filter(move |&at| {
            let (own_campaign, own_imp, own_deal) = &self.ids[at];
            campaign.as_deref() == Some(own_campaign)
                && imp.as_deref() == Some(own_imp)
                && (deal.is_none() || own_deal.as_deref() == deal.as_deref())
        })
    }
}

impl Prices {
    /// A price of 0 is no bid.
    pub(crate) fn priced(&self) -> Vec<(&Candidate, Micros)> {
        let all = self.shortlist.candidates.iter().zip(&self.prices);
        all.filter_map(|(candidate, price)| Some((candidate, price.filter(|it| it.0 > 0)?)))
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.prices.iter().flatten().all(|price| price.0 == 0)
    }
}

fn price_in(field: Field<'_>) -> Option<Micros> {
    let units = field.text()?.trim().parse().ok().filter(|it: &f64| it.is_finite())?;
    Micros::of_units(units.min(Micros::MAX.units()))
}
