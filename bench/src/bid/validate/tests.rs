//! Each case changes a valid pair, and names the rules that then break.

use serde_json::{Value, json};

use super::{Rule, Validation, violations};

const BURL: &str = "https://bidder.example/openrtb2/bill?price=${AUCTION_PRICE}";

fn merge(object: &mut Value, fields: Value) {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
}

/// `asked` goes into the request and `given` into the bid, but for the keys `imp`, `seat` and
/// `response`.
fn pair(mut asked: Value, mut given: Value) -> (Value, Value) {
    let part = |fields: &mut Value, name| fields.as_object_mut().unwrap().remove(name);
    let mut imp = json!({"id": "1", "banner": {"w": 300, "h": 250}});
    merge(&mut imp, part(&mut asked, "imp").unwrap_or(json!({})));
    let mut request = json!({"id": "r", "imp": [imp], "user": {"buyeruid": "Ann@mail.example"}});
    merge(&mut request, asked);

    let (seat, outer) = (part(&mut given, "seat"), part(&mut given, "response"));
    let mut bid = json!({
        "id": "b", "impid": "1", "price": 2.0, "mtype": 1, "w": 300, "h": 250,
        "adomain": ["eu.shop.example"], "cat": ["IAB10-3"], "nurl": BURL, "burl": BURL,
        "adm": "<img src='https://shop.example/a.png'>",
    });
    merge(&mut bid, given);
    let mut response = json!({"id": "r", "seatbid": [{"seat": seat, "bid": [bid]}]});
    merge(&mut response, outer.unwrap_or(json!({})));
    (request, response)
}

#[track_caller]
fn check(asked: Value, given: Value, expected: &[Rule]) {
    let (request, response) = pair(asked, given);
    let found = violations(&request, &response);
    let rules: Vec<Rule> = found.iter().map(|(rule, _)| *rule).collect();
    assert_eq!(rules, expected, "{found:?}\n{request}\n{response}");
}

/// The usual bid breaks `rule` against the first request, and none against the second.
#[track_caller]
fn check_requests(rule: Rule, breaking: Value, keeping: Value) {
    check(breaking, json!({}), &[rule]);
    check(keeping, json!({}), &[]);
}

#[track_caller]
fn check_bids(rule: Rule, asked: Value, breaking: Value, keeping: Value) {
    check(asked.clone(), breaking, &[rule]);
    check(asked, keeping, &[]);
}

fn deal(mut terms: Value) -> Value {
    terms["id"] = 7.into();
    json!({"imp": {"bidfloor": 9, "bidfloorcur": "EUR", "pmp": {"deals": terms}}})
}

fn video(terms: Value) -> Value {
    json!({"imp": {"video": terms, "bidfloor": 1}})
}

fn lasting(seconds: u64) -> Value {
    json!({"mtype": 2, "dur": seconds})
}

#[test]
fn the_response_must_answer_this_request() {
    check_requests(Rule::ResponseId, json!({"id": "other"}), json!({}));
    check(json!({"id": 5, "imp": {"id": 1}}), json!({"response": {"id": "5"}}), &[]);
    check_requests(Rule::Currency, json!({"cur": "EUR"}), json!({"cur": ["EUR", null, "usd"]}));
    check(json!({}), json!({"impid": "2"}), &[Rule::Impression]);
    for given in [json!({"price": "2"}), json!({"id": null}), json!({"response": {"seatbid": []}})]
    {
        check(json!({}), given, &[Rule::WellFormed]);
    }
    check(json!({}), json!({"response": {"seatbid": null, "nbr": 2}}), &[]);
}

#[test]
fn the_medium_and_the_size_must_be_on_offer() {
    check_bids(Rule::MediaType, json!({}), json!({"mtype": 2}), json!({"mtype": null}));
    check(video(json!({})), json!({"mtype": null}), &[Rule::MediaType]);
    let banner = |fields| json!({"imp": {"banner": fields}});
    let listed = json!({"w": 728, "h": 90, "format": {"w": "300", "h": "250"}});
    check_requests(Rule::Size, banner(json!({"w": 250, "h": 300})), banner(listed));
    let flex = |wmin| banner(json!({"format": [{"wratio": 6, "hratio": 5, "wmin": wmin}]}));
    check_requests(Rule::Size, flex(301), flex(300));
    let scaling = |wratio| json!({"w": null, "h": null, "wratio": wratio, "hratio": 5});
    check_bids(Rule::Size, flex(301), scaling(5), scaling(6));
}

