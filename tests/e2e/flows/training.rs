//! Training sets, and Parquet in and out.

use serde_json::{Value, json};

use crate::support::*;

const FEATURES: &str = r#"register task Shop {
  window("views", range 1 hour, every event)
  -> group by $.user into {$.user, value: count($)} -> tofeature("views_1h");
  window("views", range 1 day, every event)
  -> group by $.user into {$.user, value: sum($.price)} -> tofeature("spend_1d");
  window("views", range forever, every event, last 3 by $.user)
  -> group by $.user into {$.user, value: collect($.item.name)} -> tofeature("last_items");
}"#;

fn with_duckdb(dir: &TempDir, files: &[&str]) -> Output {
    finish(python("tests/e2e/flows/training_check.py").arg(dir.path("")).args(files))
}

/// Runs `roost flow` in the folder, with the words of `line` as its arguments.
fn flow(dir: &TempDir, line: &str) -> Output {
    finish(roost(&["flow"]).args(line.split(' ')).current_dir(dir.path("")))
}

/// The events are those of the topic `views`.
fn features(tasks: &str, events: &str, rows: &str) -> Output {
    let dir = TempDir::default();
    for (name, text) in [("t.jsflow", tasks), ("views.jsonl", events), ("rows.csv", rows)] {
        dir.write(name, text);
    }
    flow(&dir, "features t.jsflow --input views=views.jsonl --at rows.csv")
}

fn views(events: &[(&str, i64)]) -> String {
    events.iter().map(|(user, ts)| format!("{}\n", json!({"user": user, "ts": ts}))).collect()
}

