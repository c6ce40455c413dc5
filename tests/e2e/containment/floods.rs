//! Many large bodies and values at once.

use std::net::SocketAddr;
use std::thread;

use serde_json::json;

use super::{MARGIN_MIB, MIB, confined_up, metric, while_counting};
use crate::bids::{auction, banner};
use crate::support::*;

fn post(path: &str, header: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head = format!(
        "POST {path} HTTP/1.1\r\nHost: localhost\r\n{header}\r\nContent-Length: {length}\r\n\r\n"
    );
    [head.as_bytes(), body].concat()
}

/// Opens `count` connections, and then sends the request on each.
fn flood(address: SocketAddr, count: usize, request: &[u8]) -> Vec<Wire> {
    let mut callers = Vec::from_iter((0..count).map(|_| Wire::tcp(address)));
    callers.iter_mut().for_each(|caller| _ = caller.send(request));
    callers
}

fn largest_value() -> Vec<u8> {
    vec![b'v'; MIB as usize]
}

#[test]
fn bids_that_inflate_a_thousandfold_are_shed() {
    let (up, confined, _redis) = confined_up(Options::default());
    let bomb = gzip(banner(json!({"ext": {"padding": "x".repeat(4_190_000)}})));
    let request = post("/openrtb2/bid", "Content-Encoding: gzip", &bomb);
    while_counting(&up, || {
        let mut callers = flood(up.router(), 600, &request);
        auction(&up, &["Content-Encoding: gzip"], gzip(banner(json!({})))).ok();
        let statuses = Vec::from_iter(callers.iter_mut().map(|it| it.reply().status()));
        assert!(statuses.iter().all(|it| matches!(it, 200 | 204)), "{statuses:?}");
        assert!(statuses.contains(&200));
    });
    confined.assert_grew_at_most(MARGIN_MIB);
    assert!(metric(&up, "roost_in_flight_refusals_total") > Some(0.0));
    wait_until("all room is back", || metric(&up, "roost_in_flight_bytes") == Some(0.0));
}

#[test]
fn large_publishes_wait_their_turn() {
    let (up, confined, _redis) = confined_up(Options::default());
    let broken = gzip(format!("{{\"user\":\"ann\",\"text\":\"{}", "x".repeat(4_000_000)));
    let request = post("/v1/events/big", "Content-Encoding: gzip", &broken);
    while_counting(&up, || {
        for caller in &mut flood(up.admin_address(), 30, &request) {
            caller.reply().refused(400, "line 1");
        }
    });
    confined.assert_grew_at_most(MARGIN_MIB);
}

#[test]
fn clients_that_do_not_read_another_nodes_values_hold_little() {
    let (up, confined, _redis) = confined_up(Options::default());
    let key = up.key_on("node-2", "large");
    up.store("node-2").set(&key, largest_value());
    let get = format!("get{}\r\n", format!(" {key}").repeat(300));
    while_counting(&up, || {
        let mut deaf = Vec::from_iter((0..10).map(|_| up.store("node-1")));
        for client in &mut deaf {
            client.wire.send(&get);
        }
        assert_eq!(up.store("node-1").try_get(&key), Ok(Some(largest_value())));

        let mut reader = up.store("node-1").wire;
        reader.send(&get);
        for _ in 0..300 {
            assert_eq!(reader.line().unwrap(), format!("VALUE {key} 0 {MIB}"));
            assert!(reader.bytes(MIB as usize + 2).unwrap().ends_with(b"v\r\n"));
        }
        assert_eq!(reader.line().unwrap(), "END");
    });
    confined.assert_grew_at_most(MARGIN_MIB);
}

#[test]
fn many_large_sets_take_turns_and_an_app_goes_on() {
    let app = App::start(|exchange| {
        let (mut store, key) = (exchange.store(), exchange.key("n"));
        let count = store.get(&key).map_or(1, |it| it.parse::<u64>().unwrap() + 1).to_string();
        store.set(&key, &count);
        exchange.ok(count);
    });
    let (up, confined, _redis) = confined_up(Options::default().set("app", &app.address));
    // Half of them are forwarded.
    let keys = ["node-1", "node-2"].map(|node| up.key_on(node, "large"));
    let (socket, value) = (up.socket("node-1"), largest_value());
    thread::scope(|scope| {
        let writers = Vec::from_iter(keys.iter().cycle().take(100).map(|key| {
            let head = format!("set {key} 0 0 {MIB}\r\n");
            let (mut wire, value) = (Wire::unix(&socket), &value);
            scope.spawn(move || {
                for _ in 0..3 {
                    wire.send(&head).send(value).send("\r\n");
                }
                (0..3).for_each(|_| assert_eq!(wire.line().unwrap(), "STORED"));
            })
        }));
        let mut visitor = up.browser();
        for count in (1..).take_while(|_| writers.iter().any(|it| !it.is_finished())) {
            assert_eq!(visitor.get("/").ok().text(), count.to_string());
        }
    });
    confined.assert_grew_at_most(MARGIN_MIB);
}

#[test]
fn small_batches_of_many_events_take_turns() {
    let (up, confined, _redis) = confined_up(Options::default());
    let request = post("/v1/events/empty", "Content-Encoding: gzip", &gzip("{}\n".repeat(5400)));
    let mut callers = Vec::from_iter((0..300).map(|_| Wire::tcp(up.admin_address())));
    while_counting(&up, || {
        for caller in &mut callers {
            caller.send(&request);
        }
        wait_until("some have been stored", || {
            metric(&up, "roost_topic_published_total") > Some(50_000.0)
        });
    });
    confined.assert_grew_at_most(MARGIN_MIB);
}

#[test]
fn neither_slow_writers_nor_a_slow_app_fail_other_requests() {
    let (latch, held) = (Latch::default(), "/held");
    let app = App::start(move |exchange| {
        let length = exchange.body().len();
        if exchange.request.target() == held {
            latch.wait();
        }
        exchange.ok(length.to_string());
    });
    let (up, _, _redis) =
        confined_up(Options::default().set("app", &app.address).set("timeouts.gate", "3s"));
    // They take all the room, and trickle so that they never stall.
    let mut slow = Vec::from_iter((0..4).map(|_| up.store("node-1").wire));
    for writer in &mut slow {
        writer.send("set slow 0 0 500000\r\n").send(vec![b'v'; 20_000]);
    }
    let mut trickle = || slow.iter_mut().for_each(|writer| _ = writer.try_send("v"));
    wait_until("no room is left", || {
        trickle();
        metric(&up, "roost_in_flight_bytes{share=\"store\"") >= Some(4.0 * MIB as f64)
    });
    thread::scope(|scope| {
        let mut store = up.store("node-1");
        store.set_noreply("whole", &"v".repeat(70_000));
        let visitor = scope.spawn(|| up.browser().get("/").ok());
        wait_until("the visitor is served", || {
            trickle();
            visitor.is_finished()
        });
        assert_eq!(store.get("whole").map(|it| it.len()), Some(70_000));
    });

    let mut uploads = flood(up.router(), 50, &post(held, "Accept: */*", &[b'x'; 60_000]));
    wait_until("the app has them all", || app.requests().len() > uploads.len());
    latch.open();
    uploads.iter_mut().for_each(|upload| assert_eq!(upload.reply().ok().text(), "60000"));
}
