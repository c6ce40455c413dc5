use super::*;

fn explain(bidder: &Bidder, request: &Value, features: &Value, only: Option<&str>) -> Value {
    with_input(request, Some("ann"), features, |input| bidder.explain(input, only).unwrap())
}

#[test]
fn each_campaign_is_told_why_it_won_or_lost_with_its_features() {
    let toml = [
        campaign("cheap", 0.5, ""),
        campaign("once", 3.0, "frequency_cap = { feature = 'seen', max = 1 }"),
        campaign("second", 2.0, "when = '$.features.clicks > 1'"),
        campaign("picky", 9.0, "when = '$.features.clicks > 5'"),
        campaign("broken", 9.0, "when = '$.features.clicks > \"5\"'"),
        campaign("wide", 9.0, "").replace("300", "728"),
        campaign("private", 9.0, "deals = 'd'"),
        campaign("resting", 9.0, "paused = true"),
        campaign("poor", 9.0, "daily_budget = 1"),
    ];
    let (bidder, features) = (bidder(&toml.concat()), json!({"clicks": 2, "unread": 1}));
    let request = request(json!({"imp": [imp(json!({"bidfloor": 1})), imp(json!({"id": "2"}))]}));
    let explained = explain(&bidder, &request, &features, None);
    let verdicts = |imp: usize| explained["impressions"][imp]["campaigns"].as_array().unwrap();
    let reasons = |imp| {
        Vec::from_iter(verdicts(imp).iter().map(|it| it["reason"].as_str().unwrap())).join(" ")
    };
    assert_eq!(reasons(0), "floor won outbid when when format deal paused budget");
    assert_eq!(reasons(1), "outbid cap won when when format deal paused budget");
    let [once, picky, broken] = [1, 3, 4].map(|place| &verdicts(0)[place]);
    let shown = json!([once["price"], once["creative"], once["features"]]);
    assert_eq!(shown, json!([3.0, "c", {"seen": null}]));
    assert_eq!(json!([picky["value"], picky["features"]]), json!([false, {"clicks": 2}]));
    assert_eq!(broken["error"], "cannot order a number and a string");
    let only = explain(&bidder, &request, &features, Some("second"));
    assert_eq!(only["impressions"][0]["campaigns"], json!([verdicts(0)[2]]));
}

fn random_condition(random: &mut fastrand::Rng) -> String {
    let (n, m) = (random.u8(..3), random.u8(..3));
    match random.u8(..20) {
        0 => format!("$.request.site.id == {n}"),
        1 => format!("{n}.0 == $.imp.tagid"),
        2 => format!("$.request.site.id in [{n}, \"{m}\", null]"),
        3 => format!("{n} in $.features.list"),
        4 => format!("$.features.tree.k{n} > {m}"),
        5 => format!("$.features.tree.k{n} != {m}"),
        6 => format!("isnull($.features.tree.k{n})"),
        7 => "$.features.flag".into(),
        8 => format!("$.features.list == [{n}]"),
        9 => format!("not ({})", random_condition(random)),
        10 | 11 => format!("({}) and ({})", random_condition(random), random_condition(random)),
        14 => format!("contains($.features.list, {n})"),
        15 => format!(
            "contains($.request.site.id, \"{}\")",
            &"112"[n.into()..][..m.min(3 - n).into()]
        ),
        16 => format!("ends_with(string($.imp.tagid), \"{n}\")"),
        17 | 18 => format!("(1 + $.request.site.id) * 2 == {}", 2 * n + 2),
        12 => format!("$.request.site.id == {n} or $.request.site.id == {m}"),
        _ => format!("({}) or ({})", random_condition(random), random_condition(random)),
    }
}

/// An explanation asks every campaign, where the auction asks only those that its index finds.
#[test]
fn the_index_never_hides_a_better_bid() {
    let mut bids = 0;
    for seed in 0..40 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let campaigns = (0..24).map(|id| {
            let extra =
                format!("when = '{}'\nmax_price = {}", random_condition(random), random.u8(1..30));
            let price = if random.bool() {
                "'1 + $.request.site.id * 9'".into()
            } else {
                format!("0.{}", random.u8(10..99))
            };
            campaign(&id.to_string(), 7.5, &extra).replace("7.5", &price)
        });
        let bidder = bidder(&String::from_iter(campaigns));
        for _ in 0..20 {
            let values = [json!(0), json!(1), json!(2.0), json!("1"), json!(null)];
            let mut value = || random.choice(&values).unwrap().clone();
            let offer =
                merged(with_imp(json!({"tagid": value()})), json!({"site": {"id": value()}}));
            let features = json!({"list": [value()], "tree": {"k0": value(), "k1": value()}, "flag": value() == 1});
            let response = respond(&bidder, &request(offer.clone()), Some("ann"), &features);
            let explained = explain(&bidder, &request(offer), &features, None);
            let prices = explained["impressions"][0]["campaigns"].as_array().unwrap().iter();
            let best = prices.filter_map(|verdict| verdict["price"].as_f64()).reduce(f64::max);
            let price = bids_in(&response).next().and_then(|it| it["price"].as_f64());
            assert_eq!(price, best, "seed {seed}");
            bids += usize::from(best.is_some());
        }
    }
    assert!(bids > 400, "{bids}");
}
