//! An event means the same in a file and by every way into a cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::*;

const COUNTS: &str = r#"register task Counts {
  window("events", range 1 hour, every event)
  -> group by $.user, $.title into {$.user, key: $.title, value: count($)} -> tofeature("n");
}"#;
const TOTALS: &str = r#"register task Totals {
  window("events", range 1 hour) -> group by $.user into [$.user, count($)] -> sort by $[0] -> tostream;
}"#;
const TOPIC: &str = "/v1/projects/p/topics/events";

fn counting() -> Up {
    let up = Up::start(Options::default().set("topics.public", "events"));
    up.submit(COUNTS);
    up
}

fn publish_message(up: &Up, data: impl AsRef<[u8]>) -> Message {
    let body = json!({"messages": [{"data": BASE64_STANDARD.encode(data)}]});
    up.admin().post(&format!("{TOPIC}:publish"), body.to_string())
}

fn publish_file(up: &Up, name: &str, content: impl AsRef<[u8]>) -> Output {
    up.run(&["topic", "publish", "events", &up.dir.write(name, content)])
}

fn run_over(task: &str, name: &str, content: impl AsRef<[u8]>) -> Output {
    let dir = TempDir::default();
    let input = format!("events={}", dir.write(name, content));
    run(&["flow", "run", &dir.write("task.jsflow", task), "--input", &input])
}

#[track_caller]
fn records(output: Output) -> Value {
    column(&json_lines(&output.success()), "record").into()
}

