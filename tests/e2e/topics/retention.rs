//! What a topic drops, what it refuses, and how both show.

use super::*;

fn metric_of_s(bus: Bus, name: &str) -> f64 {
    bus.metric(&format!(r#"roost_subscription_{name}{{subscription="s",topic="t"}}"#))
}

fn set(bus: Bus, field: &str, value: Value) {
    bus.call("PATCH", "topics/t", json!({ "topic": { field: value }, "updateMask": field })).ok();
}

fn await_younger_messages_aged_out(bus: Bus) {
    bus.call("PUT", "topics/witness", json!({ "messageRetentionDuration": "1s" })).ok();
    for _ in 0..2 {
        bus.publish_to("witness", &[message("younger", "")]);
        wait_until("a younger message has aged out", || {
            bus.report("topics", "witness")["retained"] == 0
        });
    }
}

#[test]
fn backlog_and_age_are_metrics_and_what_ages_out_unread_is_counted_and_logged() {
    on_both_backends(Options::default(), |up| {
        let bus = Bus::with(up, long_leases(json!({ "messageRetentionDuration": "1s" })));
        bus.publish("ann", &["read", "a", "b", "c"]);
        bus.ack("s", &bus.pull("s", 1)).ok();
        assert_eq!(metric_of_s(bus, "backlog_messages"), 3.0);
        wait_until("the backlog ages", || metric_of_s(bus, "oldest_unacked_age_seconds") > 0.2);

        set(bus, "messageRetentionDuration", "1s".into());
        up.process.wait_for_log("retention dropped unread messages");
        assert_contains(&up.process.stderr(), "messages=3");
        let names = ["dropped_total", "backlog_messages", "oldest_unacked_age_seconds"];
        assert_eq!(names.map(|name| metric_of_s(bus, name)), [3.0, 0.0, 0.0]);
        assert_eq!(bus.metric(r#"roost_topic_published_total{topic="t"}"#), 4.0);

        set(bus, "messageRetentionDuration", "2678400s".into());
        bus.publish("ann", &["new"]);
        assert_eq!(texts(&bus.pull("s", 9)), ["new"]);
    });
}

#[test]
fn a_backlog_outlasts_its_topics_age_and_goes_once_it_is_acknowledged() {
    let (_redis, up) = Up::on_redis(Options::default());
    let bus = Bus::with(&up, long_leases(json!({})));
    let labels = json!({ "subscription": { "labels": { "a": "b" } }, "updateMask": "labels" });
    let patched = bus.call("PATCH", "subscriptions/s", labels).ok().json();
    assert_eq!(patched["messageRetentionDuration"], "604800s");
    set(bus, "messageRetentionDuration", "1s".into());
    bus.publish("ann", &["done"]);
    bus.publish("ann", &["owed"]);
    bus.ack("s", &bus.pull("s", 1)).ok();
    await_younger_messages_aged_out(bus);
    assert_eq!(bus.report("topics", "t")["retained"], 1);
    let owed = bus.pull("s", 9);
    assert_eq!(texts(&owed), ["owed"]);
    bus.ack("s", &owed).ok();
    wait_until("it has gone", || bus.report("topics", "t")["retained"] == 0);
}

#[test]
fn a_snapshot_keeps_its_messages_past_the_topics_age() {
    let up = Up::start(Options::default());
    let bus = Bus::with(&up, long_leases(json!({ "messageRetentionDuration": "1s" })));
    bus.publish("ann", &["done"]);
    let done = bus.pull("s", 1);
    bus.ack("s", &done).ok();
    let kept = wait_for("a message has a later time", || {
        bus.publish("bob", &["kept"]);
        let held = bus.pull("s", 1);
        let is_later = held[0].message["publishTime"] != done[0].message["publishTime"];
        if !is_later {
            bus.ack("s", &held).ok();
        }
        is_later.then_some(held)
    });
    bus.call("PUT", "snapshots/x", json!({ "subscription": "projects/p/subscriptions/s" })).ok();
    set(bus, "messageRetentionDuration", "1s".into());
    await_younger_messages_aged_out(bus);
    assert_eq!(bus.report("topics", "t")["retained"], 1);
    bus.call("POST", "subscriptions/s:seek", json!({ "snapshot": "projects/p/snapshots/x" })).ok();
    assert_eq!(bus.pull("s", 9)[0].message, kept[0].message);
}

#[test]
fn a_topic_over_its_size_drops_its_oldest() {
    on_both_backends(Options::default(), |up| {
        let bus = Bus::with(up, long_leases(json!({})));
        set(bus, "retentionBytes", 10_000.into());
        for number in 0..30 {
            bus.publish("ann", &[&format!("{number:01000}")]);
        }
        wait_until("it fits", || bus.report("topics", "t")["bytes"].number() <= 10_000);
        let left =
            Vec::from_iter(bus.pull("s", 99).iter().map(|it| it.text.parse::<u64>().unwrap()));
        assert!(left.len() >= 8, "{left:?}");
        assert_eq!(left, Vec::from_iter(left[0]..30));
        assert_eq!(metric_of_s(bus, "dropped_total"), left[0] as f64);
    });
}

#[test]
fn a_full_log_refuses_publishes_until_there_is_room_and_serving_goes_on() {
    on_both_backends(Options::default().set("topics.max_bytes", "1MiB"), |up| {
        let bus = Bus::with(up, long_leases(json!({})));
        let publish = || bus.try_publish("t", &[message("x".repeat(200_000), "ann")]);
        let taken = (0..20).take_while(|_| publish().status() == 200).count();
        assert!((5..=6).contains(&taken), "{taken}");
        assert_contains(&error_of(publish(), RESOURCE_EXHAUSTED), "topics.max_bytes");
        up.try_publish("t", "{}").refused(507, "the log is full");

        assert_eq!((bus.pull("s", 99).len(), up.browser().count()), (taken, 1));
        set(bus, "retentionBytes", 300_000.into());
        wait_until("publishing works again", || publish().status() == 200);
    });
}

#[test]
fn redis_at_its_memory_limit_is_a_full_log() {
    let (redis, up) = Up::on_redis(Options::default());
    let bus = Bus::with(&up, long_leases(json!({})));
    bus.publish("ann", &["before"]);
    redis.set_full(true);
    let reply = bus.try_publish("t", &[message("during", "ann")]);
    assert_contains(&error_of(reply, RESOURCE_EXHAUSTED), "maxmemory");
    redis.set_full(false);
    bus.publish("ann", &["after"]);
    assert_eq!(texts(&bus.pull("s", 9)), ["before", "after"]);
}
