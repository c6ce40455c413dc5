//! Messages as events and events as messages, and what a refused batch is told.

use super::*;

const COUNT: &str = r#"register task Count {
  window("orders", range 1 hour, every event)
  -> group by $.user into {$.user, value: sum($.n)} -> tofeature("orders");
}"#;

#[test]
fn a_message_is_an_event_for_tasks_and_an_event_is_a_message() {
    let dir = TempDir::default();
    on_both_backends(Options::default().set("tasks", dir.write("count.jsflow", COUNT)), |up| {
        let bus = Bus::of(up);
        bus.subscribe("s", "orders", long_leases(json!({}))).ok();
        let published: [&[u8]; 4] = [b"{ \"n\": 1 }", b"\xff\x00<script>", b"[7]", b"{\"n\":2}"];
        let ids = bus.publish_to("orders", &published.map(|data| message(data, "ann")));
        up.publish("orders", r#"{"user":"ann","n":4}"#);
        assert_eq!(up.user("ann")["features"]["orders"], 7);

        let held = bus.pull("s", 9);
        for ((held, data), id) in held.iter().zip(published).zip(ids) {
            assert_eq!(held.message["data"], STANDARD.encode(data));
            assert_eq!(held.message["messageId"], id);
        }
        assert_eq!((held.len(), &held[4].message["orderingKey"]), (5, &json!("ann")));
        assert_contains(&held[4].text, r#"{"user":"ann","n":4,"ts":"#);
    });
}

#[test]
fn a_repeat_is_stored_once_only_if_it_has_the_id_attribute() {
    on_both_backends(Options::default(), |up| {
        let (bus, plain) = (Bus::with(up, json!({})), r#"{"user":"ann","id":1}"#);
        let mut batch = [message(plain, "ann"), message("named", "ann")];
        batch[1]["attributes"] = json!({ "roost-id": "7" });
        let (first, second) = (bus.publish_to("t", &batch), bus.publish_to("t", &batch));
        assert!(first[0] != second[0] && first[1] == second[1], "{first:?} {second:?}");
        assert_eq!(texts(&bus.pull("s", 9)), [plain, "named", plain]);
    });
}

#[test]
fn a_bad_line_or_message_is_named_and_nothing_of_its_batch_is_taken() {
    let up = Up::start(Options::default());
    let bus = Bus::with(&up, json!({}));
    let reply = up.try_publish("t", "{}\n\n{\"ts\":\"soon\"}\n{}");
    let account = reply.json();
    reply.refused(400, "line 3: `ts` must be");
    assert_eq!([&account["line"], &account["event"], &account["accepted"]], [3, 2, 0]);

    let faults = [
        (json!({ "data": "!" }), "`messages[1]`: `data` is not base64"),
        (json!({}), "`messages[1]`: a message needs data or an attribute"),
        (json!({ "attributes": { "a": 1 } }), "`messages[1]`: invalid type"),
        (json!({ "date": "" }), "`messages[1]`: unknown field `date`"),
    ];
    for (bad, cause) in faults {
        let reply = bus.try_publish("t", &[message("a", ""), bad]);
        assert_contains(&error_of(reply, INVALID_ARGUMENT), cause);
    }
    let flood = bus.try_publish("t", &vec![json!({}); 10_001]);
    assert_contains(&error_of(flood, INVALID_ARGUMENT), "over 10000 messages");
    let elsewhere = bus.try_publish("none", &[message("a", "")]);
    assert_contains(&error_of(elsewhere, NOT_FOUND), "no topic \"none\"");
    assert_eq!(bus.report("topics", "t")["published"], 0);
}

#[test]
fn a_batch_that_goes_in_part_says_which_events_were_taken() {
    let options = Options::default().set("timeouts.hold", "1s").set("cluster.lease", "5m");
    let mut cluster = Cluster::start(&["a", "b"], options);
    let (bus, users) =
        (Bus::with(&cluster, json!({})), ["a", "b"].map(|node| cluster.user_on(node)));
    cluster.kill_node("b");
    let keys = [0, 1, 1, 0].map(|index| users[index].as_str());
    let lines = keys.map(|user| json!({ "user": user }).to_string()).join("\n");

    // A call on the link that the kill broke may have arrived, for all that the router knows.
    let account = cluster.try_publish("t", &lines).json();
    let missing = [&account["refused"], &account["unknown"]].map(ToString::to_string).concat();
    assert!(account["accepted"] == 2 && missing.contains("[[2,3]]"), "{account}");

    let reply = bus.try_publish("t", &keys.map(|user| message("x", user)));
    let details = reply.json()["error"]["details"][0].take();
    error_of(reply, (503, "UNAVAILABLE"));
    let ranges = json!({ "accepted": "0-0,3-3", "refused": "1-2", "unknown":"" });
    assert_eq!(details["metadata"], ranges);
    assert_eq!(bus.pull("s", 9).len(), 4);
}
