//! The events of the topic `auctions`.

use std::cell::RefCell;

use roost_model::Event;

use super::models::{CALL, priced_by, with_model};
use super::*;

/// Returns the response, and the events that were logged.
pub fn logged<T>(input: BidInput, run: impl FnOnce(BidInput) -> T) -> (T, Vec<Value>) {
    let events = RefCell::new(Vec::new());
    let log = |event: Event| {
        assert_eq!(Event::from_json(&event.json, None, NOW).as_ref(), Ok(&event));
        events.borrow_mut().push(event.json.parse().unwrap());
    };
    (run(BidInput { log: Some(&log), ..input }), events.take())
}

fn modelled() -> Bidder {
    let extra = r#"log = '{ip: $.request.device.ip, rate: key("rate")}'"#;
    with_model(&(priced_by("a", &format!("2 * {CALL}"), extra) + &priced_by("b", CALL, "")))
}

fn offer() -> Value {
    let fields = json!({"site": {"domain": "news.example"}, "device": {"ip": "192.0.2.1"}});
    request(merged(with_imp(json!({"bidfloor": 0.5, "ext": {"views": 3}})), fields))
}

#[test]
fn a_bid_is_logged_with_what_it_saw_and_then_its_win_or_its_loss() {
    let bidder = modelled();
    let (response, events) = with_input(&offer(), Some("ann"), &json!({"tier": "gold"}), |input| {
        logged(BidInput { key: &|_| Some(7_i64.into()), ..input }, |input| answer(&bidder, input))
    });
    let (bid, id) = (first_bid(&response), first_bid(&response)["id"].as_str().unwrap());
    let common = |kind: &str| {
        json!({
            "user": "ann", "ts": NOW, "id": format!("{id}.{kind}"), "bid": id, "campaign": "a", "type": kind,
            "auction": "r", "imp": "1", "site": "news.example", "creative": "c", "deal": null, "bid_price": 5.0, "advertiser": null,
        })
    };
    let seen = json!({
        "currency": "USD", "floor": 0.5, "features": {"tier": "gold"}, "keys": {"rate": 7},
        "models": {"m": {"inputs": {"views": 3, "site": "news.example"}, "prediction": 2.5}},
        "log": {"ip": "192.0.2.1", "rate": 7},
    });
    assert_eq!(events, [merged(common("bid"), seen)]);
    let event = |field, value| {
        notice_of(&bidder, bid, field, value).log_event.map(|it| it.json.parse::<Value>().unwrap())
    };
    for field in ["nurl", "burl"] {
        assert_eq!(event(field, "1.5"), Some(merged(common("win"), json!({"price": 1.5}))));
    }
    assert_eq!(event("lurl", "102"), Some(merged(common("loss"), json!({"reason": 102}))));
    assert_eq!(event("burl", "AUDIT"), None);
}

#[test]
fn a_log_formula_that_fails_says_why() {
    let bidder = bidder(&campaign("a", 2.0, "log = '{twice: $.request.site.domain * 2}'"));
    let (_, events) = logged(input(offer().to_string().as_bytes()), |it| answer(&bidder, it));
    assert_eq!(events[0]["log"], Value::Null);
    assert!(events[0]["log_error"].as_str().unwrap().contains("a string"), "{}", events[0]);
}

#[test]
fn an_opt_out_is_logged_on_context_only_and_a_test_not_at_all() {
    let (bidder, json) = (modelled(), offer().to_string());
    let opted_out = BidInput {
        audience: Audience::ContextOnly(UserHash(1)),
        feature: &|_| Some(true.into()),
        ..input(json.as_bytes())
    };
    let (_, events) = logged(opted_out, |input| answer(&bidder, input));
    assert_eq!(
        json!([events[0]["user"], events[0]["features"], events[0]["log"]["ip"]]),
        json!([null, {}, null])
    );

    let test = merged(offer(), json!({"test": 1})).to_string();
    let (response, events) = logged(input(test.as_bytes()), |input| answer(&bidder, input));
    assert_eq!((bids_in(&response).count(), events.len()), (1, 0));
    let unsampled = answer(&bidder, input(json.as_bytes()));
    assert_eq!(notice_of(&bidder, first_bid(&unsampled), "nurl", "1").log_event, None);
}
