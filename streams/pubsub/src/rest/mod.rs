//! Google Cloud Pub/Sub's v1 REST API, below `/v1/projects/`.

mod delivery;
mod fields;
mod names;
mod patch;
mod publish;
mod pull;
mod query;
mod snapshots;
mod subscriptions;
mod topics;

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use hyper::Method;
use hyper::http::request::Parts;
use roost_text::replace_lone_surrogates;
use serde::Serialize;
use serde_json::{Value, json};

use self::fields::Fields;
use self::names::{Project, decoded, resource_name, topic_name};
use self::query::Query;
use crate::broker::Broker;
use crate::error::{Code, Result, invalid, unsupported};

/// Google's Java clients send a `PATCH`, and a `GET` with a long URL, as a `POST` with this header.
const METHOD_OVERRIDE: &str = "x-http-method-override";

/// What a request is for, as far as that decides where it runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Publish,
    Pull,
    Other,
}

impl Kind {
    pub fn of(head: &Parts) -> Self {
        match head.uri.path().rsplit_once(':') {
            Some((_, "publish")) => Self::Publish,
            Some((_, "pull")) => Self::Pull,
            _ => Self::Other,
        }
    }
}

struct Call {
    broker: Arc<Broker>,
    project: Project,
    query: Query,
    body: Bytes,
}

/// Returns JSON.
pub async fn answer(broker: Arc<Broker>, head: Parts, body: Bytes) -> Result<Vec<u8>> {
    let path = head.uri.path().strip_prefix("/v1/projects/").unwrap_or_default();
    let (project, path) = path.split_once('/').unwrap_or((path, ""));
    let (path, verb) = path.rsplit_once(':').unwrap_or((path, ""));
    let segments = Vec::from_iter(path.split('/').map(decoded));
    let segments = Vec::from_iter(segments.iter().map(String::as_str));
    let (method, query) = method_and_query(&head, &body);
    let call = Call { broker, project: Project::parse(project)?, query, body };
    let reply = match (method, &segments[..], verb) {
        (_, _, "getIamPolicy" | "setIamPolicy" | "testIamPermissions") => Err(unsupported("IAM")),
        (_, ["schemas", ..], _) => Err(unsupported("schemas")),
        (_, _, "streamingPull") => Err(unsupported("streaming pulls, which need gRPC")),
        ("POST", ["topics", name], "publish") => return call.publish(&topic_name(name)?).await,
        ("POST", ["subscriptions", name], "pull") => return call.pull(name).await,
        ("GET", ["topics"], "") => call.list_topics().await,
        ("GET", ["subscriptions"], "") => call.list_subscriptions().await,
        ("GET", ["snapshots"], "") => call.list_snapshots().await,
        ("GET", ["topics", name, collection @ ("subscriptions" | "snapshots")], "") => {
            call.list_of_topic(&topic_name(name)?, collection).await
        }
        (_, ["topics", name], "") => call.on_topic(method, name).await,
        (_, ["snapshots", name], "") => call.on_snapshot(method, name).await,
        (_, ["subscriptions", name], _) => call.on_subscription(method, name, verb).await,
        _ => no_such_method(),
    };
    encoded(&reply?)
}

fn method_and_query<'h>(head: &'h Parts, body: &[u8]) -> (&'h str, Query) {
    let query = head.uri.query().unwrap_or_default();
    let meant = head.headers.get(METHOD_OVERRIDE).filter(|_| head.method == Method::POST);
    match meant.map(|method| method.to_str().unwrap_or_default()) {
        // The client has moved the query into the body.
        Some("GET") => ("GET", Query(format!("{query}&{}", String::from_utf8_lossy(body)))),
        Some(method) => (method, Query(query.into())),
        None if head.method == Method::HEAD => ("GET", Query(query.into())),
        None => (head.method.as_str(), Query(query.into())),
    }
}

impl Call {
    fn text(&self) -> Result<Cow<'_, str>> {
        let text = roost_text::decode(&self.body).map_err(invalid)?;
        Ok(match replace_lone_surrogates(&text) {
            Cow::Owned(mended) => mended.into(),
            Cow::Borrowed(_) => text,
        })
    }

    fn fields(&self) -> Result<Fields> {
        Fields::parse(&self.text()?)
    }

    async fn on_topic(&self, method: &str, name: &str) -> Result<Value> {
        let name = &topic_name(name)?;
        match method {
            "PUT" => self.create_topic(name).await,
            "GET" => self.get_topic(name).await,
            "PATCH" => self.update_topic(name).await,
            "DELETE" => self.broker.delete_topic(name).await.map(|()| json!({})),
            _ => no_such_method(),
        }
    }

    async fn on_subscription(&self, method: &str, name: &str, verb: &str) -> Result<Value> {
        let name = &resource_name("subscription", name)?;
        match (method, verb) {
            ("PUT", "") => self.create_subscription(name).await,
            ("GET", "") => self.get_subscription(name).await,
            ("PATCH", "") => self.update_subscription(name).await,
            ("DELETE", "") => self.broker.delete_subscription(name).await.map(|()| json!({})),
            ("POST", "acknowledge") => self.acknowledge(name).await,
            ("POST", "modifyAckDeadline") => self.modify_ack_deadline(name).await,
            ("POST", "modifyPushConfig") => self.modify_push_config(name).await,
            ("POST", "seek") => self.seek(name).await,
            ("POST", "detach") => self.detach(name).await,
            _ => no_such_method(),
        }
    }

    async fn on_snapshot(&self, method: &str, name: &str) -> Result<Value> {
        let name = &resource_name("snapshot", name)?;
        match method {
            "PUT" => self.create_snapshot(name).await,
            "GET" => self.get_snapshot(name).await,
            "PATCH" => self.update_snapshot(name).await,
            "DELETE" => self.broker.delete_snapshot(name).await.map(|()| json!({})),
            _ => no_such_method(),
        }
    }
}

fn no_such_method() -> Result<Value> {
    Err(Code::NotFound.because("Pub/Sub's v1 API has no such method"))
}

pub fn encoded(reply: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(reply).map_err(|error| Code::Unavailable.because(error))?;
    bytes.push(b'\n');
    Ok(bytes)
}
