//! Prices bids: more for someone who has looked at the shop's items, and less for each ad they have seen.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io;

use serde::{Deserialize, Serialize};

use crate::store::Pool;

const VISITOR_BOOST: f64 = 1.5;
const FATIGUE: f64 = 0.8;

/// The bid request itself is in `request`, which these prices do not need.
#[derive(Deserialize)]
pub struct Question<'a> {
    features: Features,
    #[serde(borrow)]
    candidates: Vec<Bid<'a>>,
}

#[derive(Deserialize)]
struct Features {
    #[serde(default)]
    impressions_24h: HashMap<String, f64>,
}

#[derive(Serialize)]
pub struct Answer<'a> {
    bids: Vec<Bid<'a>>,
}

/// A candidate, which goes back with its new price.
#[derive(Deserialize, Serialize)]
struct Bid<'a> {
    #[serde(borrow)]
    imp: Cow<'a, str>,
    #[serde(borrow)]
    campaign: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deal: Option<String>,
    price: f64,
    #[serde(skip_serializing)]
    max_price: f64,
}

/// A request has no user if it is anonymous, or if its user has opted out.
pub async fn answer<'a>(
    Question { features, candidates: mut bids }: Question<'a>,
    user: Option<&str>,
    socket: &str,
    pool: &Pool,
) -> io::Result<Answer<'a>> {
    let recent = match user {
        Some(user) => pool.with(socket, user, async |store| store.get("recent").await).await?,
        None => None,
    };
    let boost = if recent.is_some() { VISITOR_BOOST } else { 1.0 };
    for bid in &mut bids {
        let seen = features.impressions_24h.get(&*bid.campaign).copied().unwrap_or(0.0);
        bid.price = (bid.price * boost * FATIGUE.powf(seen)).min(bid.max_price);
    }
    Ok(Answer { bids })
}
