use std::cell::RefCell;

use super::*;

/// Each case adds fields to the request, and names the winners.
fn check(toml: &str, cases: &[(Value, &str)]) {
    let bidder = bidder(toml);
    for (extra, expected) in cases {
        assert_eq!(winners(&bidder, &request(extra.clone()), &json!({})), *expected, "{extra}");
    }
}

fn with_imp(extra: Value) -> Value {
    json!({"imp": [imp(extra)]})
}

#[test]
fn a_bid_describes_its_campaign_and_creative() {
    let bidder = bidder(&campaign("a", 1.1, "categories = 'iab18-5'"));
    let mut response = respond(&bidder, &request(json!({"id": 7})), None, &json!({}));
    let bid = response["seatbid"][0]["bid"][0].as_object_mut().unwrap();
    assert!(["id", "nurl", "burl"].iter().all(|name| bid.remove(*name).unwrap().is_string()));
    let bid = json!({
        "impid": "1", "price": 1.1, "adm": "<p>", "adomain": ["eu.shop.example"],
        "cid": "a", "crid": "c", "cat": ["IAB18-5"], "w": 300, "h": 250, "mtype": 1,
    });
    assert_eq!(response, json!({"id": "7", "cur": "USD", "seatbid": [{"bid": [bid]}]}));
}

#[test]
fn the_dearest_campaign_of_a_fitting_size_wins() {
    let wide = campaign("wide", 3.0, "").replace("300", "728");
    let (square, strip) = (json!({"w": 300, "h": 250}), json!({"w": "728", "h": 250.0}));
    check(
        &[campaign("low", 1.0, ""), campaign("a", 2.0, ""), campaign("tie", 2.0, ""), wide]
            .concat(),
        &[
            (json!({}), "a"),
            (with_imp(json!({"banner": {"format": [square, null, 5, strip]}})), "wide"),
            (with_imp(json!({"banner": {"format": [strip, square]}})), "wide"),
            (with_imp(json!({"banner": {"w": 1, "h": 1, "format": square}})), "a"),
            (with_imp(json!({"banner": {"w": 250, "h": 300}})), ""),
            (with_imp(json!({"banner": {}})), ""),
            (with_imp(json!({"banner": null, "video": square})), ""),
            (json!({"imp": [imp(json!({"id": 2, "banner": strip})), imp(json!({}))]}), "wide a"),
        ],
    );
}

#[test]
fn a_bid_meets_the_floor_and_never_guesses_it() {
    let met = [json!(1.1), json!("1.10"), json!(0), json!(null)].map(|floor| (floor, "a"));
    let unmet = json!([1.1000001, "2.50", "free", "1,0", "", "NaN", -1, true, [0], {}]);
    let unmet = unmet.as_array().unwrap().iter().map(|floor| (floor.clone(), ""));
    let cases = met.into_iter().chain(unmet);
    let cases: Vec<_> =
        cases.map(|(it, winner)| (with_imp(json!({"bidfloor": it})), winner)).collect();
    check(&campaign("a", 1.1, ""), &cases);
}

#[test]
fn currencies_are_neither_converted_nor_compared() {
    let toml = [campaign("usd", 2.0, ""), campaign("jpy", 100.0, "currency = 'jpy'")].concat();
    let floor = |code: &str| imp(json!({"id": code, "bidfloor": 1, "bidfloorcur": code}));
    check(
        &toml,
        &[
            (json!({}), "usd"),
            (json!({"cur": []}), "usd"),
            (json!({"cur": ["USD", "JPY"]}), "usd"),
            (json!({"cur": ["EUR", "JPY", "USD"]}), "jpy"),
            (json!({"cur": "jpy"}), "jpy"),
            (json!({"cur": ["EUR"]}), ""),
            (json!({"cur": ["euro"]}), ""),
            (json!({"imp": [floor("JPY")]}), "jpy"),
            (json!({"imp": [floor("EUR")]}), ""),
            (json!({"imp": [floor("$")]}), ""),
            (json!({"cur": ["USD"], "imp": [floor("JPY")]}), ""),
            (json!({"cur": ["JPY"], "imp": [imp(json!({"bidfloor": 1}))]}), ""),
            (json!({"cur": ["USD", "JPY"], "imp": [floor("JPY")]}), "jpy"),
            (json!({"cur": ["USD", "JPY"], "imp": [floor("JPY"), floor("USD")]}), "usd"),
        ],
    );
    let response = respond(&bidder(&toml), &request(json!({"cur": "JPY"})), None, &json!({}));
    assert_eq!(response["cur"], "JPY");
}

