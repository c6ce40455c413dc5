//! Topics and subscriptions, through the Pub/Sub API.

mod bench;
mod command_line;
mod files;
mod google;
mod publishing;
mod pulling;
mod pushing;
mod resources;
mod retention;
mod seeking;

use std::net::SocketAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::*;

fn topic_name(topic: &str) -> String {
    format!("projects/p/topics/{topic}")
}

/// A message that a subscriber holds.
#[derive(Clone, Debug)]
struct Held {
    text: String,
    message: Value,
    ack_id: String,
    attempt: Option<u64>,
}

impl Held {
    /// Also reads the body of a push.
    fn of(received: &Value) -> Self {
        let data = STANDARD.decode(received["message"]["data"].as_str().unwrap_or("")).unwrap();
        Self {
            text: String::from_utf8_lossy(&data).into(),
            message: received["message"].clone(),
            ack_id: received["ackId"].as_str().unwrap_or("").into(),
            attempt: received["deliveryAttempt"].as_u64(),
        }
    }
}

fn texts(held: &[Held]) -> Vec<&str> {
    held.iter().map(|it| it.text.as_str()).collect()
}

fn sorted_texts(held: &[Held]) -> Vec<&str> {
    let mut texts = texts(held);
    texts.sort_unstable();
    texts
}

fn message(data: impl AsRef<[u8]>, key: &str) -> Value {
    json!({ "data": STANDARD.encode(data), "orderingKey": key })
}

/// A failure has an HTTP status and one of Google's names.
type Status = (u16, &'static str);
const INVALID_ARGUMENT: Status = (400, "INVALID_ARGUMENT");
const FAILED_PRECONDITION: Status = (400, "FAILED_PRECONDITION");
const NOT_FOUND: Status = (404, "NOT_FOUND");
const ALREADY_EXISTS: Status = (409, "ALREADY_EXISTS");
const RESOURCE_EXHAUSTED: Status = (429, "RESOURCE_EXHAUSTED");

/// Checks a failure's shape, and returns its message.
#[track_caller]
fn error_of(reply: Message, (code, status): Status) -> String {
    let error = reply.expect(code).json()["error"].take();
    assert_has(&error, json!({ "code": code, "status": status }));
    error["message"].text().into()
}

/// The project `p` at an admin address.
#[derive(Clone, Copy)]
struct Bus(SocketAddr);

impl Bus {
    fn of(site: &impl Site) -> Self {
        Self(site.admin_address())
    }

    /// Creates the topic `t` and its subscription `s`.
    fn with(site: &impl Site, terms: Value) -> Self {
        let bus = Self::of(site);
        bus.call("PUT", "topics/t", json!({})).ok();
        bus.subscribe("s", "t", terms).ok();
        bus
    }

    #[track_caller]
    fn call(self, method: &str, path: &str, body: Value) -> Message {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        Client::new(self.0).request(method, &format!("/v1/projects/p/{path}"), &[], body)
    }

    #[track_caller]
    fn get(self, path: &str) -> Message {
        self.call("GET", path, Value::Null)
    }

    #[track_caller]
    fn subscribe(self, name: &str, topic: &str, mut terms: Value) -> Message {
        terms["topic"] = topic_name(topic).into();
        self.call("PUT", &format!("subscriptions/{name}"), terms)
    }

    #[track_caller]
    fn try_publish(self, topic: &str, messages: &[Value]) -> Message {
        self.call("POST", &format!("topics/{topic}:publish"), json!({ "messages": messages }))
    }

    /// Returns their ids.
    #[track_caller]
    fn publish_to(self, topic: &str, messages: &[Value]) -> Vec<String> {
        let mut reply = self.try_publish(topic, messages).ok().json();
        serde_json::from_value(reply["messageIds"].take()).unwrap()
    }

    /// Publishes to `t`.
    #[track_caller]
    fn publish(self, key: &str, texts: &[&str]) -> Vec<String> {
        self.publish_to("t", &Vec::from_iter(texts.iter().map(|text| message(text, key))))
    }

    #[track_caller]
    fn pull_with(self, name: &str, request: Value) -> Vec<Held> {
        let reply = self.call("POST", &format!("subscriptions/{name}:pull"), request).ok().json();
        reply["receivedMessages"].as_array().into_iter().flatten().map(Held::of).collect()
    }

    /// Pulls what is due now.
    #[track_caller]
    fn pull(self, name: &str, most: usize) -> Vec<Held> {
        self.pull_with(name, json!({ "maxMessages": most, "returnImmediately": true }))
    }

    #[track_caller]
    fn await_messages(self, name: &str, count: usize) -> Vec<Held> {
        let mut held = Vec::new();
        wait_until(&format!("{name} has given {count} messages"), || {
            held.extend(self.pull_with(name, json!({ "maxMessages": count - held.len() })));
            held.len() == count
        });
        held
    }

    #[track_caller]
    fn ack(self, name: &str, held: &[Held]) -> Message {
        let ids = Vec::from_iter(held.iter().map(|it| &it.ack_id));
        self.call("POST", &format!("subscriptions/{name}:acknowledge"), json!({ "ackIds": ids }))
    }

    #[track_caller]
    fn set_deadline(self, name: &str, held: &[Held], seconds: u64) -> Message {
        let ids = Vec::from_iter(held.iter().map(|it| &it.ack_id));
        let body = json!({ "ackIds": ids, "ackDeadlineSeconds": seconds });
        self.call("POST", &format!("subscriptions/{name}:modifyAckDeadline"), body)
    }

    /// One entry of `GET /v1/topics`. `kind` is `topics` or `subscriptions`.
    fn report(self, kind: &str, name: &str) -> Value {
        let report = Client::new(self.0).get("/v1/topics").ok().json();
        report[kind].items().iter().find(|it| it["name"] == name).unwrap().clone()
    }

    #[track_caller]
    fn await_error(self, name: &str) -> String {
        let error = || self.report("subscriptions", name)["error"].as_str().map(String::from);
        wait_for("the failure shows", error)
    }

    #[track_caller]
    fn await_backlog(self, name: &str, backlog: u64) {
        wait_until(&format!("{name} has a backlog of {backlog}"), || {
            self.report("subscriptions", name)["backlog"] == backlog
        });
    }

    /// `series` is a name with its labels.
    fn metric(self, series: &str) -> f64 {
        let text = Client::new(self.0).get("/metrics").ok().text();
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {series} in:\n{text}")).parse().unwrap()
    }
}

/// Terms under which no lease ends by itself during a test.
fn long_leases(mut terms: Value) -> Value {
    terms["ackDeadlineSeconds"] = 600.into();
    terms
}
