//! One push as an HTTP request.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderName, USER_AGENT};
use hyper::http::request::Builder;
use hyper::{HeaderMap, Request, Uri};
use roost_http::{Body, Client, SendError, read_body};
use roost_model::directory::{Push, Wrapping};
use serde::Serialize;
use tokio::time::timeout;

use super::window::Outcome;
use crate::consumer::{Consumer, Delivered};
use crate::message::PubsubMessage;

/// A longer reply costs its connection.
const MAX_REPLY_BYTES: usize = 64 << 10;
const MAX_REPLY_TIME: Duration = Duration::from_millis(500);

/// An attribute must not steer the request, or pass for what a proxy or Roost says about it.
const RESERVED_HEADERS: [&str; 11] = [
    "authorization",
    "connection",
    "content-length",
    "cookie",
    "expect",
    "forwarded",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "upgrade",
];
const RESERVED_PREFIXES: [&str; 5] = ["proxy-", "transfer-", "x-forwarded-", "x-goog-", "x-roost-"];

pub struct Endpoint {
    client: Result<Client, String>,
    push: Push,
    subscription: String,
    counts_attempts: bool,
    timeout: Duration,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Wrapper<'m> {
    message: BothSpellings<'m>,
    subscription: &'m str,
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery_attempt: Option<u32>,
}

/// Pub/Sub sends a message's id and time in both snake case and camel case.
#[derive(Serialize)]
struct BothSpellings<'m> {
    message_id: String,
    publish_time: String,
    #[serde(flatten)]
    message: PubsubMessage<'m>,
}

impl Endpoint {
    pub async fn new(consumer: &Consumer, push: &Push) -> Self {
        let Consumer { name, subscription, .. } = consumer;
        let (url, timeout) =
            (push.endpoint.clone(), Duration::from_millis(subscription.ack_deadline_ms));
        let client = tokio::task::spawn_blocking(move || Client::new(&url, timeout)).await;
        let client = client.map_err(|it| it.to_string());
        Self {
            client: client.and_then(|it| it.map_err(|it| it.to_string())),
            push: push.clone(),
            subscription: format!("projects/{}/subscriptions/{name}", subscription.project),
            counts_attempts: subscription.dead_letters.is_some(),
            timeout,
        }
    }

    /// No error names the URL, which may hold a token.
    pub async fn post(&self, delivered: &Delivered) -> Outcome {
        let (head, body) = self.request(delivered).map_err(|error| root_cause(&*error))?;
        let sent = self.client.as_ref()?.start(head, body, self.timeout).await;
        let response =
            sent.map_err(|(SendError::NotSent(cause) | SendError::MaybeDelivered(cause))| {
                format!("the request failed: {}", root_cause(&*cause))
            })?;
        let status = response.status();
        let rest = read_body(Body::relayed(response.into_body(), MAX_REPLY_TIME), MAX_REPLY_BYTES);
        let _ = timeout(MAX_REPLY_TIME, rest).await;
        status.is_success().then_some(()).ok_or_else(|| format!("the endpoint answered {status}"))
    }

    fn request(&self, delivered: &Delivered) -> Result<(Builder, Bytes), Box<dyn Error>> {
        let (event, wrapping) = (&delivered.message.event, self.push.wrapping);
        let (body, content_type) = match wrapping {
            Wrapping::Json => (serde_json::to_vec(&self.wrapped(delivered))?, "application/json"),
            _ if event.is_for_tasks() => (event.data().into_owned(), "application/json"),
            _ => (event.data().into_owned(), "application/octet-stream"),
        };
        let url: Uri = self.push.endpoint.parse()?;
        let target =
            format!("{}{}", url.path(), url.query().map_or(String::new(), |it| format!("?{it}")));
        let mut head =
            Request::post(target).header(CONTENT_TYPE, content_type).header(USER_AGENT, "roost");
        if let Some(headers) = head.headers_mut().filter(|_| wrapping == Wrapping::Headers) {
            self.describe(delivered, headers);
        }
        Ok((head, body.into()))
    }

    fn wrapped<'m>(&'m self, delivered: &'m Delivered) -> Wrapper<'m> {
        let message = delivered.message.as_pubsub();
        let (message_id, publish_time) = (message.message_id.clone(), message.publish_time.clone());
        Wrapper {
            message: BothSpellings { message_id, publish_time, message },
            subscription: &self.subscription,
            delivery_attempt: self.counts_attempts.then_some(delivered.attempt),
        }
    }

    /// What cannot be a header is left out.
    fn describe(&self, Delivered { message, .. }: &Delivered, headers: &mut HeaderMap) {
        let mut add = |name: &str, value: &str| {
            if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), value.try_into()) {
                headers.insert(name, value);
            }
        };
        for (key, value) in message.event.attributes() {
            let name = key.to_ascii_lowercase();
            let is_reserved = RESERVED_HEADERS.contains(&name.as_str())
                || RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
            if !is_reserved {
                add(&name, value);
            }
        }
        add("x-goog-pubsub-subscription-name", &self.subscription);
        add("x-goog-pubsub-message-id", &message.id());
        add("x-goog-pubsub-publish-time", &message.publish_time());
        if let Some(key) = message.event.ordering_key() {
            add("x-goog-pubsub-ordering-key", key);
        }
    }
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
