//! Bids from the example campaigns, and the notices that feed their features.

mod advertisers;
mod app;
mod budgets;
mod campaigns;
mod caps;
mod deadline;
mod location;
mod log;
mod models;
mod moves;
mod prices;
mod privacy;
mod wins;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

pub const GZIP: &[&str] = &["Content-Encoding: gzip"];

/// A request for a 300 by 250 banner, with these fields added or replaced.
pub fn banner(fields: Value) -> String {
    let mut request = json!({"id": "r", "imp": [{"id": "i", "banner": {"w": 300, "h": 250}}]});
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    request.to_string()
}

/// Asks again after a no-bid that a busy machine caused.
pub fn auction(up: &impl Site, headers: &[&str], body: impl AsRef<[u8]>) -> Message {
    wait_for("the node answers within the deadline", || {
        let reply = up.browser().request("POST", "/openrtb2/bid", headers, &body);
        reply.header("x-roost-no-bid").is_none().then_some(reply)
    })
}

fn bid_in(reply: Message) -> Option<Value> {
    (reply.status() != 204).then(|| reply.ok().json()["seatbid"][0]["bid"][0].clone())
}

fn bid_for(up: &impl Site, user: &str) -> Option<Value> {
    bid_in(auction(up, &[], banner(json!({"user": {"buyeruid": user}}))))
}

/// Calls a notice URL as an exchange does.
fn notify(up: &impl Site, url: &str) -> Message {
    let path = &url[url.find("/openrtb2/").unwrap()..];
    up.browser().get(&path.replace("${AUCTION_PRICE}", "1.25"))
}

/// The campaign has one 300 by 250 banner.
fn campaign(id: &str, price: f64, extra: &str) -> String {
    format!(
        "[[campaign]]\nid = '{id}'\nprice = {price}\nadomain = 'shop.example'\n{extra}\n\
         [[campaign.creative]]\nid = 'c'\nw = 300\nh = 250\nmarkup = '<p>'\n"
    )
}

fn put_campaigns(site: &impl Site, toml: &str) -> Message {
    site.admin().put("/v1/campaigns", toml)
}

fn burl(bid: &Value) -> &str {
    bid["burl"].text()
}

fn win(site: &impl Site, bid: &Value) {
    notify(site, bid["nurl"].text()).expect(204);
}

fn lose(site: &impl Site, bid: &Value) {
    let lurl = bid["lurl"].as_str().expect("the bid has an lurl");
    notify(site, &lurl.replace("${AUCTION_LOSS}", "102")).expect(204);
}

fn bill(site: &impl Site, bid: &Value, price: &str) -> Message {
    notify(site, &burl(bid).replace("${AUCTION_PRICE}", price))
}

fn spend(site: &impl Site) -> Value {
    site.get_json("/v1/spend")["campaigns"][0].clone()
}

/// It has the budget for so many bids at 2.00.
fn budgeted(id: &str, bids: u32, extra: &str) -> String {
    let budget = f64::from(bids * 2) / 1000.0;
    campaign(id, 2.0, &format!("daily_budget = {budget}\npacing = 'asap'\n{extra}"))
}

/// Waits for the user's node to have an allowance.
fn next_bid(site: &impl Site, user: &str) -> Value {
    wait_for("there is a bid", || bid_for(site, user))
}

#[test]
fn a_banner_gets_a_bid_plain_or_gzipped() {
    let up = Up::start(Options::default());
    let example = include_str!("../../../examples/bid-request.json");
    for reply in [auction(&up, &[], example), auction(&up, GZIP, gzip(example))] {
        assert_eq!(reply.header("content-type"), Some("application/json"));
        assert_eq!(reply.header("set-cookie"), None);
        assert_eq!(reply.json()["id"], serde_json::from_str::<Value>(example).unwrap()["id"]);
        let bid = bid_in(reply).unwrap();
        assert_eq!((&bid["cid"], bid["price"].as_f64()), (&json!("shoes"), Some(2.0)));
        assert!(burl(&bid).starts_with(&format!("http://{}/openrtb2/bill?", up.router())));
    }
    let odd_size = json!({"id": "i", "banner": {"w": 7, "h": 7}});
    let high_floor = json!({"id": "i", "banner": {"w": 300, "h": 250}, "bidfloor": 2.01});
    for imp in [odd_size, high_floor] {
        assert!(auction(&up, &[], banner(json!({"imp": [imp]}))).expect(204).body.is_empty());
    }
}

#[test]
fn a_malformed_request_is_refused() {
    let up = Up::start(Options::default());
    let no_imp_id = banner(json!({"imp": [{"banner": {}}]}));
    for body in ["", "{", "[]", "null", r#"{"id":"r"}"#, r#"{"imp":[{"id":"i"}]}"#, &no_imp_id] {
        auction(&up, &[], body).failed(400, "refused");
    }
    let good = banner(json!({}));
    auction(&up, GZIP, &good).failed(400, "refused");
    auction(&up, GZIP, &gzip(&good)[..30]).failed(400, "refused");
    auction(&up, &["Content-Encoding: br"], &good).failed(415, "refused");
    up.browser().get("/openrtb2/bid").expect(405);
}