#[test]
fn private_auctions_and_block_lists_are_honoured() {
    let private = |flag: Value| with_imp(json!({"pmp": {"private_auction": flag}}));
    check(
        &campaign("a", 1.0, "categories = ['IAB10-3']"),
        &[
            (private(json!(1)), ""),
            (private(json!("1")), ""),
            (private(json!(true)), ""),
            (private(json!("0")), "a"),
            (with_imp(json!({"pmp": "?"})), ""),
            (with_imp(json!({"pmp": {"deals": [{"id": "d"}]}})), "a"),
            (json!({"bcat": ["IAB10-3"]}), ""),
            (json!({"bcat": "IAB2, iab10"}), ""),
            (json!({"bcat": ["IAB1", "IAB10-30", null]}), "a"),
            (json!({"bcat": [483], "cattax": 2}), ""),
            (json!({"bcat": [], "cattax": 2}), "a"),
            (json!({"badv": "EU.Shop.Example"}), ""),
            (json!({"badv": ["a.example", "shop.example"]}), ""),
            (json!({"badv": ["https://www.shop.example/"]}), ""),
            (json!({"badv": ["hop.example", "us.shop.example", ""]}), "a"),
        ],
    );
}

#[test]
fn a_cap_counts_the_feature_and_the_bids_in_this_response() {
    let bidder = bidder(&campaign("a", 1.0, "frequency_cap = { feature = 'seen', max = 3 }"));
    let four = request(json!({"imp": (1..=4).map(|id| imp(json!({"id": id}))).collect::<Value>()}));
    let cases = [
        (json!(null), "a a a"),
        (json!({"other": 9}), "a a a"),
        (json!({"a": 2}), "a"),
        (json!({"a": 3.0}), ""),
        (json!(1), "a a"),
        (json!({"a": "many"}), ""),
    ];
    for (seen, expected) in cases {
        assert_eq!(winners(&bidder, &four, &json!({"seen": seen})), expected, "{seen}");
    }
    let anonymous = respond(&bidder, &four, None, &json!({"seen": {"a": 3}}));
    assert_eq!(anonymous["seatbid"][0]["bid"].as_array().unwrap().len(), 3);
}

#[test]
fn when_sees_the_request_the_impression_and_the_features() {
    let imps = [imp(json!({"tagid": "top"})), imp(json!({"id": "2"}))];
    let request = request(json!({"imp": imps, "site": {"domain": "news.example"}}));
    let cases = [
        (r#"$.request.site.domain == "news.example""#, "a a"),
        (r#"$.request.app.bundle == "x""#, "rest rest"),
        (r#"$.imp.tagid == "top""#, "a rest"),
        ("$.features.clicks > 1", "a a"),
        ("$.features.absent > 1", "rest rest"),
        // A computed name could be any field.
        ("$.features[$.imp.tagid] == 1", "rest rest"),
        ("$.features[$.features.pointer] == 5", "a a"),
        (r#"$.request[$.features.field].domain == "news.example""#, "a a"),
    ];
    let features = json!({"clicks": 2, "tier": 5, "pointer": "tier", "field": "site"});
    let known = ["tier", "pointer"].map(String::from).to_vec();
    for (when, expected) in cases {
        let toml = campaign("a", 2.0, &format!("when = '{when}'")) + &campaign("rest", 1.0, "");
        let campaigns = Campaigns::parse("c.toml", &toml).unwrap();
        let bidder = Bidder::new(campaigns, Secret([0; 32]), Duration::MAX, known.clone());
        assert_eq!(winners(&bidder, &request, &features), expected, "{when}");
    }
}

#[test]
fn a_feature_is_fetched_once_and_only_if_needed() {
    let both = "when = '$.features.n > 0'\nfrequency_cap = { feature = 'n', max = 1 }";
    let unneeded = campaign("d", 0.5, "when = '$.features.other > 0'");
    let toml =
        [campaign("a", 3.0, both), campaign("b", 2.0, both), campaign("c", 1.0, ""), unneeded];
    let json = request(json!({"imp": [imp(json!({})), imp(json!({"id": "2"}))]})).to_string();
    let asked = RefCell::new(Vec::new());
    let feature = |name: &str| {
        asked.borrow_mut().push(name.to_owned());
        None
    };
    let user = UserId::parse("ann");
    bidder(&toml.concat()).bid(json.as_bytes(), user.as_ref(), &feature, BASE, NOW).unwrap();
    assert_eq!(asked.into_inner(), ["n"]);
}

#[test]
fn only_the_first_hundred_impressions_get_bids() {
    let many =
        request(json!({"imp": (0..101).map(|id| imp(json!({"id": id}))).collect::<Value>()}));
    assert_eq!(
        winners(&bidder(&campaign("a", 1.0, "")), &many, &json!({})).split(' ').count(),
        100
    );
}

#[test]
fn the_examples_cap_at_three_and_retarget_after_a_click() {
    let (bidder, request) = (bidder(EXAMPLE_CAMPAIGNS), EXAMPLE_REQUEST.parse().unwrap());
    let winner = |seen: u32, clicks: Value| {
        winners(
            &bidder,
            &request,
            &json!({"impressions_24h": {"shoes": seen}, "clicks_10m": clicks}),
        )
    };
    assert_eq!(winner(2, json!(null)), "shoes");
    assert_eq!(winner(3, json!(null)), "");
    assert_eq!(winner(0, json!(1)), "come-back");
}
