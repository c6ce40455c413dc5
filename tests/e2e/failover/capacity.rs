//! More data than memory, and more requests than a node admits.

use std::thread;

use super::visitor_on;
use crate::support::*;

const CAP: u64 = 16 << 20;

#[test]
fn ten_times_the_cap_reads_back_also_after_a_restart() {
    let options = Options::default().set("memory", CAP).set("flush_every", "1s");
    let mut cluster = Cluster::start(&["a"], options.set("cluster.lease", "3s"));
    let (users, value_bytes) = (4000, 20_000);
    assert!(users * 2 * value_bytes > CAP as usize * 9);
    let keys = || (0..users).flat_map(|user| ["x", "y"].map(|name| format!("{{u{user}}}:{name}")));
    let value_of = |key: &str| key.repeat(value_bytes / key.len());
    let mut store = cluster.store("a");
    keys().for_each(|key| store.set(&key, value_of(&key)));
    store.sync();
    for _ in 0..2 {
        let mut store = cluster.store("a");
        assert!(store.stat("roost_evicted_users") > 0);
        for key in keys() {
            assert!(store.get(&key) == Some(value_of(&key)), "{key}");
        }
        assert!(store.stat("bytes") < CAP * 5 / 4);
        cluster.stop_node("a");
        cluster.add_node("a");
        cluster.wait_settled();
    }
}

#[test]
fn an_evicted_user_who_takes_longer_to_load_than_a_request_waits_comes_back() {
    const KEYS: u64 = 20_000;
    let options = Options::default().set("memory", CAP).set("cluster.slots", 1);
    let cluster = Cluster::start(&["a"], options.set("timeouts.hold", "30ms"));
    let mut store = cluster.store("a");
    for number in 0..KEYS {
        wait_until("a set", || store.try_set(&format!("{{large}}:{number}"), "v") == "STORED");
    }
    let (filler, mut fillers) = ("x".repeat(100_000), 0..);
    wait_until("the large user is evicted", || {
        for user in fillers.by_ref().take(10) {
            store.try_set(&format!("{{u{user}}}:x"), &filler);
        }
        store.stat("curr_items") < KEYS / 2
    });
    wait_until("the user is back", || store.try_get("{large}:7") == Ok(Some(b"v".to_vec())));
}

#[test]
fn overload_is_refused_at_once_spares_other_users_and_ends_by_itself() {
    let go_on = Latch::default();
    let options = Options::default().set("counter", true).with_examples().set("nodes", 1);
    let options = options.set("limits.requests", 5).set("limits.requests_per_user", 3);
    let (app, up) = behind_roost(options, go_on.holding_replies());
    let (mut hot, mut other) = (visitor_on(&up, "node-1"), visitor_on(&up, "node-1"));
    let bid = || {
        let request = r#"{"id":"1","imp":[{"id":"1","banner":{"w":300,"h":250}}]}"#;
        up.browser().post("/openrtb2/bid", request)
    };
    thread::scope(|scope| {
        let occupy = |visitor: &Client, permits: usize| {
            let before = app.requests().len();
            for mut tab in (0..permits).map(|_| visitor.at(up.router())) {
                scope.spawn(move || tab.get("/slow").ok());
            }
            wait_until("the app holds them", || app.requests().len() == before + permits);
        };
        occupy(&hot, 3);
        hot.post("/_roost/count", "").failed(503, "refused");
        assert_eq!(other.count(), 2);
        occupy(&other, 2);
        let refusal = up.browser().post("/_roost/count", "");
        assert_eq!(refusal.header("retry-after"), Some("1"));
        refusal.failed(503, "refused");
        wait_until("a bid is shed", || bid().header("x-roost-no-bid") == Some("overload"));
        go_on.open();
    });
    assert_eq!(hot.count(), 2);
    wait_until("bids are made again", || bid().status() == 200);
}
