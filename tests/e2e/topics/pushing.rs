//! Push subscriptions.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::*;

type Pushes = Arc<Mutex<Vec<Held>>>;

/// Answers each push with the status that `decide` gives it.
fn endpoint(decide: impl Fn(&Held) -> u16 + Send + Sync + 'static) -> (App, Pushes) {
    let pushes = Pushes::default();
    let noted = pushes.clone();
    let app = App::start(move |exchange| {
        let body: Value = serde_json::from_slice(&exchange.body()).unwrap();
        assert_eq!(body["message"]["message_id"], body["message"]["messageId"]);
        noted.lock().unwrap().push(Held::of(&body));
        exchange.respond(decide(&Held::of(&body)), &[], "");
    });
    (app, pushes)
}

fn pushed_to(app: &App, mut terms: Value) -> Value {
    terms["pushConfig"]["pushEndpoint"] =
        format!("http://{}/hook?token=secret", app.address).into();
    long_leases(terms)
}

#[test]
fn a_failing_endpoint_is_retried_and_shown_and_then_gets_each_key_in_order() {
    on_both_backends(Options::default(), |up| {
        let is_mended = Arc::new(AtomicBool::new(false));
        let works = is_mended.clone();
        let (app, pushes) = endpoint(move |_| if works.load(Ordering::SeqCst) { 204 } else { 503 });
        let bus = Bus::with(up, pushed_to(&app, json!({ "enableMessageOrdering": true })));
        let numbers = Vec::from_iter((0..30).map(|number| number.to_string()));
        bus.publish("ann", &Vec::from_iter(numbers.iter().map(String::as_str)));
        wait_until("the failure shows", || {
            bus.report("subscriptions", "s")["error"]
                == "the endpoint answered 503 Service Unavailable"
        });
        assert!(pushes.lock().unwrap().iter().all(|push| push.text == "0"));
        assert_eq!(bus.metric(r#"roost_subscription_failing{subscription="s",topic="t"}"#), 1.0);

        is_mended.store(true, Ordering::SeqCst);
        bus.await_backlog("s", 0);
        let mut pushes = pushes.lock().unwrap().clone();
        pushes.dedup_by_key(|push| push.text.clone());
        assert_eq!(texts(&pushes), numbers);
        assert_eq!(app.requests()[0].target(), "/hook?token=secret");
        wait_until("the failure is gone", || bus.report("subscriptions", "s")["error"].is_null());
        assert!(!up.process.stderr().contains("secret"));
    });
}

#[test]
fn an_endpoint_that_hangs_gets_few_requests_and_holds_up_nobody() {
    let (up, released) = (Up::start(Options::default()), Latch::default());
    let (stuck, stuck_pushes) = endpoint(move |_| {
        released.wait();
        200
    });
    let (healthy, _) = endpoint(|_| 200);
    let bus = Bus::with(&up, pushed_to(&stuck, json!({})));
    bus.subscribe("healthy", "t", pushed_to(&healthy, json!({}))).ok();
    bus.publish("", &["x"; 500]);
    wait_until("the first pushes hang", || stuck_pushes.lock().unwrap().len() >= 4);
    bus.await_backlog("healthy", 0);
    assert_eq!((healthy.requests().len(), stuck.requests().len()), (500, 4));
    assert_eq!(up.browser().count(), 1);

    released.open();
    bus.await_backlog("s", 0);
    assert_eq!(stuck.requests().len(), 500);
}

#[test]
fn a_push_that_is_always_refused_becomes_a_dead_letter() {
    let up = Up::start(Options::default());
    let (bus, (app, pushes)) =
        (Bus::of(&up), endpoint(|it| if it.text == "bad" { 400 } else { 200 }));
    bus.call("PUT", "topics/dead", json!({})).ok();
    bus.subscribe("morgue", "dead", json!({})).ok();
    let policy = json!({ "deadLetterTopic": topic_name("dead"), "maxDeliveryAttempts": 2 });
    let terms = json!({ "deadLetterPolicy": policy, "enableMessageOrdering": true });
    Bus::with(&up, pushed_to(&app, terms));
    bus.publish("ann", &["bad", "good"]);
    bus.await_backlog("s", 0);
    let pushes = pushes.lock().unwrap();
    let attempts = Vec::from_iter(pushes.iter().map(|it| (it.text.as_str(), it.attempt.unwrap())));
    assert_eq!(attempts, [("bad", 1), ("bad", 2), ("good", 1)]);
    assert_eq!(texts(&bus.pull("morgue", 9)), ["bad"]);
}

#[test]
fn without_the_wrapper_attributes_are_headers_that_steer_nothing() {
    let (up, bodies) = (Up::start(Options::default()), Arc::new(Mutex::new(Vec::new())));
    let noted = bodies.clone();
    let app = App::start(move |exchange| {
        noted.lock().unwrap().push(exchange.body());
        exchange.ok("");
    });
    let terms = json!({ "pushConfig": { "noWrapper": { "writeMetadata": true } } });
    let bus = Bus::with(&up, pushed_to(&app, terms));
    let mut sent = message(b"\xffraw", "ann");
    sent["attributes"] =
        json!({ "Kind": "a", "Host": "elsewhere", "x-roost-user": "bob", "split": "a\r\nb: c" });
    let ids = bus.publish_to("t", &[sent]);
    bus.await_backlog("s", 0);
    assert_eq!(*bodies.lock().unwrap(), [b"\xffraw"]);
    let request = &app.requests()[0];
    let names = ["kind", "host", "x-goog-pubsub-message-id", "x-roost-user", "split", "b"];
    let expected = [Some("a"), Some(&*app.address), Some(&*ids[0]), None, None, None];
    assert_eq!(names.map(|name| request.header(name)), expected);
}

#[test]
fn a_subscription_turns_from_push_to_pull_with_its_backlog() {
    let up = Up::start(Options::default());
    let nobody = json!({ "pushEndpoint": format!("http://{}", reserved_address()) });
    let bus = Bus::with(&up, json!({ "pushConfig": nobody }));
    bus.publish("", &["waiting"]);
    bus.await_error("s");
    up.run(&["topic", "list"]).prints("s: the request failed: Connection refused");
    let pull = bus.call("POST", "subscriptions/s:pull", json!({ "maxMessages": 1 }));
    assert_contains(&error_of(pull, FAILED_PRECONDITION), "pushes its messages");

    bus.call("POST", "subscriptions/s:modifyPushConfig", json!({ "pushConfig": {} })).ok();
    assert_eq!(texts(&bus.await_messages("s", 1)), ["waiting"]);
    wait_until("the failure is gone", || bus.report("subscriptions", "s")["error"].is_null());
}
