//! What formulas read beside the request and the user's features.

use std::cell::RefCell;

use super::models::priced_by;
use super::*;

fn price(formula: &str, user: Option<&str>) -> Value {
    let response =
        respond(&bidder(&priced_by("a", formula, "")), &request(json!({})), user, &json!({}));
    bids_in(&response).next().map_or(&response, |bid| &bid["price"]).clone()
}

#[test]
fn the_time_is_the_requests() {
    assert_eq!(price(r#"hour($.time, "Asia/Tokyo")"#, None), 7.0);
    assert_eq!(price(&format!("$.time - {NOW} + 1"), None), 1.0);
}

#[test]
fn a_key_is_spelt_as_tokey_spells_it_and_read_once() {
    let formulas = [
        r#"key("ctr", $.request.site.domain)"#,
        r#"coalesce(key("none"), key("ctr", null), 2 * key("ctr:a%20%7Bb%7D"))"#,
    ];
    let bidder = bidder(&(priced_by("a", formulas[0], "") + &priced_by("b", formulas[1], "")));
    let (json, asked) =
        (request(json!({"site": {"domain": "a {b}"}})).to_string(), RefCell::new(Vec::new()));
    let key = &|key: &str| {
        asked.borrow_mut().push(key.to_owned());
        key.starts_with("ctr").then_some(3_i64.into())
    };
    let response = answer(&bidder, BidInput { key, ..input(json.as_bytes()) });
    assert_eq!(first_bid(&response)["price"], 6.0);
    assert_eq!(asked.take(), ["ctr:a%20%7Bb%7D", "none"]);
}

#[test]
fn a_users_hash_is_fixed_even_and_differs_by_salt() {
    // Experiments outlast releases, and the manual gives the formula.
    let expected = xxhash_rust::xxh3::xxh3_64(b"test:ann") as f64 / 2f64.powi(64);
    assert!((price(r#"user_hash("test")"#, Some("ann")).as_f64().unwrap() - expected).abs() < 1e-6);
    assert_eq!(price(r#"user_hash("test")"#, None), "price");

    let bidder =
        bidder(&campaign("a", 1.0, r#"when = 'user_hash("x") < 0.5 and user_hash("y") < 0.5'"#));
    let has_bid = |user: &u32| {
        respond(&bidder, &request(json!({})), Some(&user.to_string()), &json!({})).is_object()
    };
    let share = (0..1000).filter(has_bid).count();
    assert!((200..300).contains(&share), "{share}");
}

#[test]
fn prices_that_are_multiples_of_one_formula_compete_as_if_each_were_worked_out() {
    let random = &mut fastrand::Rng::with_seed(1);
    let shapes = [
        "N * $.imp.ext.x",
        "$.imp.ext.x * N / 3",
        "N / $.imp.ext.x",
        "N * $.imp.ext.x + 1",
        "N * (1 - $.imp.ext.x)",
        "$.imp.ext.x * N % 2",
    ];
    let formulas = Vec::from_iter((0..60).map(|_| {
        shapes[random.usize(..shapes.len())]
            .replace('N', &format!("{:.1}", 0.1 + random.f64() * 3.0))
    }));
    // A sum is no multiple, so the second works every price out.
    let [plain, opaque] =
        ["", " + 0"].map(|suffix| {
            bidder(&String::from_iter(formulas.iter().enumerate().map(|(id, formula)| {
                priced_by(&id.to_string(), &format!("{formula}{suffix}"), "")
            })))
        });
    for _ in 0..200 {
        let imps = [1, 2].map(|id| imp(json!({"id": id, "ext": {"x": random.f64() * 4.0 - 0.5}})));
        let request = request(json!({"imp": imps}));
        assert_eq!(
            winners(&plain, &request, &json!({})),
            winners(&opaque, &request, &json!({})),
            "{request}"
        );
    }
}