#[test]
fn the_user_is_the_first_id_that_the_request_has() {
    let up = Up::start(Options::default().set("bidder.eids_source", "ids.example"));
    let eid = |source, id| json!({"source": source, "uids": [{"id": id}]});
    let eids = json!([eid("other.example", "no"), eid("ids.example", "eid")]);
    let zeros = json!({"ifa": "00000000-0000-0000-0000-000000000000"});
    let cases = [
        ("ours", json!({"buyeruid": "ours", "id": "no", "eids": eids}), json!({"ifa": "no"})),
        ("ab-12", json!({"id": "no", "eids": eids}), json!({"ifa": "AB-12"})),
        ("eid", json!({"id": "no", "eids": eids}), zeros.clone()),
        ("eid", json!({"id": "no", "ext": {"eids": eids}}), json!({})),
        ("theirs", json!({"id": "theirs", "eids": [eid("other.example", "no")]}), zeros),
    ];
    for (expected, user, device) in cases {
        let billed = || up.user(expected)["features"]["impressions_24h"]["shoes"].as_u64();
        let before = billed().unwrap_or(0);
        let reply = auction(&up, &[], banner(json!({"user": user, "device": device})));
        assert_eq!(up.user(expected)["node"], reply.header("x-roost-node").unwrap());
        notify(&up, burl(&bid_in(reply).unwrap())).expect(204);
        assert_eq!(billed(), Some(before + 1), "{expected}");
    }
}

#[test]
fn anonymous_requests_spread_over_the_nodes_and_are_billed() {
    let up = Up::start(Options::default());
    let mut nodes = BTreeSet::new();
    for _ in 0..40 {
        let reply = auction(&up, &[], banner(json!({})));
        nodes.insert(reply.header("x-roost-node").unwrap().to_owned());
        let bid = bid_in(reply).unwrap();
        notify(&up, burl(&bid)).expect(204);
        notify(&up, burl(&bid)).expect(204);
    }
    assert_eq!(nodes.len(), 2);
    assert_eq!(up.first_page("impressions").lines().count(), 40);
}

#[test]
fn a_cap_of_three_counts_each_bill_once_and_outlasts_a_restart() {
    let mut up = Up::start(Options::default());
    let mut bids = Vec::new();
    for _ in 0..3 {
        let bid = bid_for(&up, "ann").expect("under the cap");
        win(&up, &bid);
        for _ in 0..3 {
            notify(&up, burl(&bid)).expect(204);
        }
        bids.push(bid);
    }
    assert_eq!(bid_for(&up, "ann"), None);
    assert!(bid_for(&up, "bob").is_some());

    up.restart();
    assert_eq!(bid_for(&up, "ann"), None);
    notify(&up, burl(&bids[0])).expect(204);
    assert_eq!(up.user("ann")["features"], json!({"impressions_24h": {"shoes": 3}}));
    let impressions = up.first_page("impressions");
    assert_eq!(impressions.matches(r#""user":"ann","campaign":"shoes","price":1.25"#).count(), 3);
}

#[test]
fn a_forged_or_expired_notice_counts_for_nothing() {
    let up = Up::start(Options::default());
    let bid = bid_for(&up, "ann").unwrap();
    let (signed, _price) = burl(&bid).rsplit_once('&').unwrap();
    for at in (signed.find('?').unwrap() + 1..signed.len()).step_by(3) {
        let other = if &signed[at..=at] == "1" { "2" } else { "1" };
        let forged = format!("{}{other}{}", &signed[..at], &signed[at + 1..]);
        let status = notify(&up, &forged).status();
        assert!(matches!(status, 400 | 403), "{status} after a change at {at} of {signed}");
    }
    notify(&up, &bid["nurl"].text().replace("/win", "/bill")).failed(403, "refused");
    notify(&up, "/openrtb2/bill").failed(400, "refused");
    assert_eq!(up.first_page("impressions"), "");

    let brief = Up::start(Options::default().set("bidder.notice_lifetime", "1s"));
    notify(&brief, burl(&bid)).failed(403, "refused");
    let bid = bid_for(&brief, "ann").unwrap();
    wait_until("the URL expires", || notify(&brief, burl(&bid)).status() == 410);
}

#[test]
fn a_click_redirects_and_unlocks_a_dearer_campaign() {
    let up = Up::start(Options::default().set("bidder.public_url", "https://ads.example"));
    let bid = bid_for(&up, "ann").unwrap();
    let link = bid["adm"].text().split('"').nth(1).unwrap().replace("&amp;", "&");
    assert_contains(&link, "https://ads.example/openrtb2/click?");
    for _ in 0..2 {
        let redirect = notify(&up, &link).expect(302);
        assert_eq!(redirect.header("location"), Some("https://shop.example/shoes"));
    }
    assert_eq!(up.user("ann")["features"]["clicks_10m"], 1);
    assert_eq!(bid_for(&up, "ann").unwrap()["cid"], "come-back");
    assert_eq!(bid_for(&up, "bob").unwrap()["cid"], "shoes");
}

#[test]
fn bench_bid_replays_a_folder() {
    let up = Up::start(Options::default());
    std::fs::create_dir(up.dir.path("requests")).unwrap();
    up.dir.write("requests/banner.json", banner(json!({})));
    let (router, requests) = (up.router().to_string(), up.dir.path("requests"));
    let load = ["--rate", "100", "--duration", "300ms", "--timeout", "60s", "--gzip", "--json"];
    let command = ["bench", "bid", "--router", &router, "--requests", &requests];
    let report = run(&[&command[..], &load].concat()).success_json();
    assert_has(&report, json!({"requests": 30, "errors": 0}));
}
