//! The bytes between nodes, counted by a relay in front of each.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::{RELAY, Workers, append};
use crate::support::*;

const EVENTS: u64 = 30_000;

fn start_relay(target: Arc<OnceLock<SocketAddr>>, bytes: Arc<AtomicU64>) -> SocketAddr {
    let count = move |_, piece: &[u8]| {
        bytes.fetch_add(piece.len() as u64, Ordering::Relaxed);
        true
    };
    relay(move || (*target.wait(), count.clone()))
}

fn readings(numbers: std::ops::Range<u64>) -> String {
    let reading = |n| {
        let temperature = if n % 100 == 0 { 80 } else { 20 };
        format!(r#"{{"n":{n},"Temp":{temperature},"room":"library","humidity":41.5,"battery":87}}"#)
            + "\n"
    };
    numbers.map(reading).collect()
}

/// A source on one node feeds a worker on the other, and 1% of its events pass the filter. Gives
/// all bytes to and from both nodes meanwhile, and the worker's explanation.
fn bytes_between_nodes(filters_at_source: bool) -> (u64, String) {
    let (dir, bytes) = (TempDir::default(), Arc::new(AtomicU64::new(0)));
    let file = dir.write("readings.jsonl", "");
    let options = Options::default()
        .set("sources", format!("in@source=file:{file}"))
        .set("placement.patience", "1h")
        .set("placement.filter_at_source", filters_at_source);
    let mut cluster = Cluster::spawn(Redis::start(), &[], options);
    for name in ["home", "source"] {
        let target = Arc::new(OnceLock::new());
        let relay = start_relay(target.clone(), bytes.clone());
        cluster.add_node_with(name, &cluster.options.clone().set("advertise", relay));
        target.set(cluster.node(name).address("/nodes/0/listen")).unwrap();
    }
    cluster.wait_settled_on(&["home", "source"]);
    let worker = cluster.deploy("w?node=home", &RELAY.replace("n >= 0", "Temp > 50"));
    append(&file, readings(0..1));
    cluster.numbers("out", 1);

    let from_log = || cluster.get_json("/v1/nodes")["nodes"][0]["events"]["read_from_log"].number();
    let (from_log_before, before) = (from_log(), bytes.load(Ordering::Relaxed));
    append(&file, readings(1..EVENTS + 1));
    let numbers = cluster.numbers("out", 1 + EVENTS as usize / 100);
    let counted = bytes.load(Ordering::Relaxed) - before;
    assert_eq!(numbers, Vec::from_iter((0..=EVENTS).step_by(100)));
    assert!(from_log() - from_log_before < EVENTS / 10, "the events went round the relays");
    (counted, worker["explanation"].text().into())
}

#[test]
fn a_filter_that_passes_1_in_100_saves_over_nine_tenths_of_the_bytes() {
    let ((raw, explanation), (filtered, _)) =
        (bytes_between_nodes(false), bytes_between_nodes(true));
    assert_contains(&explanation, "all on home");
    println!("raw {raw} bytes, filtered {filtered} bytes");
    assert!(raw >= 10 * filtered, "raw {raw}, filtered {filtered}");
}

#[test]
fn a_pinned_workers_query_goes_to_its_source_once_that_is_cheaper() {
    let dir = TempDir::default();
    let file = dir.write("readings.jsonl", "");
    let options = Options::default().set("sources", format!("in@source=file:{file}"));
    let cluster = Cluster::start(&["home", "source"], options.set("placement.patience", "1s"));
    let rare = r#"SELECT b.n FROM "in" a, "in" b WHERE a.n = b.n AND a.Temp + b.Temp > 100"#;
    cluster.deploy("w?node=home", &RELAY.replace(r#"SELECT n FROM "in" WHERE n >= 0"#, rare));
    let sent = std::cell::Cell::new(0);
    let send = || append(&file, readings(sent.get()..sent.replace(sent.get() + 20) + 20));
    cluster.await_worker("w", |worker| {
        send();
        worker["explanation"].text().contains("all on source  (chosen)")
    });
    (0..50).for_each(|_| send());
    let expected = Vec::from_iter((0..sent.get()).step_by(100));
    assert_eq!(cluster.numbers("out", expected.len()), expected);
    assert_eq!(cluster.log_of("w"), ["(starting)"], "the worker itself stays");
}
