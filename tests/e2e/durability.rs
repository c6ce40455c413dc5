//! From the store, through the queue, to the master, and back after a restart.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::Value;

use crate::support::*;

fn consistency(site: &impl Site, args: &[&str]) -> Output {
    let router = site.router().to_string();
    run(&[&["bench", "consistency", "--timeout", "60s", "--router", &router], args].concat())
}

fn master(site: &impl Site) -> BTreeMap<String, String> {
    let lines = site.admin().get("/v1/keys?source=master").ok().text();
    let pair = |line: &Value| (line["key"].text().into(), line["value"].text().into());
    json_lines(&lines).iter().map(pair).collect()
}

/// Waits for a flush that began after this call, and returns the master writes so far.
fn next_flush(site: &impl Site) -> u64 {
    let last = || site.view()["last_flush"].clone();
    let before = last()["number"].as_u64().unwrap_or(0);
    wait_until("a whole flush has run", || last()["number"].as_u64() >= Some(before + 2));
    last()["written_total"].number()
}

#[test]
fn every_count_on_up_is_consistent_and_survives_kill_9() {
    let mut up = Up::start(Options::default().set("cluster.slots", "").set("flush_every", "1s"));
    let saved = up.dir.path("counts.jsonl");
    consistency(&up, &["--clients", "100", "--requests", "100", "--save", &saved]).success();
    up.restart();
    consistency(&up, &["--verify", &saved]).success();
    let keys = up.export();
    assert_eq!(keys.matches(r#":count","value":"100","#).count(), 100);

    // The check notices one count that is set back.
    let first: Value = serde_json::from_str(keys.lines().next().unwrap()).unwrap();
    up.store("node-1").set(first["key"].text(), "99");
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
    assert_eq!(cluster.export().matches(r#""value":"100","#).count(), 100);
}

#[test]
fn ten_thousand_writes_in_an_interval_make_one_master_write() {
    on_both_backends(Options::default().set("flush_every", "1h"), |up| {
        wait_until("the first flush is over", || up.view()["last_flush"]["number"] == 1);
        let (key, mut store) = (up.key_on("node-1", "k"), up.store("node-1"));
        for number in 1..=10_000 {
            store.set_noreply(&key, &number.to_string());
            if number % 100 == 0 {
                store.sync();
            }
        }
        assert_eq!(up.view()["queue_depth"], 1);
        assert!(master(up).is_empty());

        // Ends the interval.
        up.process.terminate();
        up.restart_with("flush_every", "100ms");
        assert_eq!(next_flush(up), 1);
        assert_eq!(master(up), [(key, "10000".into())].into());
        assert_eq!(up.view()["queue_depth"], 0);
    });
}

#[test]
fn a_write_made_during_a_flush_is_not_lost() {
    let (queue, stored) = (Redis::start(), Redis::start());
    let (mid_flush, release) = (Latch::default(), Latch::default());
    let hold_the_flush = move |_, piece: &[u8]| {
        if String::from_utf8_lossy(piece).contains("first value") {
            mid_flush.open();
            release.wait();
        }
        true
    };
    let server = stored.address();
    let relay = relay(move || (server, hold_the_flush));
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
        let key = up.key_on("node-1", "k");
        let (mut store, done) = (up.store("node-1"), AtomicBool::new(false));
        store.set(&key, "0");
        let (started, increments) = (std::time::Instant::now(), format!("incr {key} 1\r\n"));
        let in_master = || master(up).get(&key).map(|text| text.parse::<u64>().unwrap());
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::SeqCst) && started.elapsed() < TIMEOUT {
                    store.script(&increments.repeat(10));
                }
            });
            let mut seen = None;
            for _ in 0..5 {
                let newer = || Some(in_master()).filter(|n| *n > seen);
                seen = wait_for("a newer count is flushed", newer);
            }
            done.store(true, Ordering::SeqCst);
        });
        assert!(started.elapsed() < TIMEOUT, "the writer paused");
    });
}

#[test]
fn a_replicated_key_and_its_delete_show_on_the_other_node() {
    let options = Options::default().set("cluster.replicated_key_prefixes", "cat");
    on_both_backends(options.set("flush_every", "100ms"), |up| {
        let (mut one, mut two) = (up.store("node-1"), up.store("node-2"));
        one.set("catalogue", "old");
        wait_until("node-2 has the key", || two.get("catalogue").is_some());
        two.set("catalogue", "new");
        wait_until("node-1 has the newer value", || one.get("catalogue").unwrap() == "new");
        assert_eq!(one.ask("delete catalogue"), "DELETED");
        wait_until("node-2 has the delete", || two.get("catalogue").is_none());
        next_flush(up);
        assert_eq!((one.get("catalogue"), master(up).len()), (None, 0));
    });
}

#[test]
fn sigterm_ships_every_write() {
    on_both_backends(Options::default().set("durability", "local"), |up| {
        let user = up.user_on("node-1");
        let set = |n| format!("set {{{user}}}:{n} 0 0 1 noreply\r\nx\r\nms plain{n} 1 q\r\ny\r\n");
        assert_eq!(up.store("node-1").script(&(0..500).map(set).collect::<String>()), "");
        assert!(up.process.terminate().success());
        assert!(!std::fs::exists(up.dir.path("data/node-1.sock")).unwrap());
        up.restart();
        assert_eq!(up.export().lines().count(), 1000);
    });
}
