//! `roost topic`.

use super::*;

fn tail(up: &Up, flags: &[&str]) -> Vec<Value> {
    let command = ["topic", "tail", "t", "--json", "--no-follow"];
    json_lines(&up.run(&[&command, flags].concat()).success())
}

#[test]
fn files_of_each_kind_are_published_whole_or_not_at_all() {
    let (up, dir) = (Up::start(Options::default()), TempDir::default());
    let publish = |name, text: &str| up.run(&["topic", "publish", "t", &dir.write(name, text)]);
    let many = String::from_iter((0..12_000).map(|n| format!("{{\"user\":\"ann\",\"id\":{n}}}\n")));
    let refusal = publish("bad.jsonl", &(many.clone() + "{oops}\n")).failure();
    assert_contains(&refusal, "bad.jsonl, line 12001: invalid JSON");
    publish("case.csv", "User,n\nann,1\n").fails_with("`User` as `user`");
    let prices = format!("user,price\n{}ann,tbd\n", "ann,1\n".repeat(20));
    publish("stray.csv", &prices).fails_with("line 22: \"tbd\" makes the whole");
    up.run(&["topic", "tail", "t"]).fails_with("there is no topic \"t\"");

    assert_contains(&publish("many.jsonl", &many).stderr, "published 12000 events\n");
    let array = "[\n {\"user\": \"ann\",\n \"id\": 0},\n {\"user\": \"ann\", \"id\": \"array\"}]";
    assert_eq!(publish("a.json", array).stderr, "published 1 events; 1 more were repeats\n");
    publish("a.csv", "user,id\r\nann,table\r\n").success();
    let input = dir.write("input", r#"{"user":"ann","id":"piped"}"#);
    up.run_with_input(&["topic", "publish", "t", "-"], &input).success();

    let ids = column(&column(&tail(&up, &["-n", "4"]), "event"), "id");
    assert_eq!(json!(ids), json!([11_999, "array", "table", "piped"]));
    assert_eq!(tail(&up, &["--since", "1h"]).len(), 12_003);
    assert_eq!(tail(&up, &["--since", "2999-01-01T00:00:00+01:00"]).len(), 0);
}

#[test]
fn a_file_that_fills_the_log_is_accounted_for() {
    let up = Up::start(Options::default().set("topics.max_bytes", "1MiB"));
    let line = json!({ "user": "ann", "pad": "x".repeat(1000) }).to_string() + "\n";
    let file = up.dir.write("a.jsonl", line.repeat(3000));
    let refusal = up.run(&["topic", "publish", "t", &file]).failure();
    let taken = Bus::of(&up).report("topics", "t")["published"].number();
    let account = format!("Events {}-3000 were not published. Any others were", taken + 1);
    assert_contains_all(&refusal, &["the log is full", &account]);
}

#[test]
fn tail_follows_new_messages_and_prints_them_as_text() {
    let up = Up::start(Options::default());
    let publish =
        |flags: &[&str]| up.run(&[&["topic", "publish", "a-b_c.d"], flags].concat()).success();
    publish(&["--data", r#"{"ts":1}"#, "--key", "ann"]);
    let tail = Process::start(&mut up.command(&["topic", "tail", "a-b_c.d"]));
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
    let bus = Bus::with(&up, long_leases(json!({})));
    bus.publish("", &["a", "b", "c"]);
    bus.pull("s", 1);
    let table = up.run(&["topic", "list"]).success();
    let row = |name: &str| {
        let mut rows = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        rows.find(|cells| cells.first() == Some(&name)).unwrap()[1..5].join(" ")
    };
    assert_eq!([row("t"), row("s")], ["- 2days 3 3", "t pull 3 1"]);
    let report = up.run(&["topic", "list", "--json"]).success_json();
    assert_eq!(report["subscriptions"][0]["backlog"], 3);
}
