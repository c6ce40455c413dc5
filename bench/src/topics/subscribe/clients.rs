//! Publishers and subscribers that retry on any node, and record all that they receive.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::checker::{Checker, Delivery};
use crate::http::{Client, Reply};
use crate::launch::{POLL, STEP_TIMEOUT, accept_all, serve_http};
use crate::stats::excerpt;
use crate::topics::api::subscription_path;

pub const ACK_DEADLINE: Duration = Duration::from_secs(3);
const MAX_PUSH_BYTES: usize = 64 << 10;
/// One in so many pulls is given back, and one in so many pushes is refused.
const PULLS_PER_NACK: u32 = 50;
const PUSHES_PER_REFUSAL: u32 = 5000;

pub type SharedChecker = Arc<Mutex<Checker>>;

/// Posts to one of the nodes that are up, as through a load balancer.
pub struct BalancedClient {
    nodes: watch::Receiver<Vec<String>>,
    client: Option<Client>,
}

impl BalancedClient {
    pub fn new(nodes: watch::Receiver<Vec<String>>) -> Self {
        Self { nodes, client: None }
    }

    /// Returns `None` after a transient failure. The next call then goes to any node.
    pub async fn post(&mut self, path: &str, body: Bytes) -> Option<Reply> {
        let any = || fastrand::choice(self.nodes.borrow().iter()).map(|it| Client::new(it));
        let mut client = self.client.take().or_else(any)?;
        match client.send(Request::post(path), body, STEP_TIMEOUT).await {
            Ok(reply) if !reply.status().is_server_error() => {
                self.client = Some(client);
                Some(reply)
            }
            _ => {
                sleep(POLL).await;
                None
            }
        }
    }

    pub async fn post_until_answered(&mut self, path: &str, body: Bytes) -> Result<Reply> {
        let started = Instant::now();
        loop {
            if let Some(reply) = self.post(path, body.clone()).await {
                return Ok(reply);
            }
            ensure!(started.elapsed() < STEP_TIMEOUT, "no node answered {path}");
        }
    }
}

pub fn expect_success(reply: &Reply) -> Result<()> {
    ensure!(reply.status().is_success(), "{}: {}", reply.status(), excerpt(reply.body()));
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pulled {
    #[serde(default)]
    received_messages: Vec<Received>,
}

/// One pulled message, or the body of a push, which has no ack id.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Received {
    #[serde(default)]
    ack_id: String,
    message: Message,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    data: String,
    message_id: String,
}

#[derive(Deserialize)]
pub struct EventId {
    pub id: usize,
}

impl Received {
    fn delivery(self) -> Result<Delivery> {
        let EventId { id } = serde_json::from_slice(&STANDARD.decode(self.message.data)?)?;
        Ok(Delivery { number: id, message_id: self.message.message_id, ack_id: self.ack_id })
    }
}

/// Pulls and acknowledges until it is aborted, or Roost sends a malformed reply.
pub async fn consume(
    name: &str,
    checker: SharedChecker,
    mut client: BalancedClient,
) -> Result<Infallible> {
    let path = |verb: &str| format!("{}:{verb}", subscription_path(name));
    loop {
        let (request, asked) = (json!({ "maxMessages": 1000 }).to_string(), Instant::now());
        let Some(reply) = client.post(&path("pull"), request.into()).await else { continue };
        expect_success(&reply)?;
        let pulled: Pulled = serde_json::from_slice(reply.body())?;
        let batch = pulled.received_messages.into_iter().map(Received::delivery);
        let batch = batch.collect::<Result<Vec<_>>>()?;
        if batch.is_empty() {
            continue;
        }
        checker.lock().received(&batch, asked.elapsed() >= ACK_DEADLINE);

        let ids =
            json!({ "ackIds": Vec::from_iter(batch.iter().map(|it| &it.ack_id)) }).to_string();
        if fastrand::u32(..PULLS_PER_NACK) == 0 {
            client.post(&path("modifyAckDeadline"), ids.into()).await;
            continue;
        }
        checker.lock().handled(&batch);
        let refused =
            refused_ids(&client.post_until_answered(&path("acknowledge"), ids.into()).await?)?;
        let mut checker = checker.lock();
        for delivery in batch.iter().filter(|it| !refused.contains_key(&it.ack_id)) {
            checker.confirmed(delivery);
        }
    }
}

fn refused_ids(reply: &Reply) -> Result<BTreeMap<String, String>> {
    let mut body: Value = serde_json::from_slice(reply.body())?;
    match body.pointer_mut("/error/details/0/metadata") {
        Some(ids) => Ok(serde_json::from_value(ids.take())?),
        None => expect_success(reply).map(|()| BTreeMap::new()),
    }
}

/// Serves the endpoint of the push subscription until the result is dropped.
pub fn serve_pushes(listener: TcpListener, checker: &SharedChecker) -> JoinSet<()> {
    let checker = checker.clone();
    let serve = move |stream| {
        let checker = checker.clone();
        serve_http(stream, Box::new(move |request| take_push(request, checker.clone()).boxed()))
    };
    accept_all(listener, Box::new(serve))
}

async fn take_push(
    request: Request<Incoming>,
    checker: SharedChecker,
) -> Result<Response<Full<Bytes>>> {
    let body = Limited::new(request.into_body(), MAX_PUSH_BYTES).collect().await;
    let body = body.map_err(anyhow::Error::from_boxed)?.to_bytes();
    let batch = [serde_json::from_slice::<Received>(&body)?.delivery()?];
    let mut response = Response::default();
    checker.lock().received(&batch, false);
    match fastrand::u32(..PUSHES_PER_REFUSAL) {
        0 => *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE,
        _ => checker.lock().handled(&batch),
    }
    Ok(response)
}
