//! Snapshots, and seeking to one or to a time.

use super::*;

fn seek(bus: Bus, name: &str, target: Value) -> Message {
    bus.call("POST", &format!("subscriptions/{name}:seek"), target)
}

#[test]
fn a_snapshot_gives_back_what_was_owed_then_and_all_since() {
    on_both_backends(Options::default(), |up| {
        let bus = Bus::with(up, long_leases(json!({ "enableExactlyOnceDelivery": true })));
        bus.publish("ann", &["out", "done", "unread"]);
        let held = bus.pull("s", 2);
        bus.ack("s", &held[1..]).ok();
        let request = json!({ "subscription": "projects/p/subscriptions/s" });
        let snapshot = bus.call("PUT", "snapshots/before", request.clone()).ok().json();
        assert_eq!(snapshot["topic"], topic_name("t"));
        error_of(bus.call("PUT", "snapshots/before", request), ALREADY_EXISTS);
        bus.publish("ann", &["since"]);
        bus.ack("s", &bus.pull("s", 9)).ok();

        bus.subscribe("other", "t", long_leases(json!({}))).ok();
        for name in ["s", "other"] {
            seek(bus, name, json!({ "snapshot": snapshot["name"] })).ok();
            assert_eq!(texts(&bus.pull(name, 9)), ["out", "unread", "since"]);
        }
        bus.ack("s", &held[..1]).expect(400);

        bus.call("PUT", "topics/u", json!({})).ok();
        bus.subscribe("foreign", "u", json!({})).ok();
        let refusal = seek(bus, "foreign", json!({ "snapshot": snapshot["name"] }));
        assert_contains(&error_of(refusal, FAILED_PRECONDITION), "is of the topic t");
        let listed = bus.get("topics/t/snapshots").ok().json();
        assert_eq!(listed["snapshots"], json!([snapshot["name"]]));
        bus.call("DELETE", "snapshots/before", Value::Null).ok();
        error_of(seek(bus, "s", json!({ "snapshot": snapshot["name"] })), NOT_FOUND);
    });
}

#[test]
fn a_seek_to_a_time_replays_from_there_and_one_to_the_future_purges() {
    on_both_backends(Options::default(), |up| {
        let bus = Bus::with(up, long_leases(json!({})));
        for number in 0..40 {
            bus.publish(&format!("u{}", number % 3), &[&format!("{number:02}")]);
        }
        let all = bus.pull("s", 99);
        bus.ack("s", &all).ok();

        let time_of = |held: &Held| held.message["publishTime"].text().to_owned();
        for pivot in all.iter().step_by(7) {
            seek(bus, "s", json!({ "time": time_of(pivot) })).ok();
            let expected =
                Vec::from_iter(all.iter().filter(|it| time_of(it) >= time_of(pivot)).cloned());
            assert_eq!(sorted_texts(&bus.pull("s", 99)), sorted_texts(&expected));
        }
        seek(bus, "s", json!({ "time": "1960-01-01T00:00:00+02:00" })).ok();
        assert_eq!(bus.report("subscriptions", "s")["backlog"], 40);
        seek(bus, "s", json!({ "time": "2999-01-01T00:00:00Z" })).ok();
        bus.publish("", &["new"]);
        assert_eq!(texts(&bus.pull("s", 99)), ["new"]);
        let vague = seek(bus, "s", json!({ "time": "now" }));
        assert_contains(&error_of(vague, INVALID_ARGUMENT), "RFC 3339");
    });
}
