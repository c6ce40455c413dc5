//! The app prices bids.

use std::path::Path;
use std::process::Command;

use super::*;

pub fn priced_by(app: &str) -> Options {
    Options::default().set("app", app).set("bidder.app_path", "/price")
}

/// Bids half of each candidate's price.
pub fn halve(exchange: &mut Exchange) {
    let asked: Value = serde_json::from_slice(&exchange.body()).unwrap();
    let bid = |it: &Value| json!({"imp": it["imp"], "campaign": it["campaign"], "price": it["price"].as_f64().unwrap() / 2.0});
    exchange
        .ok(json!({"bids": Value::from_iter(asked["candidates"].items().iter().map(bid))})
            .to_string());
}

fn ask(up: &Up, fields: Value) -> Message {
    up.browser().post("/openrtb2/bid", banner(fields))
}

#[test]
fn the_app_prices_with_its_users_keys_and_its_writes_outlast_a_crash() {
    let app = App::start(|exchange| {
        if exchange.request.header("x-roost-user").is_some() {
            let (mut store, key) = (exchange.store(), exchange.key("asked"));
            let count = store.get(&key).map_or(0, |count| count.parse().unwrap());
            store.set_noreply(&key, &(count + 1).to_string());
        }
        halve(exchange);
    });
    let mut up = Up::start(priced_by(&app.address).with_examples());
    let bids = [(); 3].map(|()| bid_for(&up, "ann").unwrap());
    assert_eq!((&bids[0]["price"], bid_for(&up, "ann")), (&json!(1.0), None));
    bill(&up, &bids[0], "0.75").expect(204);
    assert_has(
        &up.topic("impressions")[0],
        json!({"user": "ann", "price": 0.75, "bid_price": 1.0}),
    );
    ask(&up, json!({"user": {"buyeruid": "ann"}, "device": {"lmt": 1}})).ok();
    up.browser().post("/price", "{}").failed(404, "refused");

    let seen = app.requests();
    let users = Vec::from_iter(seen.iter().map(|it| it.header("x-roost-user")));
    assert_eq!(users, [Some("ann"), Some("ann"), Some("ann"), None]);
    assert!(seen.iter().all(|it| (it.method(), it.target()) == ("POST", "/price")));
    assert_eq!(up.get_json("/v1/bids")["app"]["priced"], 4);
    up.restart();
    assert_eq!(up.user("ann")["keys"]["{ann}:asked"], "3");
}

#[test]
fn a_late_dead_or_wrong_app_costs_a_counted_204() {
    let latch = Latch::default();
    let (app, up) =
        behind_roost(Options::default().set("bidder.app_path", "/price"), move |exchange| {
            let asked: Value = serde_json::from_slice(&exchange.body()).unwrap();
            match asked["request"]["id"].text() {
                "late" => latch.holding_replies()(exchange),
                "crash" => exchange.close(),
                "error" => exchange.respond(500, &[], ""),
                "garbage" => exchange.ok("<html>"),
                "pass" => exchange.respond(204, &[], ""),
                _ => exchange.ok(r#"{"bids":[{"imp":"i","campaign":"a","price":99}]}"#),
            }
        });
    put_campaigns(&up, &campaign("a", 2.0, "max_price = 3")).ok();
    let cause = |fields| ask(&up, fields).expect(204).header("x-roost-no-bid").map(String::from);
    for (id, expected) in
        [("crash", Some("app")), ("error", Some("app")), ("garbage", Some("app")), ("pass", None)]
    {
        assert_eq!(cause(json!({"id": id})).as_deref(), expected, "{id}");
    }
    assert_eq!(bid_in(ask(&up, json!({}))).unwrap()["price"], 3.0);
    let counts = up.get_json("/v1/bids");
    assert_has(&counts["app"], json!({"failed": 2, "invalid": 1, "declined": 1, "lowered": 1}));
    assert_has(&counts["requests"], json!({"app": 3, "no_bid": 1, "bid": 1}));

    wait_until("the app is counted as late", || {
        assert_eq!(cause(json!({"id": "late", "tmax": 100})).as_deref(), Some("deadline"));
        up.get_json("/v1/bids")["app"]["late"] != 0
    });
    latch.open();
    drop(app);
    wait_until("the app is gone", || {
        ask(&up, json!({"id": "crash"})).status() == 204 && up.metrics().contains("roost_app_up 0")
    });
    assert_eq!(cause(json!({})).as_deref(), Some("app"));
}

#[test]
fn a_path_without_an_app_stops_the_start() {
    let folder = TempDir::default();
    let options =
        Options::default().set("bidder.app_path", "/price").set("data_dir", folder.path(""));
    Process::spawn(&["up"], &options).finish().fails_with("this node has no app");
}

#[test]
fn the_example_shop_bids_more_for_its_visitors() {
    let (shop, folder) = (
        Path::new(env!("CARGO_BIN_EXE_roost")).with_file_name("examples/shop"),
        TempDir::default(),
    );
    let address = format!("unix:{}", folder.path("shop.sock"));
    let shop = Process::start(Command::new(shop).arg(&address));
    wait_until("the shop listens", || shop.stdout().contains("listening"));
    let up = Up::start(priced_by(&address));
    put_campaigns(&up, &campaign("a", 2.0, "max_price = 4")).ok();
    let mut visitor = up.browser();
    visitor.get("/items/boots").ok();
    let prices =
        [visitor.user(), "stranger"].map(|user| bid_for(&up, user).unwrap()["price"].take());
    assert_eq!(prices, [3.0, 2.0]);
}
