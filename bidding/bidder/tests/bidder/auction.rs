use std::cell::{Cell, RefCell};

use super::*;

/// Each case adds fields to the request, and names the winners.
fn check(toml: &str, cases: &[(Value, &str)]) {
    let bidder = bidder(toml);
    for (extra, expected) in cases {
        assert_eq!(winners(&bidder, &request(extra.clone()), &json!({})), *expected, "{extra}");
    }
}

#[test]
fn a_bid_describes_its_campaign_and_creative() {
    let bidder = bidder(&campaign("a", 1.1, "categories = 'iab18-5'"));
    let mut response = respond_to(&bidder, json!({"id": 7}));
    let bid = response["seatbid"][0]["bid"][0].as_object_mut().unwrap();
    let varying = ["id", "nurl", "burl", "lurl"];
    assert!(varying.iter().all(|name| bid.remove(*name).unwrap().is_string()));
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
    let toml = [campaign("low", 1.0, ""), campaign("a", 2.0, ""), campaign("tie", 2.0, ""), wide];
    let cases = [
        (json!({}), "a"),
        (with_imp(json!({"banner": {"format": [square, null, 5, strip]}})), "wide"),
        (with_imp(json!({"banner": {"format": [strip, square]}})), "wide"),
        (with_imp(json!({"banner": {"w": 1, "h": 1, "format": square}})), "a"),
        (with_imp(json!({"banner": {"w": 250, "h": 300}})), ""),
        (with_imp(json!({"banner": {}})), ""),
        (with_imp(json!({"banner": null, "video": square})), ""),
        (json!({"imp": [imp(json!({"id": 2, "banner": strip})), imp(json!({}))]}), "wide a"),
    ];
    check(&toml.concat(), &cases);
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
fn without_rates_currencies_are_neither_converted_nor_compared() {
    let toml = [campaign("usd", 2.0, ""), campaign("jpy", 100.0, "currency = 'jpy'")].concat();
    let floor = |code: &str| imp(json!({"id": code, "bidfloor": 1, "bidfloorcur": code}));
    let cases = [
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
    ];
    check(&toml, &cases);
    let response = respond_to(&bidder(&toml), json!({"cur": "JPY"}));
    assert_eq!(response["cur"], "JPY");
}

#[test]
fn private_auctions_and_block_lists_are_honoured() {
    let private = |flag: Value| with_imp(json!({"pmp": {"private_auction": flag}}));
    let cases = [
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
    ];
    check(&campaign("a", 1.0, "categories = ['IAB10-3']"), &cases);
}

#[test]
fn a_cap_counts_the_feature_and_the_bids_in_this_response() {
    let bidder = bidder(&campaign("a", 1.0, "frequency_cap = { feature = 'seen', max = 3 }"));
    let four = request(with_imps(1..=4));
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
    for (when, expected) in cases {
        let toml = campaign("a", 2.0, &format!("when = '{when}'")) + &campaign("rest", 1.0, "");
        assert_eq!(winners(&bidder(&toml), &request, &features), expected, "{when}");
    }
}

#[test]
fn a_feature_is_fetched_once_and_only_if_needed() {
    let both = "when = '$.features.n > 0'\nfrequency_cap = { feature = 'n', max = 1 }";
    let unneeded = campaign("d", 0.5, "frequency_cap = { feature = 'other', max = 1 }");
    let toml =
        [campaign("a", 3.0, both), campaign("b", 2.0, both), campaign("c", 1.0, ""), unneeded];
    let json = request(json!({"imp": [imp(json!({})), imp(json!({"id": "2"}))]})).to_string();
    let asked = RefCell::new(Vec::new());
    let feature = |name: &str| {
        asked.borrow_mut().push(name.to_owned());
        None
    };
    let audience = Audience::User(&UserId::parse("ann").unwrap());
    let input = BidInput { audience, feature: &feature, ..input(json.as_bytes()) };
    answer(&bidder(&toml.concat()), input);
    assert_eq!(asked.into_inner(), ["n"]);
}

#[test]
fn only_the_first_hundred_impressions_get_bids() {
    let (bidder, many) = (bidder(&campaign("a", 1.0, "")), request(with_imps(0..101)));
    assert_eq!(winners(&bidder, &many, &json!({})).split(' ').count(), 100);
}

#[test]
fn the_examples_cap_at_three_and_retarget_after_a_click() {
    let (bidder, request) = (bidder(EXAMPLE_CAMPAIGNS), EXAMPLE_REQUEST.parse().unwrap());
    let winner = |seen: u32, clicks: Value| {
        let features = json!({"impressions_24h": {"shoes": seen}, "clicks_10m": clicks});
        winners(&bidder, &request, &features)
    };
    assert_eq!(winner(2, json!(null)), "shoes");
    assert_eq!(winner(3, json!(null)), "");
    assert_eq!(winner(0, json!(1)), "come-back");
}

#[test]
fn rates_convert_prices_down_and_floors_up() {
    let rates = "[rates]\nEUR = 1.25\njpy = 0.007\n";
    let toml = [rates.into(), campaign("usd", 2.0, ""), campaign("jpy", 280.0, "currency = 'JPY'")]
        .concat();
    let floor = |floor: f64, code: &str| with_imp(json!({"bidfloor": floor, "bidfloorcur": code}));
    let in_dollars = |floor| merged(floor, json!({"cur": ["USD"]}));
    let cases = [
        (json!({}), "usd 2"),
        (json!({"cur": ["GBP", "EUR", "USD"]}), "usd 1.6 EUR"),
        (json!({"cur": "JPY"}), "usd 285.714285 JPY"),
        (json!({"cur": "GBP"}), "currency"),
        (floor(1.6, "EUR"), "usd 1.6 EUR"),
        (in_dollars(floor(1.6, "EUR")), "usd 2"),
        (in_dollars(floor(1.600001, "EUR")), "floor"),
        (in_dollars(floor(285.714286, "JPY")), "floor"),
        (in_dollars(floor(0.01, "GBP")), "currency"),
        (in_dollars(floor(0.0, "GBP")), "usd 2"),
    ];
    check_bids(&toml, &cases);
    check_bids(&toml.replace("280", "300"), &[(json!({}), "jpy 2.1")]);
}

#[test]
fn allowed_categories_apps_seats_and_languages_are_honoured() {
    let extra = "categories = ['IAB7-3', 'IAB10']\nbundle = 'com.Shop.app'\nseat = 'agency'";
    let cases = [
        (json!({"bcat": ["IAB7"]}), "bcat"),
        (json!({"bcat": ["IAB1", "IAB7-30"]}), "a 1"),
        (json!({"acat": ["IAB7", "IAB10"]}), "a 1"),
        (json!({"acat": ["IAB7", "IAB1"]}), "acat"),
        (json!({"acat": [483], "cattax": 2}), "acat"),
        (json!({"badv": "SHOP.example"}), "badv"),
        (json!({"bapp": ["com.shop.app"]}), "bapp"),
        (json!({"bapp": ["com.shop", 12345]}), "a 1"),
        (json!({"wseat": ["agency", "other"]}), "a 1"),
        (json!({"wseat": "other"}), "seat"),
        (json!({"wseat": []}), "a 1"),
        (json!({"bseat": ["agency"]}), "seat"),
        (json!({"wlang": ["en"]}), "a 1"),
        (json!({"wlangb": ["en-US", "de"]}), "language"),
    ];
    check_bids(&(campaign("a", 1.0, extra) + "language = 'en-GB'"), &cases);
    let plain = campaign("a", 1.0, "").replace("eu.shop", "myshop");
    let cases = [
        (json!({"acat": "IAB7"}), "acat"),
        (json!({"wseat": "agency"}), "seat"),
        (json!({"bseat": "agency", "badv": "shop.example"}), "a 1"),
    ];
    check_bids(&plain, &cases);
}

#[test]
fn a_campaign_bids_only_in_its_flight_and_while_it_is_not_paused() {
    // It is 2023-11-14T22:13:20Z.
    let cases = [
        ("start = 2023-11-14\nend = 2023-11-14", "a 1"),
        ("end = '2023-11-13'", "flight"),
        ("start = 2023-11-15", "flight"),
        ("start = 2023-11-14T23:13:20+01:00", "a 1"),
        ("end = 2023-11-14T22:13:20Z", "flight"),
        ("paused = true", "paused"),
        ("paused = false", "a 1"),
    ];
    for (extra, expected) in cases {
        check_bids(&campaign("a", 1.0, extra), &[(json!({}), expected)]);
    }
    let bidder = bidder(&(campaign("a", 2.0, "") + &campaign("b", 1.0, "")));
    bidder.set_campaigns(bidder.campaigns(), &["a".into(), "gone".into()]);
    assert_eq!(winners(&bidder, &request(json!({})), &json!({})), "b");
}

#[test]
fn a_computed_price_competes_by_its_value_and_stops_at_its_limit() {
    let computed =
        campaign("computed", 9.0, "max_price = 5").replace("= 9", "= '$.features.n * 0.5'");
    let bidder = bidder(&(computed + &campaign("fixed", 2.0, "")));
    let cases = [
        (json!(7), "computed", 3.5),
        (json!(100), "computed", 5.0),
        (json!(3), "fixed", 2.0),
        (json!(-9), "fixed", 2.0),
        (json!("many"), "fixed", 2.0),
        (json!(null), "fixed", 2.0),
    ];
    for (n, campaign, price) in cases {
        let response = respond(&bidder, &request(json!({})), Some("ann"), &json!({"n": n}));
        let bid = first_bid(&response);
        assert_eq!((&bid["cid"], &bid["price"]), (&json!(campaign), &json!(price)), "{n}");
    }
}

#[test]
fn a_long_auction_stops_when_it_is_late() {
    let never = |id: usize| campaign(&id.to_string(), 1.0, "when = 'isnull($.imp) or 1 > 2'");
    let (bidder, json) =
        (bidder(&String::from_iter((0..500).map(never))), request(json!({})).to_string());
    assert_eq!(answer(&bidder, input(json.as_bytes())), "when");
    for looks_in_time in [0, 1] {
        let looks = Cell::new(0);
        let is_late = &|| looks.replace(looks.get() + 1) >= looks_in_time;
        assert_eq!(answer(&bidder, BidInput { is_late, ..input(json.as_bytes()) }), "deadline");
    }
}