#[test]
fn half_a_surrogate_pair_is_counted_by_every_way_in() {
    let event = r#"{"user":"ann","title":"Sale \ud83d"}"#;
    let dir = TempDir::default();
    let options = Options::default().set("topics.public", "events");
    let source = dir.write("source.jsonl", format!("{event}\n"));
    let up = Up::start(options.set("sources", format!("events@node-1=file:{source}")));
    up.submit(COUNTS);
    let terms = json!({"topic": "projects/p/topics/events"}).to_string();
    up.await_topic("events", 1);
    up.admin().put("/v1/projects/p/subscriptions/all", terms).ok();

    let data = BASE64_STANDARD.encode(event);
    let body = format!(r#"{{"messages":[{{"data":"{data}","attributes":{{"a":"\ud83d"}}}}]}}"#);
    up.admin().post(&format!("{TOPIC}:publish"), body).ok();
    let pulled = up.admin().post("/v1/projects/p/subscriptions/all:pull", r#"{"maxMessages":1}"#);
    let message = pulled.ok().json()["receivedMessages"][0]["message"].take();
    assert_eq!((&message["data"], &message["attributes"]["a"]), (&json!(data), &json!("\u{fffd}")));

    up.publish("events", format!("[{event},{event}]"));
    up.run(&["topic", "publish", "events", &source]).success();
    wait_until("all are counted", || up.feature("ann", "n") == json!({"Sale \u{fffd}": 5}));
    let mut visitor = up.browser();
    visitor.post("/_roost/events/events", event).ok();
    assert_eq!(up.feature(visitor.user(), "n"), json!({"Sale \u{fffd}": 1}));

    let titles = TOTALS.replace("$.user", "$.title");
    let dated = event.replace('}', r#","ts":0}"#);
    assert_eq!(records(run_over(&titles, "e.jsonl", dated)), json!([["Sale \u{fffd}", 1]]));
}

#[test]
fn a_time_in_another_unit_is_refused_by_every_way_in() {
    let (up, now) = (counting(), now_ms());
    let seconds = now / 1000;
    let times = [
        (json!(seconds), "epoch seconds; multiply by 1000"),
        (json!(seconds as f64 + 0.5), "epoch seconds"),
        (json!(seconds.to_string()), "epoch seconds"),
        (json!(now * 1000), "epoch microseconds"),
        (json!(now * 1_000_000), "epoch nanoseconds"),
        (json!(20_231_114), "a date as YYYYMMDD"),
    ];
    for (time, cause) in times {
        let event = json!({"user": "ann", "ts": time}).to_string();
        let refusals = [
            up.try_publish("events", &event).failed(400, "refused"),
            up.browser().post("/_roost/events/events", &event).failed(400, "refused"),
            publish_message(&up, &event).expect(400).text(),
            publish_file(&up, "e.jsonl", &event).failure(),
            run_over(TOTALS, "e.jsonl", &event).failure(),
        ];
        refusals.iter().for_each(|refusal| assert_contains(refusal, cause));
    }
    assert_eq!(up.topic("events"), [] as [Value; 0]);
    up.publish("events", r#"{"ts":"1970-01-20T16:13:20Z"}"#);
}

#[test]
fn ids_in_a_table_keep_their_digits() {
    let ids = ["1.1", "1.10", "1854093321.1700000001", "1854093321.1700000042"];
    let rows = String::from_iter(ids.map(|id| format!("{id},0\n")));
    let apart = Value::from_iter(ids.map(|id| json!([id, 1])));
    assert_eq!(records(run_over(TOTALS, "e.csv", format!("user,ts\n{rows}"))), apart);
    let by_client = TOTALS.replace("$.user", "$.client");
    assert_eq!(records(run_over(&by_client, "e.csv", format!("client,ts\n{rows}"))), apart);

    let up = counting();
    publish_file(&up, "e.csv", format!("user,ts\n{rows}")).success();
    let mut users = Vec::from_iter(up.topic("events").iter().map(|it| it["user"].to_string()));
    users.sort();
    assert_eq!(users, ids.map(|id| format!("{id:?}")));

    let rounded = run_over(TOTALS, "e.csv", "user,ts\n1.23457E+11,0\n");
    rounded.fails_with("line 2: 1.23457E+11 in the column \"user\"");
    let as_float = run_over(TOTALS, "e.jsonl", r#"{"user":1854093321.1700000001,"ts":0}"#);
    as_float.fails_with("`user` must be an integer or a string");
}

#[test]
fn an_export_from_pandas_or_bigquery_is_read() {
    let clean = "user,ts\n1001,1700000000123\n,1700000000123\n";
    let task = TOTALS.replace("count($)", "max(time($.ts))");
    let expected = json!([[1001, 1_700_000_000_123i64], [null, 1_700_000_000_123i64]]);
    for content in [
        clean.into(),
        utf_16(clean),
        clean.replace("1700000000123", "2023-11-14 22:13:20.123 UTC").into(),
        ",user,ts\n0,1001.0,1700000000123\n1,,1700000000123\n".into(),
    ] {
        assert_eq!(records(run_over(&task, "e.csv", content)), expected);
    }
}

#[test]
fn a_whole_float_names_the_same_user_as_its_integer() {
    let up = counting();
    let events = ["1001", "1001.0", "\"1001\""].map(|it| format!(r#"{{"user":{it},"title":"a"}}"#));
    up.publish("events", events.join("\n"));
    publish_message(&up, &events[1]).ok();
    publish_file(&up, "e.csv", ",user,title\n0,1001.0,a\n").success();
    assert_eq!(up.feature("1001", "n"), json!({"a": 5}));
}

#[test]
fn an_id_that_repeats_counts_once_in_files_as_on_a_cluster() {
    let fields = [
        r#""user":"ann","id":7"#,
        r#""user":"ann","id":"7""#,
        r#""user":"ann","id":7.0"#,
        r#""user":"ann""#,
        r#""user":"ann""#,
        r#""user":"bob","id":7"#,
        r#""id":7"#,
        r#""id":7"#,
    ];
    let events = String::from_iter(fields.map(|it| format!("{{{it},\"ts\":0}}\n")));
    let output = run_over(TOTALS, "e.jsonl", &events);
    assert_contains(&output.stderr, "e.jsonl, line 2: this event repeats");
    assert_eq!(records(output), json!([["ann", 3], ["bob", 1], [null, 1]]));
    let reply = counting().try_publish("events", events).ok().json();
    assert_eq!(reply, json!({"accepted": 5, "duplicates": 3}));
}

#[test]
fn a_repeat_or_a_mistake_is_found_far_into_a_file_and_in_a_second_one() {
    let event = |user: u32, id: u32| format!("{{\"user\":{user},\"id\":{id},\"ts\":0}}\n");
    let long = String::from_iter((0..140_000).map(|id| event(1, id)));
    let dir = TempDir::default();
    let input = |name, events: String| format!("--input=events={}", dir.write(name, events));
    // User 2 with id 1 does not repeat user 1 with id 2.
    let first = input("a.jsonl", long.clone() + &event(1, 5) + &event(2, 1));
    let second = input("b.jsonl", event(3, 3) + &event(1, 139_999) + &event(4, 4));
    let output = run(&["flow", "run", &dir.write("task.jsflow", TOTALS), &first, &second]);
    assert_contains(&output.stderr, "a.jsonl, line 140001: this event repeats");
    assert_contains(&output.stderr, "b.jsonl, line 2: this event repeats");
    assert_eq!(records(output), json!([[1, 140_000], [2, 1], [3, 1], [4, 1]]));

    let output = run_over(TOTALS, "e.jsonl", long + "{}\n");
    assert_contains(&output.stderr, "e.jsonl, line 140001: the event has no `ts`");
}

#[test]
fn python_s_nan_is_named_as_the_cause() {
    let up = counting();
    for number in ["NaN", "-Infinity"] {
        let event = format!(r#"{{"ts":0,"key":"é","value":{number}}}"#);
        let refusals = [
            up.try_publish("events", format!("{{}}\n{event}")).failed(400, "refused"),
            up.admin().post("/v1/keys", &event).failed(400, "refused"),
            publish_file(&up, "e.jsonl", &event).failure(),
            run_over(TOTALS, "e.jsonl", &event).failure(),
            run_over(TOTALS, "e.json", format!("[\n{event}]")).failure(),
        ];
        refusals.iter().for_each(|refusal| assert_contains(refusal, "JSON has no NaN or Infinity"));
    }
}
