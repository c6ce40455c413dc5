//! Pulls, acknowledgements, order, dead letters and exactly-once delivery.

use std::collections::BTreeSet;
use std::net::{Shutdown, TcpStream};
use std::thread;

use super::*;

#[test]
fn each_subscription_gets_what_is_published_after_it_until_it_acknowledges() {
    on_both_backends(Options::default(), |up| {
        let bus = Bus::with(up, long_leases(json!({})));
        let first = bus.publish("", &["a"]);
        bus.subscribe("later", "t", long_leases(json!({}))).ok();
        bus.publish("", &["b"]);
        assert_eq!(texts(&bus.pull("later", 9)), ["b"]);

        let held = bus.pull("s", 9);
        assert_eq!(sorted_texts(&held), ["a", "b"]);
        assert!(bus.pull("s", 9).is_empty(), "they are out");
        let (a, b): (Vec<_>, Vec<_>) = held.into_iter().partition(|it| it.text == "a");
        assert_eq!(a[0].message["messageId"], first[0]);
        bus.ack("s", &a).ok();
        bus.set_deadline("s", &[a, b].concat(), 0).ok();
        assert_eq!(texts(&bus.pull("s", 9)), ["b"]);
    });
}

#[test]
fn a_message_returns_after_its_deadline_and_an_extended_one_does_not() {
    on_both_backends(Options::default(), |up| {
        let bus = Bus::with(up, long_leases(json!({})));
        bus.publish("ann", &["short", "long"]);
        let held = bus.pull("s", 9);
        bus.set_deadline("s", &held, 1).ok();
        bus.set_deadline("s", &bus.await_messages("s", 2)[..1], 1).ok();
        let again = bus.await_messages("s", 1);
        assert_eq!(again[0].message, held[0].message);
        assert_ne!(again[0].ack_id, held[0].ack_id);
        assert_eq!(bus.report("subscriptions", "s")["outstanding"], 2);
    });
}

