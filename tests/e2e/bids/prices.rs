//! Prices that an exchange has rounded, or kept in binary floating point.

use super::*;

#[test]
fn a_bill_for_the_bid_rounded_to_fewer_digits_is_booked() {
    let up = Up::start(Options::default());
    put_campaigns(&up, &campaign("shoes", 1.234567, "")).ok();
    for price in ["1.23457", "1.23458"] {
        bill(&up, &bid_for(&up, "ann").unwrap(), price).expect(204);
    }
    let spend = spend(&up);
    let figures = [&spend["impressions"], &spend["spend_nanos"], &spend["unpriced"]["above_bid"]];
    assert_eq!(figures, [1, 1_234_570, 1]);
}

#[test]
fn the_noise_of_floating_point_raises_no_kind_of_floor() {
    let up = Up::start(Options::default());
    let toml = campaign("open", 1.1, "") + &campaign("dealt", 1.1, "deals = ['d']");
    put_campaigns(&up, &toml).ok();
    let floors = [
        ("1.1000000000000003", true),
        ("1.100000023841858", true),
        ("1.1000001430511475", true),
        ("1.10000002", true),
        ("1.100001", false),
    ];
    let deal = |at| json!({"private_auction": 1, "deals": [{"id": "d", "at": at, "bidfloor":"F"}]});
    let imps = [json!({"bidfloor": "F"}), json!({"pmp": deal(1)}), json!({"pmp": deal(3)})];
    for (floor, is_met) in floors {
        for mut imp in imps.clone() {
            (imp["id"], imp["banner"]) = (json!("i"), json!({"w": 300, "h": 250}));
            let request = banner(json!({"imp": [imp]})).replace("\"F\"", floor);
            let price = bid_in(auction(&up, &[], &request)).map(|bid| bid["price"].clone());
            assert_eq!(price, is_met.then(|| json!(1.1)), "{request}");
        }
    }
}
