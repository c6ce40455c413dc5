//! What an edit, a removal and a new submission do to a task's results.

use std::fs;

use serde_json::{Value, json};

use super::with_folder;
use crate::support::*;

fn sorted_column(rows: &[Value], name: &str) -> Vec<i64> {
    let mut numbers = Vec::from_iter(rows.iter().map(|row| row[name].as_i64().unwrap()));
    numbers.sort_unstable();
    numbers
}

fn rows_in(folder: &TempDir, name: &str) -> Vec<Value> {
    json_lines(&fs::read_to_string(folder.path(name)).unwrap_or_default())
}

/// Submits each flow in turn while numbered events pour in. Each event must come out once.
fn check_cutovers(flows: &[&str]) {
    let mut up = Up::start(Options::default());
    let users = [up.user_on("node-1"), up.user_on("node-2")];
    let mut count = 0;
    let mut publish = |up: &Up| {
        up.publish("e", json!({"user": users[count % 2], "n": count}));
        count += 1;
        count as i64
    };
    for (version, flow) in flows.iter().enumerate() {
        let text = format!(
            "register task T {{ {flow} -> transform {{$.user, $.n, version: {version}}} -> tostream }}"
        );
        std::thread::scope(|scope| {
            let submission = scope.spawn(|| up.submit(&text));
            wait_until("the version has sent something", || {
                publish(&up);
                submission.is_finished() && up.topic("T").iter().any(|it| it["version"] == version)
            });
        });
    }
    // A replay must not reach back into what an earlier version sent.
    up.restart();
    publish(&up);
    let expected = Vec::from_iter(0..publish(&up));
    let sent = wait_for("the last events are out", || {
        let sent = sorted_column(&up.topic("T"), "n");
        expected.iter().rev().take(2).all(|n| sent.contains(n)).then_some(sent)
    });
    assert_eq!(sent, expected);
}

#[test]
fn each_window_is_sent_by_one_version_also_when_the_task_changes_its_place() {
    check_cutovers(&[
        r#"window("e", range 200 ms, delay 2 s) -> top 1000 by $.n"#,
        r#"window("e", range 200 ms, delay 2 s)"#,
        r#"window("e", range 200 ms, delay 3 s) -> sort by [$.n desc] -> top 1000"#,
    ]);
}

#[test]
fn each_event_is_sent_by_one_version() {
    check_cutovers(&[
        r#"window("e", range 1 hour, every event)"#,
        r#"e = window("e", range 1 hour, every event);
           e -> transform {$.user, value: $.n} -> tofeature("f"); e"#,
        r#"window("e", range 1 hour, every event) -> top 100000 by $.n"#,
        r#"window("e", range 1 hour, every event)"#,
    ]);
}

#[test]
fn a_task_that_is_removed_and_submitted_again_backfills_again() {
    let (folder, up) = with_folder();
    up.publish("e", json!({"ts": now_ms() - 600_000, "n": 1}));
    let text = r#"e = window("e", range 1 s);
        register task T { e -> tostream; e -> append("log.jsonl") }"#;
    for round in 1..=2 {
        up.submit(text);
        assert_eq!((up.topic("T").len(), rows_in(&folder, "log.jsonl").len()), (round, 1));
        up.run(&["flow", "remove", "T"]).success();
        fs::remove_file(folder.path("log.jsonl")).unwrap();
    }
}

#[test]
fn an_edit_leaves_the_other_tasks_of_its_file_alone() {
    let (folder, up) = with_folder();
    folder.write("in.csv", "n\n1\n");
    let text = r#"register task A { read("in.csv", once) -> transform {n: 10} -> append("a.jsonl") }
        register task B { read("in.csv", once) -> append("b.jsonl") }"#;
    up.submit(text);
    up.submit(&format!("// A comment.\n{}", text.replace("10", "20")));
    assert_eq!(sorted_column(&rows_in(&folder, "a.jsonl"), "n"), [10, 20]);
    assert_eq!(sorted_column(&rows_in(&folder, "b.jsonl"), "n"), [1]);
}

#[test]
fn a_folder_is_submitted_whole_or_not_at_all() {
    let (dir, up) = (TempDir::default(), Up::start(Options::default()));
    let write = |name: &str, range: &str| {
        let text = format!(r#"register task {name} {{ window("e", range {range}) -> tostream }}"#);
        dir.write(&format!("{name}.jsflow"), text);
    };
    let has = |name: &str| up.admin().get(&format!("/v1/tasks/{name}")).status() == 200;
    write("A", "1 s");
    write("B", "3000 days");
    up.run(&["flow", "submit", &dir.path("")]).fails_with("flow.memory");
    assert!(!has("A") && !has("B"));
    write("B", "1 s");
    up.run(&["flow", "submit", &dir.path("")]).success();
    assert!(has("A") && has("B"));
    up.admin().post("/v1/tasks?files", "{}").refused(400, "[NAME, TEXT]");
}

#[test]
fn a_key_that_no_window_bounds_still_expires() {
    let (folder, up) = with_folder();
    folder.write("p.csv", "key,value\ntea,3\n");
    up.submit(r#"register task K { read("p.csv", once) -> tokey("price") }"#);
    let mut store = up.store("node-1");
    wait_until("the key is there", || store.get("price:tea").is_some());
    let reply = store.ask("mg price:tea t");
    let seconds: i64 = reply.trim().strip_prefix("HD t").unwrap().parse().unwrap();
    assert!((200..=301).contains(&seconds), "{reply}");
}
