use std::fs;

use serde_json::{Value, json};

use super::{COUNT, with_folder};
use crate::support::*;

const SAMPLE: &str = r#"t = window("Source2", range 100 seconds ,10 seconds )
  -> group by $.key into {$.id, $.key, sum: sum($.num), $.text};
register task JsFlowSample {
  window("Source1", range 100 seconds ,10 seconds )
  -> filter $.num > 10
  -> join t where t.key == $.key into {$.id, $.key, t.sum, $.text}
  -> tostream;
}"#;

#[test]
fn a_task_is_submitted_edited_kept_and_removed() {
    let (dir, mut up) = (TempDir::default(), Up::start(Options::default()));
    let users = [up.user_on("node-1"), up.user_on("node-2")];
    up.publish("pings", json!([{"user": users[0]}, {"user": users[1]}, {"user": users[1]}]));
    let counts = |up: &Up| users.each_ref().map(|user| up.feature(user, "n"));
    let submit =
        |up: &Up, text: String| up.run(&["flow", "submit", &dir.write("count.jsflow", text)]);

    submit(&up, COUNT.into()).success();
    assert_eq!(counts(&up), [1, 2], "it has backfilled");
    up.run(&["flow", "list"]).prints("Count");
    up.run(&["flow", "explain", "Count"]).prints("`every event` is always stream");

    submit(&up, COUNT.replace("count(", "cuont(")).fails_with("count.jsflow:3:");
    submit(&up, COUNT.replace("\"n\"", "\"clicks_10m\"")).fails_with("two features");
    up.publish("pings", json!({"user": users[0]}));
    assert_eq!(counts(&up), [2, 2], "bad edits leave it running");

    up.publish("pings", json!({"user": users[0]}));
    submit(&up, COUNT.replace("-> tofeature", "-> filter $.value > 2 -> tofeature")).success();
    assert_eq!(counts(&up), [json!(3), Value::Null]);

    up.restart();
    up.publish("pings", json!({"user": users[1]}));
    assert_eq!(counts(&up), [3, 3], "the backend has kept it");

    up.run(&["flow", "remove", "Count"]).success();
    wait_until("its features are gone", || counts(&up).iter().all(Value::is_null));
    up.run(&["flow", "remove", "Count"]).fails_with("no task is named");
    up.run(&["flow", "remove", "Clicks"]).fails_with("was not submitted");
}

#[test]
fn put_takes_the_named_task_and_can_replace_an_example() {
    let up = Up::start(Options::default());
    let put = |name: &str, text: &str| up.admin().put(&format!("/v1/tasks/{name}"), text);
    put("Other", COUNT).refused(400, "only Count");
    put("Clicks", &COUNT.replace("Count", "Clicks")).ok();
    up.publish("pings", json!({"user": "ann"}));
    assert_eq!(up.feature("ann", "n"), 1);
    assert_eq!(up.task("Clicks")["source"], "submitted");
    up.admin().delete("/v1/tasks/Clicks").ok();
    assert_eq!(up.task("Clicks")["source"], "file");
}

#[test]
fn the_published_sample_backfills_across_nodes_from_events_in_any_order() {
    let up = Up::start(Options::default());
    let start = 1_700_000_000_000i64;
    let event = |user: &str, id, at: i64, num| json!({"user": user, "id": id, "ts": start + at, "key": "tea", "num": num, "text": "x"});
    up.publish("Source1", json!([event("a", 1, 91_000, 20), event("b", 2, 92_000, 5)]));
    let [ann, bob] = [up.user_on("node-1"), up.user_on("node-2")];
    up.publish("Source2", json!([event(&ann, 4, 12_000, 4), event(&bob, 3, 1000, 3)]));
    assert_has(&up.submit(SAMPLE), json!({"scope": "one node", "state": "running"}));
    let row =
        |sum, end: i64| json!({"id": 1, "key": "tea", "sum": sum, "text": "x", "ts": start + end});
    assert_eq!(up.topic("JsFlowSample"), [row(7, 100_000), row(4, 110_000)]);
}

#[test]
fn a_task_over_all_users_keeps_features_and_keys_on_every_node() {
    let up = Up::start(Options::default());
    up.submit(
        r#"views = window("views", range 1 hour, every event) -> group by $.user into {$.user, n: count($)};
        register task Best {
          views -> top 1 by $.n -> transform {$.user, value: $.n} -> tofeature("best");
          views -> group into {value: sum($.n)} -> tokey("views");
        }"#,
    );
    let [ann, bob] = [up.user_on("node-1"), up.user_on("node-2")];
    up.publish("views", json!({"user": ann}));
    wait_until("the first leads", || up.feature(&ann, "best") == 1);
    up.publish("views", json!([{"user": bob}, {"user": bob}]));
    wait_until("the second leads", || {
        up.feature(&bob, "best") == 2 && up.feature(&ann, "best").is_null()
    });
    let total = |expected: Option<&str>| {
        ["node-1", "node-2"].iter().all(|node| up.store(node).get("views").as_deref() == expected)
    };
    wait_until("both nodes have the total", || total(Some("3")));
    up.run(&["flow", "remove", "Best"]).success();
    wait_until("all that it stored is gone", || total(None) && up.feature(&bob, "best").is_null());
}

