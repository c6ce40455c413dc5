//! Events that multiply, and tasks that outgrow `flow.memory`.

use serde_json::{Value, json};

use super::{Confined, MARGIN_MIB, MIB, confined_up, metric, while_counting};
use crate::flows::COUNT;
use crate::support::*;
use crate::workers::{RELAY, Workers};

const FLOW_MEMORY_MIB: u64 = 48;
const BOUND_MIB: u64 = FLOW_MEMORY_MIB + MARGIN_MIB;

fn start() -> (Up, Confined, Redis) {
    start_with(FLOW_MEMORY_MIB)
}

fn start_with(flow_memory_mib: u64) -> (Up, Confined, Redis) {
    // An app turns the example tasks off. Nothing calls it.
    let options = Options::default().set("nodes", 1).set("app", reserved_address());
    confined_up(options.set("counter", true).set("flow.memory", flow_memory_mib * MIB))
}

fn task(window: &str, operators: &str) -> String {
    format!("register task T {{ window('in', {window}) -> {operators} }}")
}

fn task_mib(up: &Up) -> Option<f64> {
    metric(up, "roost_node_task_bytes").map(|bytes| bytes / MIB as f64)
}

fn await_reason(up: &Up) -> String {
    let set_aside = up.await_topic("set-aside", 1);
    assert_eq!(set_aside.len(), 1);
    set_aside[0].to_string()
}

#[test]
fn an_event_that_two_expands_multiply_is_set_aside_also_after_a_restart() {
    let (mut up, confined, _redis) = start();
    up.submit(&task(
        "range 1 hour, every event",
        "expand a = $.items into {$.user, $.items, a} -> expand b = $.items into {$.user, $.a, b}
         -> group by $.user into {$.user, value: count($)} -> tofeature('pairs')",
    ));
    let order = |items: u32| json!({"user": "ann", "items": Vec::from_iter(0..items)});
    while_counting(&up, || {
        [2, 10_000, 3].into_iter().for_each(|items| up.publish("in", order(items)));
        assert_contains(&await_reason(&up), "one record would become over 100000 rows");
    });
    assert_eq!(up.feature("ann", "pairs"), 13);
    assert_eq!(up.task("T")["state"], "running");
    confined.assert_grew_at_most(BOUND_MIB);

    up.restart();
    let confined = Confined::new(&up.process);
    up.publish("in", order(1));
    assert_eq!(up.feature("ann", "pairs"), 14);
    confined.assert_grew_at_most(BOUND_MIB);
}

#[test]
fn an_event_that_unrolls_into_copies_of_itself_is_set_aside() {
    let (up, confined, _redis) = start();
    up.submit(&task("range 100 ms", "expand unroll $.items -> tostream"));
    while_counting(&up, || {
        let large = json!({"user": "ann", "text": "x".repeat(40_000), "items": vec![0; 11_000]});
        up.publish("in", json!([large, {"user": "ann", "items": [1, 2]}]));
        assert_contains(&await_reason(&up), "over 16 MiB of rows");
        assert_eq!(column(&up.await_topic("T", 2), "items"), [1, 2]);
    });
    confined.assert_grew_at_most(BOUND_MIB);
}

#[test]
fn a_user_who_crowds_a_self_join_is_left_out_alone() {
    // The 100,000 pairs that a key may have take a good part of this.
    let (up, confined, _redis) = start_with(96);
    up.submit(&task(
        "range 1 hour, every event",
        "join b in window('in', range 1 hour, every event) where b.user == $.user into {$.user}
         -> group by $.user into {$.user, value: count($)} -> tofeature('pairs')",
    ));
    let events = |user, count| Value::from(vec![json!({"user": user}); count]);
    while_counting(&up, || {
        (0..13).for_each(|_| up.publish("in", events("eve", 100)));
        up.publish("in", events("ann", 3));
        wait_until("ann's pairs are counted", || up.feature("ann", "pairs") == 9);
        assert_contains(&up.await_topic("set-aside", 1)[0].to_string(), "over 100000 pairs");
    });
    assert_eq!(up.feature("eve", "pairs"), Value::Null);
    assert_eq!(up.task("T")["state"], "running");
    confined.assert_grew_at_most(96 + MARGIN_MIB);
}

/// Publishes events that take far more room in a window than as text.
fn swell_until_stopped(up: &Up, confined: &Confined, report: impl Fn() -> Value) {
    const ROUNDS: usize = 25;
    up.submit(COUNT);
    while_counting(up, || {
        for _ in 0..ROUNDS {
            let event = |_| json!({"user": "eve", "k": 1, "items": vec![[0]; 2000]});
            up.publish("in", Value::from_iter((0..20).map(event)));
            up.publish("pings", json!({"user": "ann"}));
        }
        let stopped =
            wait_for("it is stopped", || Some(report()).filter(|it| it["error"].is_string()));
        assert_eq!(stopped["state"], "failing");
        assert_contains(stopped["error"].text(), "`flow.memory` of 48 MiB");
        up.publish("in", json!({"user": "bob"}));
    });
    wait_until("its memory is back", || task_mib(up) < Some(4.0));
    up.publish("pings", json!({"user": "ann"}));
    assert_eq!(up.feature("ann", "n"), ROUNDS + 1);
    assert_eq!(up.task("Count")["state"], "running");
    confined.assert_grew_at_most(BOUND_MIB);
}

