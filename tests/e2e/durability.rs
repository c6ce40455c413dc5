//! From the store, through the queue, to the master, and back after a restart.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::Value;

use crate::support::{
    Cluster, Latch, Options, Output, PATIENCE, Redis, Site, Up, run, wait_for, wait_until,
};

fn on_both_backends(options: Options, check: impl Fn(Up)) {
    check(Up::start(options.clone()));
    let redis = Redis::start();
    check(Up::start(options.set("redis", redis.url())));
}

fn consistency(site: &impl Site, args: &[&str]) -> Output {
    let router = site.router().to_string();
    run(&[&["bench", "consistency", "--timeout", "60s", "--router", &router], args].concat())
}

fn master(site: &impl Site) -> BTreeMap<String, String> {
    let lines = site.admin().get("/v1/keys?source=master").ok().text();
    let text = |field: &Value| field.as_str().unwrap().to_owned();
    let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.map(|line| (text(&line["key"]), text(&line["value"]))).collect()
}

/// Waits for a flush that began after this call, and returns the master writes so far.
fn next_flush(site: &impl Site) -> u64 {
    let last = || site.view()["last_flush"].clone();
    let before = last()["number"].as_u64().unwrap_or(0);
    wait_until("a whole flush has run", || last()["number"].as_u64() >= Some(before + 2));
    last()["written_total"].as_u64().unwrap()
}

#[test]
fn every_count_on_up_is_consistent_and_survives_kill_9() {
    let mut up = Up::start(Options::default().set("cluster.slots", "").set("flush_every", "1s"));
    let saved = up.dir.path("counts.jsonl");
    consistency(&up, &["--clients", "100", "--requests", "100", "--save", &saved]).success();
    up.restart();
    consistency(&up, &["--verify", &saved]).success();
    let keys = up.run(&["export"]).success();
    assert_eq!(keys.matches(r#":count","value":"100","#).count(), 100);

    // The check has teeth: it notices one count that is set back.
    let first: Value = serde_json::from_str(keys.lines().next().unwrap()).unwrap();
    up.store("node-1").set(first["key"].as_str().unwrap(), "99");
    consistency(&up, &["--verify", &saved]).failure();
}

#[test]
fn every_count_on_separate_processes_is_consistent_and_survives_kill_9() {
    let options = Options::default().set("flush_every", "1s").set("cluster.lease", "5s");
    let mut cluster = Cluster::start(&["a", "b"], options.set("threads", 1));
    let saved = cluster.dir.path("counts.jsonl");
    consistency(&cluster, &["--clients", "100", "--requests", "100", "--save", &saved]).success();
    cluster.nodes.clear();
    cluster.router.kill();
    cluster.master_sync.kill();
    cluster.redis.restart();
    let cluster = Cluster::spawn(cluster.redis, &["a", "b"], cluster.options);
    cluster.wait_settled();
    consistency(&cluster, &["--verify", &saved]).success();
    assert_eq!(cluster.run(&["export"]).success().matches(r#""value":"100","#).count(), 100);
}

#[test]
fn ten_thousand_writes_in_an_interval_make_one_master_write() {
    on_both_backends(Options::default().set("flush_every", "1h"), |mut up| {
        wait_until("the first flush is over", || up.view()["last_flush"]["number"] == 1);
        let (key, mut store) = (format!("{{{}}}:k", up.user_on("node-1")), up.store("node-1"));
        for number in 1..=10_000 {
            store.set_noreply(&key, &number.to_string());
            if number % 100 == 0 {
                store.sync();
            }
        }
        assert_eq!(up.view()["queue_depth"], 1);
        assert!(master(&up).is_empty());

        // Ends the interval.
        up.process.terminate();
        up.options = up.options.clone().set("flush_every", "100ms");
        up.restart();
        assert_eq!(next_flush(&up), 1);
        assert_eq!(master(&up), [(key, "10000".into())].into());
        assert_eq!(up.view()["queue_depth"], 0);
    });
}

/// A relay to `server` that, when `marker` passes, opens `reached` and waits for `release`.
fn tripwire(
    server: SocketAddr,
    marker: &'static str,
    reached: Latch,
    release: Latch,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let relay = move |mut from: TcpStream, mut to: TcpStream| {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(bytes @ 1..) = from.read(&mut buffer) {
            if String::from_utf8_lossy(&buffer[..bytes]).contains(marker) {
                reached.open();
                release.wait();
            }
            let Ok(()) = to.write_all(&buffer[..bytes]) else { return };
        }
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(server) else { return };
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                let relay = relay.clone();
                thread::spawn(move || relay(from, to));
            }
        }
    });
    address
}

#[test]
fn a_write_made_during_a_flush_is_not_lost() {
    let (queue, stored) = (Redis::start(), Redis::start());
    let (mid_flush, release) = (Latch::default(), Latch::default());
    let relay = tripwire(stored.address(), "first value", mid_flush.clone(), release.clone());
    let options = Options::default().set("redis", queue.url()).set("flush_every", "100ms");
    let up = Up::start(options.set("master_redis", format!("redis://{relay}")));
    let mut store = up.store("node-1");
    store.set("{ann}:k", "first value");
    mid_flush.wait();
    store.set("{ann}:k", "second value");
    store.sync();
    release.open();
    assert_eq!(next_flush(&up), 2);
    assert_eq!(master(&up)["{ann}:k"], "second value");
}

#[test]
fn a_key_written_without_pause_reaches_the_master_each_interval() {
    on_both_backends(Options::default().set("flush_every", "100ms"), |up| {
        let key = format!("{{{}}}:k", up.user_on("node-1"));
        let (mut store, done) = (up.store("node-1"), AtomicBool::new(false));
        store.set(&key, "0");
        let (started, increments) = (std::time::Instant::now(), format!("incr {key} 1\r\n"));
        let in_master = || master(&up).get(&key).map(|text| text.parse::<u64>().unwrap());
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::SeqCst) && started.elapsed() < PATIENCE {
                    store.script(&increments.repeat(10));
                }
            });
            let mut seen = None;
            for _ in 0..5 {
                seen = wait_for("a newer count is flushed", || {
                    Some(in_master()).filter(|n| *n > seen)
                });
            }
            done.store(true, Ordering::SeqCst);
        });
        assert!(started.elapsed() < PATIENCE, "the writer paused");
    });
}