#[test]
fn a_floor_holds_in_its_own_currency_and_an_unreadable_one_in_any() {
    let floor = |floor: Value, cur: Value| json!({"imp": {"bidfloor": floor, "bidfloorcur": cur}});
    let usd = |amount| floor(amount, Value::Null);
    check_requests(Rule::Floor, usd(json!("2.000001")), usd(json!("2.00")));
    check_requests(Rule::Floor, floor(json!(3), json!("usd")), floor(json!(3), json!("EUR")));
    for unreadable in [json!("cheap"), json!("NaN"), json!({})] {
        check_requests(Rule::Floor, floor(unreadable, json!("EUR")), usd(Value::Null));
    }
}

#[test]
fn the_noise_of_floating_point_does_not_raise_a_floor() {
    let at = |price| json!({"price": price});
    for (floor, under, enough) in [(1.100000023841858, 1.099999, 1.1), (1.100001, 1.1, 1.100001)] {
        check_bids(Rule::Floor, json!({"imp": {"bidfloor": floor}}), at(under), at(enough));
    }
}

#[test]
fn a_deal_has_its_own_floor_and_does_not_inherit_a_currency() {
    let at = |price| json!({"dealid": "7", "price": price});
    check_bids(Rule::Floor, deal(json!({"bidfloor": 3})), at(2.9), at(3.0));
    let without_floor = json!({"imp": {"bidfloor": 3, "pmp": {"deals": [{"id": "7"}]}}});
    check_bids(Rule::Floor, without_floor, at(2.9), at(3.0));
    check_bids(Rule::FixedPrice, deal(json!({"bidfloor": 3, "at": "3"})), at(3.000001), at(3.0));
}

#[test]
fn floors_follow_the_duration() {
    check_bids(Rule::Floor, video(json!({"mincpmpersec": 0.1})), lasting(21), lasting(20));
    let ranges =
        json!([{"maxdur": 15, "bidfloor": 2}, {"mindur": 16, "maxdur": 30, "bidfloor": 3}]);
    check_bids(Rule::Floor, video(json!({"durfloors": ranges})), lasting(16), lasting(15));
    check(video(json!({"durfloors": ranges})), lasting(31), &[]);
    let mut asked = deal(json!({"mincpmpersec": "0.2"}));
    asked["imp"]["audio"] = json!({});
    let audio = |seconds| json!({"mtype": 3, "dur": seconds, "dealid": "7"});
    check_bids(Rule::Floor, asked, audio(11), audio(10));
}

#[test]
fn a_deal_must_be_listed_and_its_terms_kept() {
    let private = json!({"imp": {"pmp": {"private_auction": "1", "deals": [{"id": "7"}]}}});
    check_bids(Rule::Deal, private.clone(), json!({}), json!({"dealid": "7"}));
    check(private, json!({"dealid": "8"}), &[Rule::Deal]);
    let from = |seat| json!({"dealid": "7", "seat": seat});
    check_bids(Rule::DealSeat, deal(json!({"wseat": [45]})), from("46"), from("45"));
    let of = |domain| json!({"dealid": "7", "adomain": [domain]});
    let only_shop = deal(json!({"wadomain": "Shop.example"}));
    check_bids(Rule::DealAdvertiser, only_shop, of("myshop.example"), of("shop.example"));
}

#[test]
fn lists_block_and_allow() {
    check_bids(Rule::Seat, json!({"wseat": "a"}), json!({}), json!({"seat": "a"}));
    check_bids(Rule::Seat, json!({"bseat": ["a"]}), json!({"seat": "a"}), json!({"seat": "b"}));
    check_requests(Rule::BlockedCategory, json!({"bcat": "IAB10"}), json!({"bcat": ["IAB1"]}));
    check_requests(Rule::BlockedCategory, json!({"bcat": ["IAB10-3"]}), json!({"bcat": null}));
    check_requests(Rule::AllowedCategory, json!({"acat": ["IAB1"]}), json!({"acat": ["IAB10"]}));
    check(json!({"acat": "IAB10", "cattax": 6}), json!({}), &[Rule::AllowedCategory]);
    let badv = |domain| json!({"badv": [domain]});
    check_requests(Rule::BlockedAdvertiser, badv("SHOP.example"), badv("hop.example"));
    let app = |bundle| json!({"bundle": bundle});
    check_bids(Rule::BlockedApp, json!({"bapp": [123]}), app("123"), app("1234"));
    let battr = json!({"imp": {"banner": {"battr": "13"}, "video": {"battr": [1]}}});
    check_bids(Rule::BlockedAttribute, battr, json!({"attr": [1, 13]}), json!({"attr": [1]}));
}

#[test]
fn a_video_has_an_offered_duration_and_protocol() {
    let between = video(json!({"minduration": "5", "maxduration": 30}));
    check_bids(Rule::Duration, between.clone(), lasting(4), lasting(5));
    check_bids(Rule::Duration, between.clone(), lasting(31), lasting(30));
    check(between, json!({"mtype": 2}), &[Rule::Duration]);
    check_bids(Rule::Duration, video(json!({"rqddurs": [15, 30]})), lasting(20), lasting(15));
    let speaking = |protocol| json!({"mtype": 2, "protocol": protocol});
    check_bids(Rule::Protocol, video(json!({"protocols": [2, "3"]})), speaking(7), speaking(3));
}