#[test]
fn a_per_user_task_that_passes_the_budget_stops_alone() {
    let (up, confined, _redis) = start();
    let operators =
        "group by $.user into {$.user, value: length(collect($.items))} -> tofeature('all')";
    up.submit(&task("range 1 hour, every event", operators));
    swell_until_stopped(&up, &confined, || up.task("T"));
    up.run(&["flow", "remove", "T"]).success();
}

#[test]
fn a_task_on_one_node_that_passes_the_budget_stops_alone() {
    let (up, confined, _redis) = start();
    let operators = "sort by $.k -> group into {value: length(collect($.items))} -> tostream";
    up.submit(&task("range 1 hour, 3 s, delay 100 ms", operators));
    swell_until_stopped(&up, &confined, || up.task("T"));
}

#[test]
fn a_workers_query_that_passes_the_budget_stops_alone() {
    let (up, confined, _redis) = start();
    up.deploy("relay", RELAY);
    let query = r#"SELECT a.items, b.n FROM "in"[1h] AS a, other[1h] AS b WHERE a.k = b.k"#;
    let worker =
        format!("export const queries = {{ q: '{query}' }}; export function onResult() {{}}");
    up.deploy("w", &worker);
    swell_until_stopped(&up, &confined, || up.worker("w"));
    assert_eq!(up.worker("relay")["state"], "running");
}

#[test]
fn what_leaves_a_window_leaves_the_budget() {
    let (up, _, _redis) = start();
    let grouped = "group by $.user into {$.user, value: length(collect($.items))}";
    up.submit(&task("range 500 ms, every event", &format!("{grouped} -> tofeature('all')")));
    let ranked = task("range 500 ms, 100 ms", &format!("{grouped} -> top 3 -> tostream"));
    up.submit(&ranked.replace(" T ", " U "));
    // Together they are several times the budget.
    for round in 0..8 {
        let event = |n| json!({"user": round * 100 + n, "ts": now_ms(), "items": vec![[0]; 2000]});
        up.publish("in", Value::from_iter((0..40).map(event)));
        wait_until("the windows are empty", || {
            task_mib(&up).unwrap() < 1.0 && up.feature(&(round * 100).to_string(), "all").is_null()
        });
    }
    assert_eq!([&up.task("T")["state"], &up.task("U")["state"]], ["running"; 2]);
}

#[test]
fn a_removal_ends_a_firing_that_would_hold_up_other_tasks_for_hours() {
    let (up, _, _redis) = start_with(512);
    let window = "range 1 hour, 1 s, delay 100 ms";
    up.submit(&task(window, &format!(
        "expand a = $.items into {{$.k, a}} -> join b in window('other', {window}) where b.k == $.k and b.a + $.a < 0
         into {{$.k}} -> tostream"
    )));
    up.submit("register task Ticks { window('ticks', range 100 ms, delay 500 ms) -> tostream }");
    up.publish("other", Value::from(vec![json!({"k": 1, "a": 0}); 20_000]));
    up.publish("in", Value::from(vec![json!({"k": 1, "items": vec![0; 30_000]}); 3]));
    wait_until("the join is at work", || task_mib(&up) > Some(16.0));
    up.run(&["flow", "remove", "T"]).success();
    up.publish("ticks", json!({"n": 1}));
    assert_eq!(up.await_topic("Ticks", 1)[0]["n"], 1);
}

#[test]
fn a_task_with_a_backlog_of_slow_firings_lets_the_others_run() {
    const BACKLOG: usize = 10_000;
    let up = Up::start(Options::default().set("nodes", 1).set("flow.udf_time", "30s"));
    up.submit(
        r#"register task Slow {
          window('in', range 1 events)
          -> udf("rs => { for (let i = 0; i < 2e5; i++); return rs }")
          -> tostream
        }
        register task Quick { window('other', range 1 events) -> tostream }"#,
    );
    up.publish("in", Value::from_iter((0..BACKLOG).map(|n| json!({"n": n}))));
    up.await_topic("Slow", 1);
    up.publish("other", json!({"n": 0}));
    up.await_topic("Quick", 1);
    let sent = up.topic("Slow").len();
    assert!(sent < BACKLOG);
    let numbers = up.await_topic("Slow", sent + 1).into_iter().map(|row| row["n"].clone());
    assert!(numbers.enumerate().all(|(place, n)| n == place), "each once, and in order");
}
