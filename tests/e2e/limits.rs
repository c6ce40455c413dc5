//! Each limit: what is at it passes, and what is past it is refused without a wait for the rest.

use std::thread;

use serde_json::json;

use crate::bids::{GZIP, auction, banner};
use crate::support::*;

#[test]
fn keys_values_and_lines() {
    let up = Up::start(Options::default());
    for user in [up.user_on("node-1"), up.user_on("node-2")] {
        let (key, mut store) = (format!("{:k<250}", format!("{{{user}}}")), up.store("node-1"));
        store.set(&key, "kept");
        assert_contains(&store.try_set(&format!("{key}k"), "x"), "CLIENT_ERROR");
        assert_contains(&store.ask(&format!("get {key}k")), "CLIENT_ERROR");
        // Answered before the value is sent, which is then skipped.
        let refusal = store.ask(&format!("set {key} 0 0 1048577"));
        assert_eq!(refusal, "SERVER_ERROR object too large for cache");
        store.wire.send("x".repeat(1_048_577) + "\r\n");
        assert_eq!(store.get(&key).unwrap(), "kept");
    }
    for endless in ["x".repeat(3000), format!("get {}", "k ".repeat(132_000))] {
        let mut wire = up.store("node-1").wire;
        // The node may close before it has read all.
        let _ = wire.try_send(endless);
        assert_eq!(wire.rest(), b"CLIENT_ERROR line too long\r\n");
    }
}

#[test]
fn headers() {
    let (app, up) = behind_roost(Options::default(), |exchange| exchange.ok(""));
    let send = |headers: &str| {
        Wire::tcp(up.router()).send(format!("GET / HTTP/1.1\r\nHost: h\r\n{headers}")).reply()
    };
    send(&format!("Big: {}\r\n\r\n", "x".repeat(65_400))).ok();
    send(&format!("Big: {}", "x".repeat(66_000))).expect(431);
    send(&("A: 1\r\n".repeat(99) + "\r\n")).ok();
    send(&("A: 1\r\n".repeat(100) + "\r\n")).expect(431);
    assert_eq!(app.requests().len(), 2);
}

#[test]
fn bodies_before_and_after_gzip() {
    let options = Options::default().set("topics.public", "t").set("limits.body_bytes", 10_000);
    let up = Up::start(options.set("limits.inflated_bytes", 50_000));
    let padded = |size: usize| format!("{:size$}", banner(json!({})));
    auction(&up, &[], padded(10_000)).ok();
    auction(&up, GZIP, gzip(padded(50_000))).ok();
    auction(&up, GZIP, gzip(padded(50_001))).failed(413, "refused");

    let (router, admin) = (up.router(), up.admin_address());
    let routes = [(router, "/openrtb2/bid"), (router, "/_roost/events/t"), (admin, "/v1/events/t")];
    for (address, path) in routes {
        let head =
            |framing| format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n\r\n");
        Wire::tcp(address).send(head("Content-Length: 10001")).reply().failed(413, "refused");
        let mut unfinished = Wire::tcp(address);
        unfinished.send(head("Transfer-Encoding: chunked")).send_chunk(padded(10_001));
        unfinished.reply().failed(413, "refused");
        // Also for a client that reads only when it has sent all.
        Client::new(address).post(path, vec![b' '; 8 << 20]).failed(413, "refused");
    }
}

#[test]
fn json_depth_and_event_size() {
    let up = Up::start(Options::default());
    let nested = |depth: usize| {
        let inner = "[".repeat(depth - 1) + &"]".repeat(depth - 1);
        banner(json!({"ext": "@"})).replace("\"@\"", &inner)
    };
    auction(&up, &[], nested(64)).ok();
    up.publish("t", nested(64));
    for depth in [65, 30_000] {
        auction(&up, &[], nested(depth)).refused(400, "64");
        up.try_publish("t", nested(depth)).failed(400, "refused");
    }
    let large = json!({"text": "x".repeat(65_536)}).to_string();
    up.try_publish("t", large).refused(400, "65536");
}