#[test]
fn a_training_set_in_parquet_equals_duckdbs() {
    let dir = TempDir::default();
    with_duckdb(&dir, &[]).success();
    for (name, tasks) in [("right", FEATURES), ("wrong", &FEATURES.replace("1 hour", "61 minutes"))]
    {
        dir.write("t.jsflow", tasks);
        let line = "features t.jsflow --input views=views.parquet --at rows.parquet --out";
        assert_eq!(flow(&dir, &format!("{line} {name}.parquet")).success(), "");
    }
    let differences = with_duckdb(&dir, &["right.parquet", "wrong.parquet"]).success_json();
    assert!(differences[0] == 0 && differences[1] != 0, "{differences}");

    let expected = json!({
        "ts": 1_700_000_000_123_i64, "old": -1000, "never": null, "day": "2024-02-29",
        "time": "09:00:00.5", "small": -0.05, "long": "123456789012345678901234567890",
        "big": u64::MAX, "float": 0.1, "nan": null, "bytes": "/wA=",
        "uuid": "00000000-0000-0000-0000-00000000000a", "json": {"a": [1]},
        "span": {"months": 1, "days": 2, "milliseconds": 3}, "text": "é\"",
        "lists": [[1, null], [], null], "structs": [{"a": 1, "b": ["x"]}, null],
        "map": {"1": "one", "2": null},
    });
    for name in ["none", "snappy", "lz4"] {
        let task = format!(r#"register task T {{ read("{name}.parquet", once) -> tostream; }}"#);
        dir.write("t.jsflow", task);
        assert_eq!(flow(&dir, "run t.jsflow").success_json()["record"], expected, "{name}");
    }
    dir.write("t.jsflow", r#"register task T { read("a.csv", once) -> append("a.parquet"); }"#);
    flow(&dir, "check t.jsflow").fails_with("nothing can be appended to a Parquet file");
}

#[test]
fn parquet_is_published_and_imported() {
    let (dir, up) = (TempDir::default(), Up::start(Options::default()));
    with_duckdb(&dir, &[]).success();
    up.run(&["topic", "publish", "types", &dir.path("snappy.parquet")]).success();
    up.run(&["topic", "tail", "types", "--json", "--no-follow"]).prints("1700000000123");
    up.run(&["import", &dir.path("keys.parquet")]).success();
    up.run(&["export"]).prints(r#"{"key":"{ann}:tier","value":"{\"n\":1}""#);
}

#[test]
fn the_manual_shows_a_true_training_set() {
    let [tasks, events, rows, result] = ["jsflow", "jsonl", "csv", "json"]
        .map(|language| blocks("docs/training.md", "# Training sets", language).remove(0));
    assert_eq!(features(&tasks, &events, &rows).success(), result);
}

#[test]
fn a_row_sees_what_a_cluster_would_have_served() {
    let tasks = r#"
    register task Now {
      window("views", range 10 seconds, every event)
      -> group by $.user into {$.user, value: count($)} -> tofeature("now");
    }
    register task Tumbling {
      window("views", range 10 seconds, delay 3 seconds)
      -> group by $.user into {$.user, value: count($)} -> tofeature("tumbling");
    }
    register task Visits {
      window("views", session by $.user, gap 5 seconds) -> group into {$.user, n: count($)} -> tostream;
    }
    register task LastVisit {
      window("Visits", range 1 hour, every event) -> transform {$.user, value: $.n} -> tofeature("visit");
    }
    register task Unrelated { window("other", range 1 hour) -> tostream; }"#;
    let none = Value::Null;
    // The session closes at 7000, and is sent after the default delay.
    let expected = [
        (23_001, [&none, &none, &json!(2)]),
        (1000, [&none, &none, &none]),
        (1001, [&json!(1), &none, &none]),
        (9000, [&json!(2), &none, &none]),
        (9001, [&json!(2), &none, &json!(2)]),
        (11_000, [&json!(2), &none, &json!(2)]),
        (11_001, [&json!(1), &none, &json!(2)]),
        (13_000, [&none, &none, &json!(2)]),
        (13_001, [&none, &json!(2), &json!(2)]),
        (23_000, [&none, &json!(2), &json!(2)]),
    ]
    .map(|(ts, [now, tumbling, visit])| {
        json!({"user": "ann", "ts": ts, "now": now, "tumbling": tumbling, "visit": visit})
    });
    let mut events = [("ann", 1000), ("bob", 1500), ("ann", 2000)];
    for expected in [&expected[..], &expected[1..]] {
        let rows = String::from_iter(expected.iter().map(|row| format!("ann,{}\n", row["ts"])));
        let printed = features(tasks, &views(&events), &format!("user,ts\n{rows}")).success();
        assert_eq!(json_lines(&printed), expected);
        events.reverse();
    }
}

#[test]
fn repeats_failures_and_rows_without_a_user_are_counted() {
    let events = r#"{"user":42,"id":1,"ts":2,"price":1}
        {"user":"42","id":1,"ts":1,"price":10}
        {"user":"42","ts":3,"price":"free"}
        {"user":"42","ts":4,"price":2}"#;
    let ran = features(FEATURES, events, "user,ts\n42,5\n,6\n42,7\n");
    let parts = [
        "views.jsonl, line 2: this event repeats",
        "rows.csv, line 3: this row has no `user`",
        "task Shop set 1 record aside: group at line 5: `sum` and `avg` need numbers",
    ];
    assert_contains_all(&ran.stderr, &parts);
    assert_eq!(column(&json_lines(&ran.success()), "spend_1d"), [json!(3), Value::Null, json!(3)]);
}

#[test]
fn a_bad_row_stops_the_run_before_it_prints_anything() {
    let cases = [
        ("user,ts\nann,1\nann,\n", "rows.csv, line 3: the row has no `ts`"),
        ("user,time\nann,1\n", "if that is `time`, rename it"),
        ("user_id,ts\nann,1\n", "no row has a `user`"),
        ("user,ts\nann,1700000000\n", "looks like epoch seconds"),
        ("user,ts,spend_1d\nann,1,\n", "`spend_1d` has the name of a feature"),
    ];
    for (rows, cause) in cases {
        let ran = features(FEATURES, &views(&[("ann", 0)]), rows);
        assert_eq!(ran.stdout, "");
        ran.fails_with(cause);
    }
    let sender = r#"register task T { window("views", range 1 hour) -> tostream; }"#;
    features(sender, "", "user,ts\n").fails_with("no task has a `tofeature`");
    features(&FEATURES.replacen("views", "orders", 1), "", "")
        .fails_with("add --input orders=FILE");
}
