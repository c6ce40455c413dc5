//! The input is read as a router reads a bid request, and then goes through a whole auction.
#![no_main]

#[path = "../../../bidding/bidder/tests/bidder/no_holds.rs"]
mod no_holds;

use std::sync::LazyLock;
use std::time::Duration;

use roost_bidder::{Audience, BidInput, Bidder, BidderOptions, Campaigns, Now};
use roost_model::{Secret, UserHash};
use roost_openrtb::{Envelope, IdentityOptions, NoticeKind};
use serde_json::Value;

const NOW_MS: u64 = 1_700_000_000_000;
const BASE_URL: &str = "https://bid.example";
/// This is the price of the dearest campaign.
const MAX_PRICE: f64 = 9.0;
const CAMPAIGNS: &str =
    concat!(include_str!("campaigns.toml"), include_str!("../../../examples/campaigns.toml"));

static BIDDER: LazyLock<Bidder> = LazyLock::new(|| {
    let bidder = Bidder::new(BidderOptions {
        node: "node".into(),
        secret: Secret([7; 32]),
        notice_lifetime: Duration::from_secs(60),
        flight_time: Duration::from_secs(10),
        allowance_life: Duration::from_secs(2),
    });
    let campaigns = Campaigns::parse("campaigns.toml", CAMPAIGNS).expect("they are valid");
    bidder.set_campaigns(campaigns.into(), &[]);
    bidder
});

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let identities =
        IdentityOptions { eids_source: Some("s"), gdpr_vendor: Some(42), secret: None };
    let envelope = Envelope::read(json, identities).ok();
    let audience = match &envelope {
        Some(Envelope { user: Some(user), opt_out, .. }) => {
            assert_eq!(*opt_out, None, "a user who has opted out is named");
            Audience::User(user)
        }
        Some(Envelope { opt_out: Some(_), .. }) => Audience::ContextOnly(UserHash(1)),
        _ => Audience::Anonymous(UserHash(1)),
    };
    let feature = &|_: &str| {
        assert!(matches!(audience, Audience::User(_)), "a profile is read without a user");
        None
    };
    let now = Now { wall_ms: NOW_MS, steady_ms: NOW_MS };
    let (holds, is_late) = (&no_holds::NoHolds, &|| false);
    let outline = envelope.as_ref().and_then(|it| it.outline.as_deref());
    let ask = BidInput {
        json,
        outline,
        audience,
        alias: None,
        feature,
        key: &|_| None,
        log: Some(&|event| assert!(serde_json::from_str::<Value>(&event.json).is_ok())),
        holds,
        base_url: BASE_URL,
        now,
        is_late,
    };
    let (answer, explanation) =
        (BIDDER.bid(ask), BIDDER.explain(BidInput { outline: None, ..ask }, None));
    assert_eq!(answer.as_ref().err(), explanation.as_ref().err());
    let (Ok(answer), Ok(explanation)) = (answer, explanation) else { return };
    let response: Value =
        answer.map_or(Value::Null, |it| serde_json::from_slice(&it).expect("a response is JSON"));
    let bids = Vec::from_iter(items(&response["seatbid"]).flat_map(|seat| items(&seat["bid"])));
    // The auction asks an index, and the explanation tries every campaign.
    assert_eq!(explanation["bids"], bids.len());
    let request: Value = serde_json::from_slice(json).unwrap_or_default();
    assert!(bids.is_empty() || !request["id"].is_string() || request["id"] == response["id"]);
    bids.iter().for_each(|bid| check_bid(bid, &request));
});

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn check_bid(bid: &Value, request: &Value) {
    let price = bid["price"].as_f64().expect("a bid has a price");
    assert!(price > 0.0 && price <= MAX_PRICE, "{price}");
    assert!(items(&request["badv"]).all(|blocked| *blocked != bid["adomain"][0]));
    let url = bid["burl"].as_str().expect("a bid can be billed");
    let (path, query) = url[BASE_URL.len()..].split_once('?').expect("the URL has a query");
    let (kind, query) = (NoticeKind::from_path(path), query.replace("${AUCTION_PRICE}", "0"));
    assert!(kind.is_some_and(|kind| BIDDER.notice(kind, &query, NOW_MS).is_ok()), "{url}");
}
