//! Events, the tasks that read them, and the features and streams that they make.

use serde_json::{Value, json};

use crate::support::*;

const TASKS: &str = r#"
register task Spend {
  window("orders", range 1 hour, every event)
  -> filter $.price > 0
  -> transform {user: $.user, cents: $.price * 100}
  -> group by $.user into {$.user, value: {
       n: count($), sum: sum($.cents), min: min($.cents), max: max($.cents), avg: avg($.cents)}}
  -> tofeature("spend");
}
register task Large {
  window("orders", range 1 hour, every event) -> filter $.price >= 100 -> tostream("large");
}
register task LargeCount {
  window("large", range 1 hour, every event)
  -> group by $.user into {$.user, value: count($)}
  -> tofeature("large");
}
register task Ticks {
  window("ticks", range 1 second)
  -> group by $.user into {$.user, n: count($)}
  -> tostream;
}
register task Recent {
  window("pings", range 1 minute, every event)
  -> group by $.user into {$.user, value: count($)}
  -> tofeature("recent");
}
"#;

fn with_tasks(options: Options) -> (TempDir, Up) {
    let dir = TempDir::default();
    let up = Up::start(options.set("tasks", dir.write("tasks.jsflow", TASKS)));
    (dir, up)
}

fn receipt_for(up: &Up, topic: &str, events: impl ToString) -> Value {
    up.try_publish(topic, events).ok().json()
}

#[test]
fn a_feature_is_visible_when_the_publish_returns() {
    let (_dir, up) = with_tasks(Options::default());
    let mut store = up.store("node-1");
    for user in [up.user_on("node-1"), up.user_on("node-2")] {
        for count in 1..=50 {
            up.publish("pings", json!({"user": user}));
            assert_eq!(store.get(&format!("{{{user}}}:f:recent")), Some(count.to_string()));
        }
    }
}

#[test]
fn an_object_an_array_and_json_lines_all_publish() {
    let (_dir, up) = with_tasks(Options::default());
    let order = |user, price| json!({"user": user, "price": price});
    up.publish("orders", format!("{:#}", order("ann", 1)));
    let receipt = receipt_for(&up, "orders", json!([order("ann", 2), order("bob", 5)]));
    assert_eq!(receipt, json!({"accepted": 2, "duplicates": 0}));
    up.publish("orders", format!("{}\r\n\r\n{}", order("ann", 6), order("ann", -1)));
    let expected = json!({"n": 3, "sum": 900, "min": 100, "max": 600, "avg": 300});
    assert_eq!(up.feature("ann", "spend"), expected);
    assert_eq!(up.feature("bob", "spend")["n"], 1);
    assert_eq!(up.topic("orders").len(), 5);
}

#[test]
fn one_bad_event_refuses_its_batch() {
    let (_dir, up) = with_tasks(Options::default());
    for bad in ["{", "7", r#"{"user":{}}"#, r#"{"user":"ann","ts":"noon"}"#] {
        let reply = up.try_publish("pings", format!("{{\"user\":\"ann\"}}\n{bad}"));
        reply.refused(400, "line 2");
    }
    up.try_publish("pings", "").failed(400, "refused");
    up.admin().post("/v1/events/a%20b", "{}").failed(400, "refused");
    assert!(up.topic("pings").is_empty());
}

#[test]
fn windows_and_seen_ids_are_rebuilt_after_kill_9() {
    let redis = Redis::start();
    for backend in [String::new(), redis.url()] {
        let options = Options::default().set("redis", backend).set("cluster.lease", "3s");
        let (_dir, mut up) = with_tasks(options);
        let order = |id| json!({"user": "ann", "id": id, "price": 100});
        let receipt = receipt_for(&up, "orders", json!([order("a"), order("a"), order("b")]));
        assert_eq!(receipt, json!({"accepted": 2, "duplicates": 1}));
        wait_until("the second task has counted", || up.feature("ann", "large") == 2);
        up.restart();
        let receipt = receipt_for(&up, "orders", json!([order("b"), order("c")]));
        assert_eq!(receipt, json!({"accepted": 1, "duplicates": 1}));
        assert_eq!(up.feature("ann", "spend")["n"], 3);
        wait_until("the second task has counted", || up.feature("ann", "large") == 3);
        assert_eq!((up.topic("orders").len(), up.topic("large").len()), (3, 3));
    }
}

#[test]
fn a_browser_publishes_as_itself_on_public_topics_only() {
    let (_dir, up) = with_tasks(Options::default().set("topics.public", "pings"));
    let mut browser = up.browser();
    browser.post("/_roost/events/pings", r#"{"user":"ann"}"#).ok();
    browser.post("/_roost/events/pings", "{}").ok();
    assert_eq!(up.feature(browser.user(), "recent"), 2);
    assert_eq!(up.feature("ann", "recent"), Value::Null);
    browser.post("/_roost/events/orders", "{}").refused(403, "topics.public");
    browser.get("/_roost/events/pings").expect(405);
    assert!(up.topic("orders").is_empty());
}

#[test]
fn a_large_batch_is_for_the_admin_route_only() {
    let (_dir, up) = with_tasks(Options::default().set("topics.public", "pings"));
    let batch = "{\"user\":\"ann\"}\n".repeat(1200);
    up.browser().post("/_roost/events/pings", &batch).refused(400, "at most 100 events");
    assert_eq!(receipt_for(&up, "pings", batch)["accepted"], 1200);
    assert_eq!(json_lines(&up.first_page("pings")).len(), 1200);
}

#[test]
fn an_interval_window_fires_into_its_stream() {
    let (_dir, up) = with_tasks(Options::default());
    // A tick that arrives after its window has fired is too late to count.
    wait_until("a window fires", || {
        up.publish("ticks", json!([{"user": "ann"}, {"user": "ann"}]));
        !up.topic("Ticks").is_empty()
    });
    let row = &up.topic("Ticks")[0];
    assert!(row["user"] == "ann" && row["n"].number().is_multiple_of(2), "{row}");
}

#[test]
fn a_feature_goes_when_its_events_leave_the_window() {
    let (_dir, up) = with_tasks(Options::default());
    let now_ms = now_ms();
    let nearly_gone = |user| json!({"user": user, "ts": now_ms - 59_000});
    up.publish("pings", json!([nearly_gone("ann"), nearly_gone("bob"), {"user": "bob"}]));
    wait_until("the old events have left", || {
        up.feature("ann", "recent").is_null() && up.feature("bob", "recent") == 1
    });
}
