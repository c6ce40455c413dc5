//! What strangers can do at the router of a real site, under default settings.

use std::net::SocketAddr;

use crate::support::*;

const COUNT: &str = "/_roost/count";

#[test]
fn with_an_app_there_are_no_examples_and_no_counter() {
    let (_app, up) = behind_roost(Options::default(), |exchange| exchange.ok(""));
    up.browser().post("/openrtb2/bid", project_text("examples/bid-request.json")).expect(204);
    assert_eq!(up.get_json("/v1/tasks")["tasks"], serde_json::json!([]));
    up.browser().post(COUNT, "").refused(404, "counter = true");
    assert_eq!(up.export(), "");
}

#[test]
fn beyond_loopback_the_counter_needs_its_setting() {
    let cases = [("0.0.0.0:0", "", 404), ("0.0.0.0:0", "true", 200), ("127.0.0.1:0", "false", 404)];
    for (listen, counter, status) in cases {
        let up = Up::start(Options::default().set("listen", listen).set("counter", counter));
        let router = SocketAddr::from(([127, 0, 0, 1], up.router().port()));
        Client::new(router).post(COUNT, "").expect(status);
    }
}

#[test]
fn a_counter_expires_a_day_after_its_last_use() {
    let up = Up::start(Options::default());
    let (mut browser, mut store) = (up.browser(), up.store("node-1"));
    browser.count();
    let key = format!("{{{}}}:count", browser.user());
    for method in ["GET", "POST"] {
        let left: u64 = store.ask(&format!("mg {key} t")).replace("HD t", "").parse().unwrap();
        assert!((86_000..=86_400).contains(&left), "{left}");
        assert_eq!(store.ask(&format!("touch {key} 600")), "TOUCHED");
        browser.request(method, COUNT, &[], "").ok();
    }
    assert_contains(&store.ask(&format!("mg {key} t")), "HD t86");
    assert_eq!(store.get(&key).unwrap(), "2");

    store.set(&key, "7");
    assert_eq!(browser.get(COUNT).ok().json()["count"], 7);
    assert_eq!(store.ask(&format!("mg {key} t")), "HD t-1", "a read leaves an app's own key alone");
}
