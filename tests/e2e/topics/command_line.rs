//! `roost topic`.

use std::fs::File;

use serde_json::json;

use super::*;
use crate::support::{Process, TempDir, assert_contains, roost};

fn tail(up: &Up, flags: &[&str]) -> Vec<Value> {
    let lines =
        up.run(&[&["topic", "tail", "t", "--json", "--no-follow"], flags].concat()).success();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn files_of_each_kind_are_published_whole_or_not_at_all() {
    let (up, dir) = (Up::start(Options::default()), TempDir::default());
    let publish = |name, text: &str| up.run(&["topic", "publish", "t", &dir.write(name, text)]);
    let many = String::from_iter((0..12_000).map(|n| format!("{{\"user\":\"ann\",\"id\":{n}}}\n")));
    let refusal = publish("bad.jsonl", &(many.clone() + "{oops}\n")).failure();
    assert_contains(&refusal, "bad.jsonl, line 12001: invalid JSON");
    assert_contains(&publish("case.csv", "User,n\nann,1\n").failure(), "`User` as `user`");
    let prices = format!("user,price\n{}ann,tbd\n", "ann,1\n".repeat(20));
    assert_contains(&publish("stray.csv", &prices).failure(), "line 22: \"tbd\" makes the whole");
    assert_contains(&up.run(&["topic", "tail", "t"]).failure(), "there is no topic \"t\"");

    assert_contains(&publish("many.jsonl", &many).stderr, "published 12000 events\n");
    let report = publish(
        "a.json",
        "[\n {\"user\": \"ann\",\n \"id\": 0},\n {\"user\": \"ann\", \"id\": \"array\"}]",
    );
    assert_eq!(report.stderr, "published 1 events; 1 more were repeats\n");
    publish("a.csv", "user,id\r\nann,table\r\n").success();
    let mut piped =
        roost(&["topic", "publish", "t", "-", "--admin", &up.admin_address().to_string()]);
    let input = File::open(dir.write("input", r#"{"user":"ann","id":"piped"}"#)).unwrap();
    Process::start_with_input(&mut piped, input).finish().success();

    let ids =
        |rows: Vec<Value>| Value::from_iter(rows.iter().map(|row| row["event"]["id"].clone()));
    assert_eq!(ids(tail(&up, &["-n", "4"])), json!([11_999, "array", "table", "piped"]));
    assert_eq!(tail(&up, &["--since", "1h"]).len(), 12_003);
    assert_eq!(tail(&up, &["--since", "2999-01-01T00:00:00+01:00"]).len(), 0);
}

#[test]
fn a_file_that_fills_the_log_is_accounted_for() {
    let (up, dir) =
        (Up::start(Options::default().set("topics.max_bytes", "1MiB")), TempDir::default());
    let line = json!({ "user": "ann", "pad": "x".repeat(1000) }).to_string() + "\n";
    let refusal =
        up.run(&["topic", "publish", "t", &dir.write("a.jsonl", line.repeat(3000))]).failure();
    let taken = Bus::of(&up).report("topics", "t")["published"].as_u64().unwrap();
    assert_contains(&refusal, "the log is full");
    assert_contains(
        &refusal,
        &format!("Events {}-3000 were not published. Any others were", taken + 1),
    );
}

#[test]
fn tail_follows_new_messages_and_prints_them_as_text() {
    let up = Up::start(Options::default());
    let publish =
        |flags: &[&str]| up.run(&[&["topic", "publish", "a-b_c.d"], flags].concat()).success();
    publish(&["--data", r#"{"ts":1}"#, "--key", "ann"]);
    let tail = Process::start(&mut roost(&[
        "topic",
        "tail",
        "a-b_c.d",
        "--admin",
        &up.admin_address().to_string(),
    ]));
    wait_until("the first is printed", || {
        tail.stdout().ends_with("Z  ann  {\"ts\":1,\"user\":\"ann\"}\n")
    });
    publish(&["--data", "\u{1b}[2J\u{9b}", "--attribute", "a=b=c"]);
    wait_until("the second is printed", || tail.stdout().lines().count() == 2);
    assert_contains(&tail.stdout(), r#"Z  -  "\u001b[2J\u009b"  {"a":"b=c"}"#);
}

#[test]
fn list_shows_topics_and_backlogs() {
    let up = Up::start(Options::default());
    let bus = Bus::with(&up, patient(json!({})));
    bus.publish("", &["a", "b", "c"]);
    bus.pull("s", 1);
    let table = up.run(&["topic", "list"]).success();
    let row = |name: &str| {
        let mut rows = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        rows.find(|cells| cells.first() == Some(&name)).unwrap()[1..5].join(" ")
    };
    assert_eq!([row("t"), row("s")], ["- 2days 3 3", "t pull 3 1"]);
    let report: Value =
        serde_json::from_str(&up.run(&["topic", "list", "--json"]).success()).unwrap();
    assert_eq!(report["subscriptions"][0]["backlog"], 3);
}