#[test]
fn secure_markup_has_no_plain_url() {
    let plain = json!({"adm": "<img src='HTTP://shop.example/a.png'>"});
    let named = json!({"adm": r#"<VAST xmlns="http://www.iab.com/VAST"/>"#});
    check_bids(Rule::Secure, json!({"imp": {"secure": 1}}), plain.clone(), named);
    check(json!({"imp": {"secure": 0}}), plain, &[]);
}

#[test]
fn native_markup_fills_the_required_assets_within_their_lengths() {
    let wanted = json!({"native": {"assets": [
        {"id": 1, "required": 1, "title": {"len": 3}},
        {"id": 2, "data": {"type": 2, "len": 2}},
    ]}});
    let asking = |request: String| json!({"imp": {"native": {"request": request}}});
    let giving = |assets: Value| {
        let adm = json!({"link": {"url": "https://shop.example"}, "assets": assets});
        json!({"mtype": 4, "adm": adm.to_string()})
    };
    let title = json!({"id": 1, "title": {"text": "thé"}});
    let faults = [
        giving(json!([])),
        giving(json!([{"id": 1, "title": {"text": "teas"}}])),
        giving(json!([{"id": 1, "data": {"value": "tea"}}])),
        giving(json!([title, {"id": 2, "data": {"value": "tea"}}])),
        giving(json!([title, {"id": 3, "data": {"value": "a"}}])),
        json!({"mtype": 4, "adm": json!({"assets": [title]}).to_string()}),
        json!({"mtype": 4}),
    ];
    for fault in faults {
        check_bids(Rule::Native, asking(wanted.to_string()), fault, giving(json!([title])));
    }
    let unencoded = json!({"imp": {"native": {"request_native": wanted["native"]}}});
    check_bids(Rule::Native, unencoded, giving(json!([])), giving(json!([title])));
    check(asking("...".into()), giving(json!([])), &[Rule::Native]);
}

#[test]
fn notice_urls_hold_the_macro_unescaped() {
    let escaped = "https://bidder.example/?price=%24%7BAUCTION_PRICE%7D";
    for given in [json!({"burl": escaped}), json!({"nurl": escaped}), json!({"burl": null})] {
        check(json!({}), given, &[Rule::PriceMacro]);
    }
}

#[test]
fn each_opt_out_keeps_the_user_out_of_the_response() {
    let leaks = [
        json!({"burl": format!("{BURL}&user=x")}),
        json!({"adm": "<a href='https://bidder.example/?a=1&amp;user=x'>"}),
        json!({"ext": {"who": "ann%40mail.example"}}),
    ];
    let opt_outs = [
        json!({"regs": {"coppa": 1}}),
        json!({"device": {"lmt": "1"}}),
        json!({"device": {"dnt": true}}),
        json!({"regs": {"us_privacy": "1YNN", "ext": {"us_privacy": "1YYN"}}}),
        json!({"regs": {"gdpr": 0, "ext": {"gdpr": "1"}}}),
    ];
    let others = [
        json!({"regs": {"coppa": 0, "us_privacy": "1YNY"}, "device": {"lmt": null}}),
        json!({"regs": {"gdpr": 1}, "user": {"ext": {"consent": "CP"}}}),
    ];
    for leak in leaks {
        for asked in &opt_outs {
            check_bids(Rule::Privacy, asked.clone(), leak.clone(), json!({}));
        }
        others.iter().for_each(|asked| check(asked.clone(), leak.clone(), &[]));
    }
    let eids = json!([{"uids": [{"id": "1"}, {"id": "extended-1"}]}]);
    let asked = json!({"device": {"lmt": 1, "ifa": "AB-CD-EF"}, "user": {"ext": {"eids": eids}}});
    for id in ["ab-cd-ef", "extended-1"] {
        check_bids(Rule::Privacy, asked.clone(), json!({"adid": id}), json!({}));
    }
}

#[test]
fn every_violation_is_counted_and_a_few_are_shown() {
    let (request, response) = pair(json!({"badv": "shop.example"}), json!({}));
    let (request, mut validation) = (request.to_string(), Validation::default());
    (0..5).for_each(|_| validation.check(request.as_bytes(), response.to_string().as_bytes()));
    validation.check(request.as_bytes(), b"{");
    assert_eq!((validation.violations, validation.by_rule[&Rule::BlockedAdvertiser]), (6, 5));
    assert_eq!(validation.examples.len(), 3);
    assert_eq!(validation.examples[0], r#"request "r": badv blocks eu.shop.example"#);
}
