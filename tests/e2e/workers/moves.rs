//! A worker leaves a node that dies, stops or stays overloaded, and misses nothing.

use serde_json::{Value, json};

use super::{RELAY, Workers, numbered};
use crate::support::*;

/// The events are spread over all slots.
fn of_users(numbers: std::ops::Range<u64>) -> Value {
    numbers.map(|n| json!({"user": n, "n": n})).collect()
}

fn node_of(worker: &Value) -> String {
    worker["node"].text().into()
}

#[test]
fn after_kill_9_it_runs_elsewhere_and_emits_each_logged_event_once() {
    let mut cluster =
        Cluster::start(&["a", "b", "c"], Options::default().set("cluster.lease", "3s"));
    let mut home = node_of(&cluster.deploy("w", RELAY));
    for round in 0..2 {
        cluster.publish("in", of_users(round * 300..round * 300 + 100));
        cluster.numbers("out", round as usize * 300 + 100);
        // These are logged, but have yet to reach the worker.
        cluster.publish("in", of_users(round * 300 + 100..round * 300 + 200));
        cluster.kill_node(&home);
        let moved = cluster.await_worker("w", |it| it["state"] == "running" && it["node"] != home);
        assert_contains(moved["explanation"].text(), "had left");
        home = node_of(&moved);
        cluster.wait_settled();
        cluster.publish("in", of_users(round * 300 + 200..round * 300 + 300));
    }
    assert_eq!(cluster.numbers("out", 600), Vec::from_iter(0..600));
}

#[test]
fn a_pinned_worker_is_away_only_while_its_node_is_and_emits_nothing_twice() {
    let mut cluster = Cluster::start(&["a", "b"], Options::default());
    let logging = RELAY.replace("emit(", "console.log(row.n); emit(");
    assert_eq!(cluster.deploy("w?node=b", &logging)["node"], "b");
    cluster.publish("in", numbered([1]));
    cluster.numbers("out", 1);
    cluster.stop_node("b");
    cluster.publish("in", numbered([2]));
    cluster.numbers("out", 2);
    cluster.run(&["worker", "list"]).prints("a (pinned to b)");
    cluster.add_node("b");
    cluster.await_worker("w", |it| it["node"] == "b" && it["state"] == "running");
    cluster.publish("in", numbered([3]));
    assert_eq!(cluster.numbers("out", 3), [1, 2, 3]);
    let mut log = cluster.log_of("w");
    log.retain(|line| !matches!(line.as_str(), "1" | "2"));
    assert_eq!(log, ["(starting)", "(stopped)", "(starting)", "3"]);
}

#[test]
fn a_worker_and_a_task_leave_a_node_that_stays_overloaded() {
    let options = Options::default().set("placement.patience", "1s");
    let mut cluster = Cluster::start(&["narrow"], options.set("placement.network", "1B"));
    cluster.deploy("w", RELAY);
    cluster.submit("CREATE QUERY q AS SELECT n FROM \"in\"");
    cluster.publish("in", of_users(0..50));
    cluster.add_node_with("wide", &cluster.options.clone().set("placement.network", ""));
    let moved = cluster.await_worker("w", |it| it["node"] == "wide");
    assert_contains(moved["explanation"].text(), "stayed overloaded");
    wait_until("the task has moved", || cluster.task("q")["nodes"] == json!(["wide"]));
    cluster.publish("in", of_users(50..100));
    for topic in ["out", "q"] {
        assert_eq!(cluster.numbers(topic, 100), Vec::from_iter(0..100));
    }
}
