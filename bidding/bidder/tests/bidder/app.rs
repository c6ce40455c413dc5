//! The two halves of an auction that the app prices.

use roost_bidder::Shortlist;

use super::caps::Holds;
use super::*;

fn shortlist(bidder: &Bidder, input: BidInput) -> (Shortlist, Value) {
    let (shortlist, body) = bidder.shortlist(input, 20).unwrap().ok().unwrap();
    (shortlist, serde_json::from_slice(&body).unwrap())
}

fn finish(bidder: &Bidder, input: BidInput, shortlist: Shortlist, reply: &str) -> String {
    let prices = match shortlist.price(reply.as_bytes()) {
        Ok(prices) if prices.is_empty() => return "declined".into(),
        Ok(prices) => prices,
        Err(cause) => return cause.into(),
    };
    match bidder.bid_at(input, &prices).unwrap() {
        Err(reason) => reason.name().into(),
        Ok(json) => {
            let response = serde_json::from_slice(&json).unwrap();
            Vec::from_iter(
                bids_in(&response)
                    .map(|it| format!("{} {}", it["cid"].as_str().unwrap(), it["price"])),
            )
            .join(", ")
        }
    }
}

fn bids(prices: &[(&str, Value)]) -> String {
    let bids = prices
        .iter()
        .map(|(campaign, price)| json!({"imp": "1", "campaign": campaign, "price": price}));
    json!({"bids": Value::from_iter(bids)}).to_string()
}

fn buyers() -> Bidder {
    let campaigns = [
        ("a", 2.0, ""),
        ("b", 0.5, "max_price = 4"),
        ("low", 0.5, ""),
        ("off", 3.0, "when = '$.features.pointer'"),
    ];
    bidder(&campaigns.map(|(id, price, extra)| campaign(id, price, extra)).concat())
}

#[test]
fn the_app_sees_the_request_the_features_and_each_campaign_that_could_bid() {
    let request = request(with_imp(json!({"bidfloor": 1})));
    let (_, body) =
        with_input(&request, Some("ann"), &json!({"tier": 2}), |it| shortlist(&buyers(), it));
    let candidate = |id, price: f64, most: f64| {
        json!({
            "imp": "1", "campaign": id, "price": price, "max_price": most, "floor": 1.0, "currency": "USD", "creative": "c",
        })
    };
    let candidates = [candidate("a", 2.0, 2.0), candidate("b", 0.5, 4.0)];
    assert_eq!(
        body,
        json!({"request": request, "features": {"tier": 2}, "candidates": candidates})
    );
}

#[test]
fn the_dearest_price_wins_within_its_campaigns_most_and_a_wrong_answer_makes_no_bid() {
    let (bidder, json) = (buyers(), request(with_imp(json!({"bidfloor": 1}))).to_string());
    let cases = [
        (bids(&[("a", json!(1.25))]), "a 1.25"),
        (bids(&[("a", json!(1.25)), ("b", json!("3"))]), "b 3.0"),
        (bids(&[("a", json!(1e300))]), "a 2.0"),
        (bids(&[("a", json!(0.99))]), "floor"),
        (bids(&[("a", json!(0))]), "declined"),
        (bids(&[]), "declined"),
        (bids(&[("a", json!(-1))]), "`price` is not a number of at least 0"),
        (bids(&[("a", json!("NaN"))]), "`price` is not a number of at least 0"),
        (bids(&[("a", json!(1)), ("off", json!(1))]), "not those of a candidate"),
        (bids(&[("a", json!(1))]).replace(r#""1""#, r#""2""#), "not those of a candidate"),
        (
            bids(&[("a", json!(1)), ("a", json!(1)), ("a", json!(1))]),
            "more bids than there are candidates",
        ),
        ("{}".into(), "an array `bids` of objects"),
        ("<html>".into(), "an array `bids` of objects"),
    ];
    for (reply, expected) in cases {
        let (shortlist, _) = shortlist(&bidder, input(json.as_bytes()));
        let outcome = finish(&bidder, input(json.as_bytes()), shortlist, &reply);
        assert!(outcome.ends_with(expected), "{reply}: {outcome}");
    }
}

#[test]
fn the_candidates_are_the_dearest_and_are_bounded() {
    let bidder =
        bidder(&String::from_iter((1..=50).map(|it| campaign(&it.to_string(), it.into(), ""))));
    for (imps, each) in [(1, 20), (10, 20), (100, 2)] {
        let json = request(with_imps(0..imps)).to_string();
        let (_, body) = shortlist(&bidder, input(json.as_bytes()));
        let prices =
            body["candidates"].as_array().unwrap().iter().map(|it| it["price"].as_f64().unwrap());
        assert!(
            prices.eq((0..imps).flat_map(|_| (0..each).map(|it| f64::from(50 - it)))),
            "{imps}"
        );
    }
}

#[test]
fn on_context_only_the_app_sees_what_formulas_do() {
    let device = json!({"ip": "192.0.2.1", "os": "iOS", "geo": {"lat": 1.5, "country": "FRA"}});
    let json = request(json!({"user": {"id": "ann"}, "device": device})).to_string();
    let opted_out = BidInput {
        audience: Audience::ContextOnly(UserHash(1)),
        feature: &|_| Some(true.into()),
        ..input(json.as_bytes())
    };
    let (_, body) = shortlist(&buyers(), opted_out);
    let expected = request(json!({"device": {"os": "iOS", "geo": {"country": "FRA"}}}));
    assert_eq!((&body["request"], &body["features"]), (&expected, &json!({})));
}

#[test]
fn a_cap_holds_across_two_requests_that_are_with_the_app_at_once() {
    let bidder = bidder(&campaign("a", 2.0, "frequency_cap = { feature = 'seen', max = 1 }"));
    with_input(&request(json!({})), Some("ann"), &json!({}), |input| {
        let input = BidInput { holds: &Holds::default(), ..input };
        let both = [(); 2].map(|()| shortlist(&bidder, input).0);
        assert_eq!(
            both.map(|it| finish(&bidder, input, it, &bids(&[("a", json!(1))]))),
            ["a 1.0", "cap"]
        );
    });
}

#[test]
fn a_priced_bid_is_logged_with_the_features_and_the_time_that_the_app_saw() {
    let bidder = buyers();
    let (_, events) = with_input(&request(json!({})), Some("ann"), &json!({"tier": 1}), |input| {
        log::logged(input, |input| {
            let later = BidInput { feature: &|_| Some(2_i64.into()), now: at(NOW + 9), ..input };
            finish(&bidder, later, shortlist(&bidder, input).0, &bids(&[("a", json!(1.5))]))
        })
    });
    assert_eq!(json!([events[0]["features"], events[0]["bid_price"]]), json!([{"tier": 1}, 1.5]));
    assert_eq!(events[0]["ts"], NOW);
}

#[test]
fn the_app_may_take_a_guaranteed_deal_or_leave_it_for_the_open_auction() {
    let both = campaign("a", 2.0, "deals = 'd'\nmax_price = 5") + &campaign("open", 9.0, "");
    let deals = json!({"pmp": {"deals": [{"id": "d", "guar": 1, "bidfloor": 4}]}});
    let (bidder, json) = (bidder(&both), request(with_imp(deals)).to_string());
    for (price, expected) in [(4.5, "a 4.5"), (0.01, "open 8.0"), (0.0, "open 8.0")] {
        let (shortlist, _) = shortlist(&bidder, input(json.as_bytes()));
        let reply = bids(&[("a", json!(price)), ("open", json!(8))]);
        assert_eq!(finish(&bidder, input(json.as_bytes()), shortlist, &reply), expected);
    }
}
