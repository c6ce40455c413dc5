//! Subscriptions that write to Kafka.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

fn subscribe(up: &Up, name: &str, terms: Value) -> Message {
    let mut body = json!({ "topic": "projects/p/topics/t" });
    body.as_object_mut().unwrap().extend(terms.as_object().unwrap().clone());
    up.admin().put(&format!("/v1/projects/p/subscriptions/{name}"), body.to_string())
}

fn start_with_topic() -> Up {
    let up = Up::start(Options::default());
    up.admin().put("/v1/projects/p/topics/t", "{}").ok();
    up
}

fn to(url: &str) -> Value {
    json!({ "pushConfig": { "pushEndpoint": url } })
}

fn report(up: &Up, name: &str) -> Value {
    let all = up.get_json("/v1/topics")["subscriptions"].take();
    all.items().iter().find(|it| it["name"] == name).unwrap().clone()
}

#[test]
fn messages_go_keyed_by_user_with_their_bytes_attributes_and_id() {
    let (broker, up) = (Broker::start(4), start_with_topic());
    let created = subscribe(&up, "s", to(&broker.url("in"))).ok().json();
    assert_eq!(created["pushConfig"], to(&broker.url("in"))["pushConfig"]);
    let attributes = json!({ "kind": "raw", "roost-message-id": "forged" });
    let data = STANDARD.encode(b"\xff\0");
    let message = json!({ "data": data, "orderingKey": "josé 1", "attributes": attributes });
    let body = json!({ "messages": [message] }).to_string();
    let ids = up.admin().post("/v1/projects/p/topics/t:publish", body).ok().json();
    let written = broker.await_records("in", 1).remove(0);
    assert_eq!(
        (written.key_str(), written.value.as_deref()),
        (Some("josé 1"), Some(&b"\xff\0"[..]))
    );
    let header = |name: &str, value: &str| (name.to_owned(), Some(value.to_owned().into()));
    let id = ids["messageIds"][0].text();
    assert_eq!(written.headers, [header("kind", "raw"), header("roost-message-id", id)]);
}

#[test]
fn a_broker_that_is_away_holds_up_nothing_else_and_then_gets_all_in_order() {
    let (broker, up) = (Broker::start(4), start_with_topic());
    let away = Broker::start(4);
    away.fake.crash(0);
    subscribe(&up, "away", to(&away.url("in"))).ok();
    subscribe(&up, "near", to(&broker.url("in"))).ok();
    let events = (0..100).map(|n| format!("{}\n", json!({ "user": "ann", "n": n })));
    up.publish("t", String::from_iter(events));
    broker.await_records("in", 100);
    wait_until("the failure shows", || report(&up, "away")["error"].is_string());
    assert_has(&report(&up, "away"), json!({ "backlog": 100, "delivery": "kafka" }));

    away.fake.restart(0);
    let values = away.await_records("in", 100).into_iter().map(|it| it.value.unwrap());
    let events = Vec::from_iter(values.map(|it| serde_json::from_slice(&it).unwrap()));
    assert_eq!(column(&events, "n"), Vec::from_iter(0..100));
    wait_until("all is well", || {
        let report = report(&up, "away");
        report["backlog"] == 0 && report["error"].is_null()
    });
}

#[test]
fn a_sources_topic_can_be_subscribed_to_before_its_first_event() {
    let broker = Broker::start(1);
    broker.fake.create_topic("out", 1);
    let up = Up::start(broker.options(""));
    subscribe(&up, "s", to(&broker.url("out"))).ok();
    broker.send([record("ann", r#"{"ts":5}"#)]);
    assert_eq!(broker.await_records("out", 1)[0].value_str(), Some(r#"{"ts":5,"user":"ann"}"#));
}

#[test]
fn a_url_with_a_login_or_without_a_topic_is_refused() {
    let up = start_with_topic();
    for (url, cause) in
        [("kafka://a:secret@b:1/t", "kafka.logins"), ("kafka://b:1", "a Kafka topic")]
    {
        let refusal = subscribe(&up, "s", to(url)).expect(400).text();
        assert!(refusal.contains(cause) && !refusal.contains("secret"), "{refusal}");
    }
}
