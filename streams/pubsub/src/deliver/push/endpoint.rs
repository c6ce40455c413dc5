//! One push as an HTTP request.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue, USER_AGENT};
use hyper::{HeaderMap, Request};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use roost_model::directory::{Push, Wrapping};
use roost_tls::Trust;
use serde::Serialize;
use tokio::time::timeout;

use super::window::{MAX_WINDOW, Outcome};
use crate::feed::{Attached, Delivered};
use crate::message::PubsubMessage;

/// A longer reply costs its connection.
const MAX_REPLY_BYTES: usize = 64 << 10;
const MAX_REPLY_TIME: Duration = Duration::from_millis(500);
/// Shorter than most servers keep a connection.
const MAX_IDLE: Duration = Duration::from_secs(4);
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

type HttpClient = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

pub struct Endpoint {
    client: Result<HttpClient, String>,
    push: Push,
    subscription: String,
    counts_attempts: bool,
    patience: Duration,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Wrapper<'m> {
    message: BothSpellings<'m>,
    subscription: &'m str,
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery_attempt: Option<u32>,
}

/// As Pub/Sub sends it.
#[derive(Serialize)]
struct BothSpellings<'m> {
    message_id: String,
    publish_time: String,
    #[serde(flatten)]
    message: PubsubMessage<'m>,
}

impl Endpoint {
    pub async fn new(attached: &Attached, push: &Push) -> Self {
        let is_tls = push.endpoint.get(..6).is_some_and(|it| it.eq_ignore_ascii_case("https:"));
        let client = tokio::task::spawn_blocking(move || client(is_tls)).await;
        let Attached { name, subscription, .. } = attached;
        Self {
            client: client.unwrap_or_else(|error| Err(error.to_string())),
            push: push.clone(),
            subscription: format!("projects/{}/subscriptions/{name}", subscription.project),
            counts_attempts: subscription.dead_letters.is_some(),
            patience: Duration::from_millis(subscription.ack_deadline_ms),
        }
    }

    /// No error names the URL, which may hold a token.
    pub async fn post(&self, delivered: &Delivered) -> Outcome {
        let request = self.request(delivered).map_err(|error| root_cause(&*error))?;
        let sent = timeout(self.patience, self.client.as_ref()?.request(request)).await;
        let response = sent
            .map_err(|_| format!("the endpoint gave no answer in {} s", self.patience.as_secs()))?
            .map_err(|error| format!("the request failed: {}", root_cause(&error)))?;
        let status = response.status();
        let rest = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect();
        let _ = timeout(MAX_REPLY_TIME, rest).await;
        status.is_success().then_some(()).ok_or_else(|| format!("the endpoint answered {status}"))
    }

    fn request(&self, delivered: &Delivered) -> Result<Request<Full<Bytes>>, Box<dyn Error>> {
        let (body, content_type) = match self.push.wrapping {
            Wrapping::Json => (serde_json::to_vec(&self.wrapped(delivered))?, "application/json"),
            _ if delivered.message.event.is_for_tasks() => {
                (delivered.message.event.data().into_owned(), "application/json")
            }
            _ => (delivered.message.event.data().into_owned(), "application/octet-stream"),
        };
        let mut request = Request::post(&self.push.endpoint)
            .header(CONTENT_TYPE, content_type)
            .header(USER_AGENT, "roost")
            .body(Full::from(body))?;
        if self.push.wrapping == Wrapping::Headers {
            self.describe(delivered, request.headers_mut());
        }
        Ok(request)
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
            if let (Ok(name), Ok(value)) =
                (HeaderName::try_from(name), HeaderValue::try_from(value))
            {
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

fn client(is_tls: bool) -> Result<HttpClient, String> {
    let trust = if is_tls { Trust::System } else { Trust::Nobody };
    let tls = trust.config().map_err(|error| error.to_string())?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    Ok(Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(MAX_IDLE)
        .pool_max_idle_per_host(MAX_WINDOW)
        .build(connector.enable_http1().wrap_connector(tcp)))
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