#[test]
fn a_late_event_corrects_its_window_and_a_later_one_is_set_aside() {
    let up = Up::start(Options::default());
    up.submit(
        r#"register task Sums {
          window("t", range 1 second, delay 0 ms, lateness 10 minutes)
          -> group into {sum: sum($.n)} -> tostream;
        }"#,
    );
    let time = now_ms() - 5000;
    up.publish("t", json!([{"ts": time + 30 * 60_000, "n": 100}, {"ts": time, "n": 1}]));
    up.await_topic("Sums", 1);
    let too_late = json!({"ts": time - 3_600_000, "n": 4});
    up.publish("t", json!([{"ts": time, "n": 2}, too_late, {"ts": time, "n": "x"}]));
    let sums = up.await_topic("Sums", 2);
    assert_eq!(sums[0]["sum"], 1);
    assert_has(&sums[1], json!({"sum": 3, "ts": sums[0]["ts"]}));
    assert!(sums[1]["corrected_at"].as_i64() > sums[0]["corrected_at"].as_i64());

    let aside = up.await_topic("set-aside", 2);
    assert_eq!((&aside[0]["record"]["n"], &aside[1]["record"]["n"]), (&json!(4), &json!("x")));
    assert_contains(aside[0]["reason"].text(), "after its windows had closed");
    wait_until("they are counted", || {
        up.task("Sums")["late"] == 1 && up.task("Sums")["failed"] == 1
    });
}

#[test]
fn a_task_reads_and_writes_only_under_its_folder() {
    let text = |path: &str| {
        format!(
            "register task Copy {{ read({path:?}, every 100 ms) -> write(\"out/copy.jsonl\") }}"
        )
    };
    let refusal = |up: &Up, path: &str| up.try_submit(&text(path)).failed(400, "refused");
    assert_contains(&refusal(&Up::start(Options::default()), "in.csv"), "flow.folder");

    let (folder, up) = with_folder();
    let outside = TempDir::default();
    let secret = outside.write("secret.csv", "a\n1\n");
    std::os::unix::fs::symlink(&secret, folder.path("link.csv")).unwrap();
    for path in ["../in.csv", "link.csv", &secret] {
        assert_contains(&refusal(&up, path), "cannot use a file");
    }
    assert_contains(&refusal(&up, "in.csv"), "in.csv");

    let replace =
        |text: &str| fs::rename(folder.write("new", text), folder.path("in.csv")).unwrap();
    let copy_is =
        |text: &str| fs::read_to_string(folder.path("out/copy.jsonl")).is_ok_and(|own| own == text);
    replace("a,b\n1,2\n");
    up.submit(&text("in.csv"));
    wait_until("the file is copied", || copy_is("{\"a\":1,\"b\":2}\n"));
    replace("a,b\n1,2,3,\"\n");
    wait_until("the broken file is reported", || {
        up.task("Copy")["error"].as_str().is_some_and(|it| it.contains("line 2"))
    });
    assert!(copy_is("{\"a\":1,\"b\":2}\n"));
    replace("a,b\n30,4\n");
    wait_until("the new file is copied", || {
        copy_is("{\"a\":30,\"b\":4}\n") && up.task("Copy")["error"].is_null()
    });
}

#[test]
fn a_join_with_a_file_and_a_udf_append_each_record_once_across_kill_9() {
    let (folder, mut up) = with_folder();
    folder.write("prices.csv", "sku,price\ntea,3\n");
    up.submit(
        r#"register task Log {
          window("orders", range 1 hour, every event)
          -> join p in read("prices.csv", once) where p.sku == $.sku into {$.n, p.price}
          -> udf("rs => rs.map(r => ({total: r.n * r.price}))") -> append("log.jsonl");
        }"#,
    );
    let totals = || {
        let lines = json_lines(&fs::read_to_string(folder.path("log.jsonl")).unwrap_or_default());
        Vec::from_iter(lines.iter().map(|line| line["total"].as_i64().unwrap()))
    };
    up.publish("orders", json!({"sku": "tea", "n": 1}));
    wait_until("the first is appended", || totals() == [3]);
    up.restart();
    up.publish("orders", json!({"sku": "tea", "n": 2}));
    wait_until("the second is appended", || totals().contains(&6));
    assert_eq!(totals(), [3, 6]);
}

#[test]
fn sessions_close_when_the_stream_goes_quiet() {
    let up = Up::start(Options::default());
    let task = up.submit(
        r#"register task Visits {
          window("views", session by $.user, gap 1 second)
          -> group by $.user into {$.user, pages: collect($.page)} -> tostream;
        }"#,
    );
    assert_eq!(task["scope"], "per user");
    up.publish("views", json!([{"user": "ann", "page": 1}, {"user": "ann", "page": 2}]));
    assert_eq!(up.await_topic("Visits", 1)[0]["pages"], json!([1, 2]));
}
