//! The bidder through its public API.
#![allow(clippy::unwrap_used)]

mod advertisers;
mod app;
mod auction;
mod bits;
mod budgets;
mod campaigns;
mod caps;
mod deals;
mod explanations;
mod formulas;
mod fuzz;
mod log;
mod media;
mod models;
mod no_holds;
mod notices;
mod privacy;
mod requests;

use std::time::Duration;

use roost_bidder::{Audience, BidInput, Bidder, BidderOptions, Campaigns, Notice, Now};
use roost_model::{Secret, UserHash, UserId};
use roost_openrtb::NoticeKind;
use serde_json::{Value, json};

const NOW: u64 = 1_700_000_000_000;
const LIFETIME_MS: u64 = 60_000;
const BASE: &str = "https://bid.example";
const EXAMPLE_CAMPAIGNS: &str = include_str!("../../../../examples/campaigns.toml");
const EXAMPLE_REQUEST: &str = include_str!("../../../../examples/bid-request.json");

/// A campaign with one 300x250 creative. `extra` is on line 5.
fn campaign(id: &str, price: f64, extra: &str) -> String {
    format!(
        "[[campaign]]\nid = '{id}'\nprice = {price}\nadomain = 'eu.shop.example'\n{extra}\n\
         [[campaign.creative]]\nid = 'c'\nkind = 'banner'\nw = 300\nh = 250\nmarkup = '<p>'\n"
    )
}

fn options() -> BidderOptions {
    BidderOptions {
        node: "node.1".into(),
        secret: Secret([7; 32]),
        notice_lifetime: Duration::from_millis(LIFETIME_MS),
        flight_time: Duration::from_secs(10),
        allowance_life: Duration::from_secs(2),
    }
}

fn bidder(toml: &str) -> Bidder {
    let bidder = Bidder::new(options());
    bidder.set_campaigns(Campaigns::parse("c.toml", toml).unwrap().into(), &[]);
    bidder.set_known_features(["tier", "pointer"].map(String::from).into());
    bidder
}

fn at(ms: u64) -> Now {
    Now { wall_ms: ms, steady_ms: ms }
}

/// The user is anonymous, and has no features.
fn input(json: &[u8]) -> BidInput<'_> {
    let (audience, holds) = (Audience::Anonymous(UserHash(77)), &no_holds::NoHolds);
    let (now, is_late) = (at(NOW), &|| false);
    BidInput {
        alias: None,
        json,
        outline: None,
        audience,
        feature: &|_| None,
        key: &|_| None,
        log: None,
        holds,
        base_url: BASE,
        now,
        is_late,
    }
}

fn merged(mut object: Value, extra: Value) -> Value {
    object.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    object
}

/// A 300x250 impression, with the fields of `extra` on top.
fn imp(extra: Value) -> Value {
    merged(json!({"id": "1", "banner": {"w": 300, "h": 250}}), extra)
}

fn request(extra: Value) -> Value {
    merged(json!({"id": "r", "imp": [imp(json!({}))]}), extra)
}

fn with_imp(extra: Value) -> Value {
    json!({"imp": [imp(extra)]})
}

fn with_imps(ids: impl Iterator<Item = u32>) -> Value {
    json!({"imp": Value::from_iter(ids.map(|id| imp(json!({"id": id}))))})
}

fn with_input<T>(
    request: &Value,
    user: Option<&str>,
    features: &Value,
    with: impl FnOnce(BidInput) -> T,
) -> T {
    let (json, user) = (request.to_string(), user.and_then(UserId::parse));
    let feature = &|name: &str| serde_json::from_value(features.get(name)?.clone()).ok();
    let anonymous = input(json.as_bytes());
    let audience = user.as_ref().map_or(anonymous.audience, Audience::User);
    with(BidInput { feature, audience, ..anonymous })
}

/// The response, or the reason for no bid as a string.
fn answer(bidder: &Bidder, input: BidInput) -> Value {
    let response = bidder.bid(input).unwrap();
    response
        .map_or_else(|reason| reason.name().into(), |json| serde_json::from_slice(&json).unwrap())
}

fn respond(bidder: &Bidder, request: &Value, user: Option<&str>, features: &Value) -> Value {
    with_input(request, user, features, |input| answer(bidder, input))
}

/// Answers an anonymous request that has the fields of `extra` on top.
fn respond_to(bidder: &Bidder, extra: Value) -> Value {
    respond(bidder, &request(extra), None, &json!({}))
}

fn first_bid(response: &Value) -> &Value {
    bids_in(response).next().unwrap()
}

fn bids_in(response: &Value) -> impl Iterator<Item = &Value> {
    let seats = response["seatbid"].as_array().into_iter().flatten();
    seats.flat_map(|seat| seat["bid"].as_array().unwrap())
}

/// The campaigns that bid, in the order of the impressions.
fn winners(bidder: &Bidder, request: &Value, features: &Value) -> String {
    let response = respond(bidder, request, Some("ann"), features);
    bids_in(&response).map(|bid| bid["cid"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// Each case adds fields to the request, and gives the bids as `CAMPAIGN PRICE`, with the currency
/// unless it is USD and the deal if there is one, or else the reason for no bid.
#[track_caller]
fn check_bids(toml: &str, cases: &[(Value, &str)]) {
    let bidder = bidder(toml);
    for (extra, expected) in cases {
        let response = respond_to(&bidder, extra.clone());
        let bids = bids_in(&response).map(|bid| {
            let currency = response["cur"].as_str().filter(|it| *it != "USD");
            let price = bid["price"].as_f64().unwrap().to_string();
            let parts = [bid["cid"].as_str(), Some(&*price), currency, bid["dealid"].as_str()];
            Vec::from_iter(parts.into_iter().flatten()).join(" ")
        });
        let bids = Vec::from_iter(bids).join(", ");
        assert_eq!(response.as_str().unwrap_or(&bids), *expected, "{extra}");
    }
}

/// The query of a bid's `burl`, with the macros filled in.
fn bill_query(bid: &Value, price: &str) -> String {
    let (_, query) = bid["burl"].as_str().unwrap().split_once("/openrtb2/bill?").unwrap();
    format!("{}{price}", query.strip_suffix("${AUCTION_PRICE}").unwrap())
}

/// The notice that one of a bid's URLs gives, with `value` in place of its macro.
fn notice_of(bidder: &Bidder, bid: &Value, field: &str, value: &str) -> Notice {
    let (path, query) = bid[field].as_str().unwrap()[BASE.len()..].split_once('?').unwrap();
    let query = format!("{}{value}", query.rsplit_once("${").unwrap().0);
    bidder.notice(NoticeKind::from_path(path).unwrap(), &query, NOW).unwrap()
}
