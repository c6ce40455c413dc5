//! OpenRTB 2.6, sections 3.2.11 and 3.2.12, and implementation notes 7.3 and 7.11.

use super::*;

fn private(deal: Value) -> Value {
    with_imp(json!({"pmp": {"private_auction": 1, "deals": [merged(json!({"id": "d"}), deal)]}}))
}

fn buyers() -> String {
    campaign("open", 9.0, "") + &campaign("a", 2.0, "deals = ['d', '7']\nseat = 'agency'")
}

#[test]
fn a_private_auction_takes_only_bids_on_its_deals_and_their_terms() {
    let cases = [
        (private(json!({})), "a 2 d"),
        (private(json!({"id": 7})), "a 2 7"),
        (private(json!({"id": "other"})), "private_auction"),
        (private(json!({"bidfloor": "2.00"})), "a 2 d"),
        (private(json!({"bidfloor": 2.01})), "floor"),
        (private(json!({"bidfloor": "free"})), "unreadable"),
        (private(json!({"wseat": ["agency"]})), "a 2 d"),
        (private(json!({"wseat": ["other"]})), "seat"),
        (private(json!({"wadomain": ["Shop.example"]})), "a 2 d"),
        (private(json!({"wadomain": ["other.example"]})), "wadomain"),
    ];
    check_bids(&buyers(), &cases);
}

#[test]
fn a_fixed_price_deal_is_bid_at_exactly_its_floor() {
    let cases = [
        (private(json!({"at": 3, "bidfloor": 1.5})), "a 1.5 d"),
        (private(json!({"at": "3", "bidfloor": 2.5})), "floor"),
        (private(json!({"at": 3})), "unreadable"),
        (private(json!({"at": 1, "bidfloor": 1.5})), "a 2 d"),
    ];
    check_bids(&buyers(), &cases);
}

#[test]
fn a_deals_floor_replaces_the_impressions_and_does_not_inherit_its_currency() {
    let in_yen = |deal: Value| {
        let mut request = merged(private(deal), json!({"cur": ["USD"]}));
        request["imp"][0] =
            merged(request["imp"][0].take(), json!({"bidfloor": 500, "bidfloorcur": "JPY"}));
        request
    };
    let cases = [
        (in_yen(json!({"bidfloor": 2})), "a 2 d"),
        (in_yen(json!({"bidfloor": 3})), "floor"),
        (in_yen(json!({"bidfloor": 3, "bidfloorcur": "JPY"})), "a 2 d"),
        (in_yen(json!({"bidfloor": 1, "bidfloorcur": "EUR"})), "currency"),
        (in_yen(json!({})), "floor"),
    ];
    check_bids(&format!("rates.JPY = 0.01\n{}", buyers()), &cases);
}

#[test]
fn an_open_auction_gets_a_bid_for_each_deal_and_one_more_under_their_seats() {
    let offered = with_imp(json!({"pmp": {"deals": [{"id": "d"}, {"id": "other"}, {"id": "7"}]}}));
    check_bids(&buyers(), &[(offered.clone(), "a 2 d, a 2 7, open 9"), (json!({}), "open 9")]);
    let response = respond_to(&bidder(&buyers()), offered);
    let seats = response["seatbid"].as_array().unwrap().iter().map(|seat| seat["seat"].clone());
    assert_eq!(Value::from_iter(seats), json!(["agency", null]));
}

#[test]
fn repeated_deals_and_long_ids_do_not_swell_a_response() {
    let repeated = with_imp(json!({"pmp": {"deals": vec![json!({"id": "d"}); 100]}}));
    let long_id = with_imp(json!({"id": "x".repeat(2000)}));
    check_bids(&buyers(), &[(repeated, "a 2 d, open 9"), (long_id, "unreadable")]);
}

#[test]
fn a_guaranteed_deal_gets_the_only_bid_and_a_low_price_rises_to_its_floor() {
    let offering = |deals: Value| with_imp(json!({"pmp": {"deals": deals}}));
    let cases = [
        (offering(json!([{"id": "d", "guar": 0}])), "a 2 d, open 9"),
        (offering(json!([{"id": "7"}, {"id": "d", "guar": 1}])), "a 2 d"),
        (offering(json!([{"id": "d", "guar": 1, "bidfloor": 3}])), "open 9"),
    ];
    check_bids(&buyers(), &cases);
    let computed = campaign("a", 2.0, "deals = 'd'\nmax_price = 5")
        .replace("price = 2", "price = '$.request.ext.price'");
    let at = |floor: u32, guar: u8| {
        merged(private(json!({"guar": guar, "bidfloor": floor})), json!({"ext": {"price": 1}}))
    };
    let unpriced = private(json!({"guar": 1, "bidfloor": 4, "at": 3}));
    check_bids(
        &computed,
        &[(at(4, 0), "floor"), (at(4, 1), "a 4 d"), (at(6, 1), "floor"), (unpriced, "a 4 d")],
    );
}
