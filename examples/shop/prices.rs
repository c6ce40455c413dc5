//! Prices bids: more for someone who has looked at the shop's items, and less for each ad they have seen.

use std::io;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::store::Pool;

const VISITOR_BOOST: f64 = 1.5;
const FATIGUE: f64 = 0.8;

/// The bid request itself is in `request`, which these prices do not need.
#[derive(Deserialize)]
pub struct Question {
    features: Value,
    candidates: Vec<Candidate>,
}

#[derive(Deserialize)]
struct Candidate {
    imp: String,
    campaign: String,
    deal: Option<String>,
    price: f64,
    max_price: f64,
}

/// A request has no user if it is anonymous, or if its user has opted out.
pub async fn answer(
    question: Question,
    user: Option<&str>,
    socket: &str,
    pool: &Pool,
) -> io::Result<Value> {
    let recent = match user {
        Some(user) => pool.with(socket, user, async |store| store.get("recent").await).await?,
        None => None,
    };
    let boost = if recent.is_some() { VISITOR_BOOST } else { 1.0 };
    let bids = question.candidates.into_iter().map(|it| {
        let seen = question.features["impressions_24h"][&it.campaign].as_f64().unwrap_or(0.0);
        let price = (it.price * boost * FATIGUE.powf(seen)).min(it.max_price);
        json!({"imp": it.imp, "campaign": it.campaign, "deal": it.deal, "price": price})
    });
    Ok(json!({"bids": Value::from_iter(bids)}))
}
