use serde_json::{Value, json};

use crate::support::*;

/// It runs without the example tasks, which would take their share.
/// It runs on one node, and so keeps its state in `flow.memory`.
const TOTAL: &str = r#"register task Count {
  window("pings", range 1 hour, every event)
  -> group by $.page into {key: $.page, value: count($)} -> tokey("n");
}"#;

fn with_budget(memory: &str) -> Up {
    let no_tasks = TempDir::default();
    let options = Options::default().set("nodes", 1).set("tasks", no_tasks.path(""));
    Up::start(options.set("flow.memory", memory))
}

#[test]
fn a_task_that_does_not_fit_is_refused_with_advice() {
    let up = with_budget("16MiB");
    up.submit(TOTAL);
    let hungry = TOTAL.replace("event)", "event) hint(rate: 50000)");
    let refusal = up.try_submit(&hungry).failed(409, "refused");
    assert_contains_all(&refusal, &["group at line 3 of Count", "flow.memory"]);
    assert_eq!(up.task("Count")["text"], TOTAL);
}

#[test]
fn a_running_task_changes_mode_with_no_gap_or_repeat() {
    let up = with_budget("2MiB");
    let sums = |name: &str, window: &str| {
        format!(
            "register task {name} {{ window('t', range {window}, delay 5 s) -> group by $.k into {{$.k, sum: sum($.n)}} -> tostream }}"
        )
    };
    assert_eq!(up.submit(&sums("Tumbling", "1 s"))["mode"], "batch");
    up.submit(&sums("Sums", "4 s, 100 ms"));
    let mut events = Vec::new();
    let mut publish_until = |mode: &str| {
        wait_until(&format!("it runs as {mode}"), || {
            let time = now_ms();
            let event = |k| json!({"ts": time, "k": k % 10, "n": 1});
            up.publish("t", Value::from_iter((0..50).map(event)));
            events.push(time);
            let task = up.task("Sums");
            task["mode"] == mode && task["firings"].as_u64() > Some(0)
        });
    };
    publish_until("stream");
    // The largest task that is admitted can only be stream, and leaves no room for another.
    let mut rates = std::iter::successors(Some(30.0), |rate| Some(rate * 0.99)).take(500);
    let hinted = |rate| TOTAL.replace("event)", &format!("event) hint(rate: {rate:.3})"));
    assert!(rates.any(|rate: f64| up.try_submit(&hinted(rate)).status() == 200));
    publish_until("batch");
    up.run(&["flow", "remove", "Count"]).success();
    publish_until("stream");

    let ends = (events[0] / 100 + 1..=(events.last().unwrap() + 4000) / 100).map(|at| at * 100);
    let sum_at =
        |end: i64| 5 * events.iter().filter(|time| (end - 4000..end).contains(time)).count();
    let rows = ends.filter(|end| sum_at(*end) > 0).flat_map(|end| (0..10).map(move |k| (k, end)));
    let expected =
        Vec::from_iter(rows.map(|(k, end)| json!({"k": k, "sum": sum_at(end), "ts": end})));
    assert_eq!(up.await_topic("Sums", expected.len()), expected);
}