#[test]
fn http_connections() {
    let up = Up::start(Options::default().set("limits.connections", 8));
    let mut browsers: Vec<Client> = (0..8).map(|_| up.browser()).collect();
    browsers.iter_mut().for_each(|browser| assert_eq!(browser.count(), 1));
    let refusal = up.browser().post("/_roost/count", "").failed(503, "refused");
    assert_eq!(refusal, "too many connections");
    assert_eq!(browsers[0].count(), 2);
    browsers.pop();
    wait_until("there is room again", || up.browser().get("/_roost/count").status() == 200);
}

#[test]
fn store_connections() {
    let options = Options::default().set("limits.connections", 8).set("memcached", "127.0.0.1:0");
    let up = Up::start(options);
    let mut stores: Vec<Memcached> = (0..8).map(|_| up.store("node-1")).collect();
    stores.iter_mut().for_each(|store| store.set("k", "x"));
    let tcp = up.process.address("/nodes/0/memcached");
    for mut extra in [up.store("node-1"), Memcached::tcp(tcp)] {
        assert_eq!(extra.wire.rest(), b"ERROR Too many open connections\r\n");
    }
    stores.pop();
    wait_until("there is room again", || stores[0].stat("curr_connections") == 7);
    assert_eq!(up.store("node-1").get("k").unwrap(), "x");
}

#[test]
fn requests_in_flight() {
    let release = Latch::default();
    let options = Options::default().set("identity.header", "user");
    let options = options.set("limits.requests", 3).set("limits.requests_per_user", 2);
    let (app, up) = behind_roost(options.set("nodes", 1), release.holding_replies());
    let get = |user: &str| up.browser().request("GET", "/", &[&format!("user: {user}")], "");
    thread::scope(|scope| {
        (0..2).for_each(|_| drop(scope.spawn(|| get("ann").ok())));
        wait_until("the app holds two requests", || app.requests().len() == 2);
        get("ann").refused(503, "this user");
        scope.spawn(|| get("bob").ok());
        wait_until("the app holds three requests", || app.requests().len() == 3);
        get("cy").refused(503, "overloaded");
        release.open();
    });
    get("cy").ok();
}

#[test]
fn a_full_node_takes_no_more_from_users_and_is_still_watched_and_managed() {
    let release = Latch::default();
    let options = Options::default().set("limits.requests", 1);
    let (app, up) = behind_roost(options.set("nodes", 1), release.holding_replies());
    let task = r#"register task Views {
      window("views", range 1 hours, every event)
      -> group by u = $.user into {user: u, value: count($)}
      -> tofeature("views");
    }"#;
    let (publish, probe, nodes, submit, erase) = thread::scope(|scope| {
        scope.spawn(|| up.browser().get("/").ok());
        wait_until("the app holds a request", || app.requests().len() == 1);
        let mut admin = up.admin();
        let replies = (
            admin.post("/v1/events/views", r#"{"user":"ann"}"#),
            admin.get("/readyz"),
            admin.get("/v1/nodes"),
            admin.post("/v1/tasks", task),
            admin.delete("/v1/users/ann"),
        );
        release.open();
        replies
    });
    publish.refused(503, "overloaded");
    probe.ok();
    assert_eq!(nodes.ok().json()["unreachable"], json!([]));
    submit.ok();
    erase.ok();
}

#[test]
fn unshipped_bytes() {
    let options = Options::default().set("durability", "local");
    // A write at the cap waits for room until the backend is known to be failing.
    let options = options.set("backend.timeout", "").set("limits.unshipped_bytes", "2MiB");
    let (redis, up) = Up::on_redis(options.set("nodes", 1));
    let (mut store, value) = (up.store("node-1"), "x".repeat(100_000));
    redis.process().pause();
    let replies = (0..40).map(|number| store.try_set(&format!("{{ann}}:{number}"), &value));
    let replies: Vec<String> = replies.collect();
    let stored = replies.iter().take_while(|reply| *reply == "STORED").count();
    assert!((19..=22).contains(&stored), "{replies:?}");
    assert_contains(&replies[39], "SERVER_ERROR");
    assert_eq!(store.get("{ann}:0"), Some(value.clone()));

    redis.process().resume();
    store.sync();
    store.set("{ann}:after", &value);
    assert_eq!(up.export().lines().count(), stored + 1);
}