fn pull_on(stream: TcpStream) -> Wire {
    let (mut wire, body) = (Wire::from(stream), r#"{"maxMessages":9}"#);
    let head = "POST /v1/projects/p/subscriptions/s:pull HTTP/1.1\r\nHost: localhost";
    wire.send(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
    wire
}

#[test]
fn a_pull_waits_for_a_message_or_for_roost_to_stop_and_one_that_is_abandoned_takes_none() {
    let mut up = Up::start(Options::default().set("topics.pull_wait", "1h"));
    let bus = Bus::with(&up, long_leases(json!({})));
    let stream = TcpStream::connect(bus.0).unwrap();
    let mut abandoned = pull_on(stream.try_clone().unwrap());
    assert!(bus.pull("s", 1).is_empty());
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(abandoned.rest(), b"");

    let start_pull = |bus: Bus| pull_on(TcpStream::connect(bus.0).unwrap());
    let mut waiting = start_pull(bus);
    assert!(bus.pull("s", 1).is_empty());
    bus.publish("", &["a"]);
    assert_eq!(Held::of(&waiting.reply().ok().json()["receivedMessages"][0]).text, "a");

    let mut waiting = start_pull(bus);
    assert!(bus.pull("s", 1).is_empty());
    assert!(up.process.terminate().success());
    assert_eq!(waiting.reply().ok().json(), json!({}));
}

#[test]
fn consumers_on_two_routers_share_a_subscription_without_overlap() {
    let cluster = Cluster::start(&["a", "b"], Options::default());
    let second = cluster.spawn_role("router");
    let buses = [Bus::with(&cluster, long_leases(json!({}))), Bus(second.address("/admin"))];
    let messages =
        Vec::from_iter((0..2000).map(|n| message(n.to_string(), &format!("u{}", n % 50))));
    buses[1].publish_to("t", &messages);

    let consume = |bus: Bus| {
        let mut taken = Vec::new();
        while let held = bus.pull("s", 37)
            && !held.is_empty()
        {
            bus.ack("s", &held).ok();
            taken.extend(held.into_iter().map(|it| it.text));
        }
        taken
    };
    let consumers = [0, 1, 0, 1].map(|index| thread::spawn(move || consume(buses[index])));
    let taken = Vec::from_iter(consumers.into_iter().flat_map(|it| it.join().unwrap()));
    assert_eq!((taken.len(), BTreeSet::from_iter(&taken).len()), (2000, 2000));
    assert_eq!(buses[0].report("subscriptions", "s")["backlog"], 0);
}

#[test]
fn a_keys_messages_wait_for_its_earlier_ones_and_hold_up_no_other_key() {
    on_both_backends(Options::default().set("cluster.slots", 2), |up| {
        let bus = Bus::with(up, long_leases(json!({ "enableMessageOrdering": true })));
        bus.publish("ann", &["1", "2", "3"]);
        let first = bus.pull("s", 2);
        assert_eq!(texts(&first), ["1", "2"]);
        assert_eq!(first[0].message["orderingKey"], "ann");
        ["bob", "cy", "di"].iter().for_each(|user| drop(bus.publish(user, &[user])));
        assert_eq!(sorted_texts(&bus.pull("s", 9)), ["bob", "cy", "di"]);

        bus.set_deadline("s", &first[..1], 0).ok();
        let again = bus.pull("s", 2);
        assert_eq!(texts(&again), ["1", "2"]);
        bus.ack("s", &again).ok();
        assert_eq!(texts(&bus.pull("s", 9)), ["3"]);
    });
}

#[test]
fn a_filter_passes_only_its_messages_and_the_rest_leave_the_backlog() {
    let up = Up::start(Options::default());
    let filter = r#"attributes.kind = "order" AND NOT hasPrefix(attributes.shop, "test")"#;
    let bus = Bus::with(&up, long_leases(json!({ "filter": filter })));
    let labelled = |kind, shop| json!({ "attributes": { "kind": kind, "shop": shop } });
    let mut messages = vec![labelled("view", "a"); 3000];
    messages.extend([labelled("order", "test-1"), labelled("order", "real")]);
    bus.publish_to("t", &messages);
    let held = bus.await_messages("s", 1);
    assert_eq!(held[0].message["attributes"], json!({ "kind": "order", "shop": "real" }));
    bus.ack("s", &held).ok();
    assert!(bus.pull("s", 9).is_empty());
    assert_eq!(bus.report("subscriptions", "s")["backlog"], 0);

    let wrong = bus.subscribe("wrong", "t", json!({ "filter": "attributes.a = b" }));
    assert_contains(&error_of(wrong, INVALID_ARGUMENT), "character 16");
}

#[test]
fn a_message_that_keeps_failing_goes_to_the_dead_letter_topic_and_frees_its_key() {
    on_both_backends(Options::default(), |up| {
        let bus = Bus::of(up);
        bus.call("PUT", "topics/dead", json!({})).ok();
        bus.subscribe("morgue", "dead", long_leases(json!({}))).ok();
        let policy = json!({ "deadLetterTopic": topic_name("dead"), "maxDeliveryAttempts": 3 });
        let terms = json!({ "deadLetterPolicy": policy, "enableMessageOrdering": true });
        Bus::with(up, long_leases(terms));
        bus.publish("ann", &["poison", "fine"]);
        for attempt in 1..=3 {
            let held = bus.pull("s", 9);
            assert_eq!((texts(&held), held[0].attempt), (vec!["poison", "fine"], Some(attempt)));
            bus.set_deadline("s", &held, 0).ok();
        }
        let next = bus.await_messages("s", 1);
        assert_eq!((texts(&next), next[0].attempt), (vec!["fine"], Some(1)));

        let letters = bus.pull("morgue", 9);
        assert_eq!(texts(&letters), ["poison"]);
        let attributes = &letters[0].message["attributes"];
        assert_eq!(attributes["CloudPubSubDeadLetterSourceDeliveryCount"], "3");
        assert_eq!(attributes["CloudPubSubDeadLetterSourceSubscription"], "s");
        let series = r#"roost_subscription_dead_lettered_total{subscription="s",topic="t"}"#;
        assert_eq!(bus.metric(series), 1.0);
    });
}

#[test]
fn exactly_once_refuses_an_expired_id_and_holds_through_a_kill() {
    on_both_backends(Options::default().set("cluster.lease", "3s"), |up| {
        let bus = Bus::with(up, long_leases(json!({ "enableExactlyOnceDelivery": true })));
        bus.publish("ann", &["late", "timely", "open"]);
        let held = bus.pull("s", 9);
        bus.set_deadline("s", &held[..1], 1).ok();
        let again = bus.await_messages("s", 1);

        let refusal = bus.ack("s", &held[..2]);
        let details = refusal.json()["error"]["details"][0].take();
        assert_contains(&error_of(refusal, INVALID_ARGUMENT), "1 of 2 ack ids have expired");
        assert_eq!(details["reason"], "EXACTLY_ONCE_ACKID_FAILURE");
        let expired = json!({ &held[0].ack_id: "PERMANENT_FAILURE_INVALID_ACK_ID" });
        assert_eq!(details["metadata"], expired);
        bus.set_deadline("s", &held[..1], 9).expect(400);
        bus.ack("s", &again).ok();

        up.restart();
        let bus = Bus::of(up);
        bus.ack("s", &again).ok();
        bus.ack("s", &held[..1]).expect(400);
        assert!(bus.pull("s", 9).is_empty(), "the lease outlives the process");
        bus.set_deadline("s", &held[2..], 0).ok();
        assert_eq!(texts(&bus.pull("s", 9)), ["open"]);
    });
}

#[test]
fn nothing_returns_to_those_who_pull_while_a_subscription_ends() {
    let up = Up::start(Options::default());
    let endings = [("POST", "subscriptions/s:detach"), ("DELETE", "topics/t")];
    for (method, path) in endings.into_iter().cycle().take(6) {
        let bus = Bus::with(&up, long_leases(json!({ "enableExactlyOnceDelivery": true })));
        bus.publish("ann", &["done"]);
        bus.ack("s", &bus.pull("s", 9)).ok();
        let pull_until_it_ends = move || {
            let request = json!({ "maxMessages": 9, "returnImmediately": true });
            while let reply = bus.call("POST", "subscriptions/s:pull", request.clone())
                && reply.status() == 200
            {
                assert_eq!(reply.json(), json!({}));
            }
        };
        let pullers = [(); 8].map(|()| thread::spawn(pull_until_it_ends));
        bus.call(method, path, Value::Null).ok();
        pullers.into_iter().for_each(|puller| puller.join().unwrap());
        for path in ["subscriptions/s", "topics/t"] {
            bus.call("DELETE", path, Value::Null);
        }
    }
}

#[test]
fn an_erased_users_messages_are_not_delivered() {
    let up = Up::start(Options::default());
    let bus = Bus::with(&up, long_leases(json!({})));
    bus.publish("ann", &["out", "unread"]);
    let held = bus.pull("s", 1);
    bus.publish("bob", &["kept"]);
    assert!(up.admin().delete("/v1/users/ann").status() < 300);
    bus.set_deadline("s", &held, 0).ok();
    let held = bus.pull("s", 9);
    assert_eq!(texts(&held), ["kept"]);
    bus.ack("s", &held).ok();
    assert_eq!(bus.report("subscriptions", "s")["backlog"], 0);
}