#[test]
fn a_shared_key_and_its_delete_show_on_the_other_node() {
    on_both_backends(Options::default().set("flush_every", "100ms"), |up| {
        let (mut one, mut two) = (up.store("node-1"), up.store("node-2"));
        one.set("catalogue", "old");
        wait_until("node-2 has the key", || two.get("catalogue").is_some());
        two.set("catalogue", "new");
        wait_until("node-1 has the newer value", || one.get("catalogue").unwrap() == "new");
        assert_eq!(one.ask("delete catalogue"), "DELETED");
        wait_until("node-2 has the delete", || two.get("catalogue").is_none());
        next_flush(&up);
        assert_eq!((one.get("catalogue"), master(&up).len()), (None, 0));
    });
}

#[test]
fn sigterm_ships_every_write() {
    on_both_backends(Options::default().set("durability", "local"), |mut up| {
        let user = up.user_on("node-1");
        let set = |n| format!("set {{{user}}}:{n} 0 0 1 noreply\r\nx\r\nms shared{n} 1 q\r\ny\r\n");
        assert_eq!(up.store("node-1").script(&(0..500).map(set).collect::<String>()), "");
        assert!(up.process.terminate().success());
        assert!(!std::fs::exists(up.dir.path("data/node-1.sock")).unwrap());
        up.restart();
        assert_eq!(up.run(&["export"]).success().lines().count(), 1000);
    });
}
