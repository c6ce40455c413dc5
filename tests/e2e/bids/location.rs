//! Formulas see where exactly a user is only with the consent for that.

use super::*;

#[path = "../../../bidding/bidder/tests/bidder/bits.rs"]
mod bits;

use bits::encode;

/// A TCF string with consent for purposes 1 to 4 and for vendor 1.
fn tcf(special_features: u64) -> String {
    let head = [(2, 6), (0, 36), (0, 36), (0, 54), (4, 6), (0b10, 2), (special_features, 12)];
    let consents = [(0b1111 << 20, 24), (0, 37), (1, 16), (0b01, 2), (0, 17), (0, 12)];
    encode(&[&head[..], &consents].concat())
}

/// A GPP string with California's section, which objects to nothing else.
fn california(geolocation: u64) -> String {
    let section = [(1, 6), (0b010101, 6), (0b1010, 4), (0, 4), (geolocation, 2), (0, 24)];
    format!("DBABBg~{}", encode(&section))
}

#[test]
fn formulas_and_explanations_see_coordinates_only_with_consent_for_them() {
    let up = Up::start(Options::default().set("bidder.gdpr_vendor", 1));
    let precise = [
        "request.device.geo.lat",
        "request.device.geo.lon",
        "request.device.geo.accuracy",
        "request.device.geo.ext.hash",
        "request.user.geo.lat",
        "request.user.ext.geo.lon",
        "imp.ext.geo.lat",
    ];
    let rough = ["request.device.geo.city", "request.user.geo.zip", "request.user.buyeruid"];
    let by_path = |path: &&str| campaign(path, 2.0, &format!("when = 'not isnull($.{path})'"));
    let shows_all = campaign("all", 2.0, "when = '[$.request, $.imp]'");
    let toml: String = precise.iter().chain(&rough).map(by_path).collect();
    put_campaigns(&up, &(toml + &shows_all)).ok();

    let (yes, no) = (tcf(1 << 11), tcf((1 << 11) - 1));
    let cases = [
        (json!({}), json!(null), true),
        (json!({"gdpr": 1}), json!(yes), true),
        (json!({"gdpr": 1}), json!(no), false),
        (json!({"ext": {"gdpr": 1}}), json!(no), false),
        (json!({"gpp": format!("DBABMA~{yes}"), "gpp_sid": [2]}), json!(null), true),
        (json!({"gpp": format!("DBABMA~{no}"), "gpp_sid": [2]}), json!(null), false),
        (json!({"gpp": california(2), "gpp_sid": [8]}), json!(null), true),
        (json!({"gpp": california(1), "gpp_sid": [8]}), json!(null), false),
    ];
    let geo = json!({
        "lat": 52.5163, "lon": 13.3777, "accuracy": 5, "city": "Berlin", "zip": "10117", "ext": {"hash": "u33db"},
    });
    for (regs, consent, is_seen) in cases {
        let request = banner(json!({
            "imp": [{"id": "i", "banner": {"w": 300, "h": 250}, "ext": {"geo": geo}}],
            "device": {"geo": geo},
            "user": {"buyeruid": "ann", "consent": consent, "geo": geo, "ext": {"geo": geo}},
            "regs": regs,
        }));
        let first = if is_seen { precise[0] } else { rough[0] };
        assert_eq!(bid_in(auction(&up, &[], &request)).unwrap()["cid"], first, "{request}");
        let explained = up.admin().post("/v1/bids/explain", &request).ok();
        assert_eq!(explained.text().contains("52.5163"), is_seen, "{}", explained.text());
        for verdict in explained.json()["impressions"][0]["campaigns"].items() {
            let id = verdict["campaign"].text();
            let passes = rough.contains(&id) || is_seen && precise.contains(&id);
            assert_eq!(verdict["reason"] != "when", passes, "{verdict} for {regs}");
        }
    }
}
