//! A client of the admin API.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use hyper::header::AUTHORIZATION;
use hyper::{Method, Request};
use roost_model::Layout;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::http::{self, Client};

const TIMEOUT: Duration = Duration::from_secs(20);
/// Slots move a few at a time, so one quiet moment does not show that they are all in place.
const QUIET_FOR: Duration = Duration::from_millis(400);

#[derive(Debug, Deserialize)]
pub struct Status {
    pub slots: u64,
    pub served: u64,
    pub moving: u64,
    pub queue_depth: u64,
    pub last_flush: Option<Flush>,
    pub nodes: Vec<NodeStatus>,
}

#[derive(Debug, Deserialize)]
pub struct Flush {
    pub finished_at_ms: u64,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
pub struct NodeStatus {
    pub name: String,
    pub address: String,
    pub state: String,
    pub slots: u64,
    pub warming: u64,
}

#[derive(Deserialize)]
pub struct UserState {
    pub node: String,
    pub keys: BTreeMap<String, String>,
}

impl Status {
    pub fn slots_of(&self, name: &str) -> u64 {
        self.nodes.iter().filter(|node| node.name == name).map(|node| node.slots).sum()
    }

    pub fn owners(&self) -> impl Iterator<Item = &NodeStatus> {
        self.nodes.iter().filter(|node| node.slots > 0)
    }

    /// Every slot is served and warm, and none moves. A dead node counts until its lease lapses.
    pub fn is_stable(&self) -> bool {
        let fit = self.owners().filter(|node| node.state == "serving" && node.warming == 0);
        [fit.map(|node| node.slots).sum(), self.served] == [self.slots; 2] && self.moving == 0
    }

    pub fn flushed_at_ms(&self) -> u64 {
        self.last_flush.as_ref().map_or(0, |flush| flush.finished_at_ms)
    }
}

/// Returns a check for successive statuses. It passes once the nodes at `running`, and only they,
/// have served all slots for a while with nothing moving.
pub fn has_settled(running: Vec<String>) -> impl FnMut(Status) -> bool {
    let (mut previous, mut quiet_since) = (Vec::new(), Instant::now());
    move |mut status| {
        status.nodes.retain(|node| running.contains(&node.address) && node.slots > 0);
        let is_stable = status.nodes.len() == running.len() && status.is_stable();
        if !is_stable || status.nodes != previous {
            (previous, quiet_since) = (status.nodes, Instant::now());
        }
        quiet_since.elapsed() >= QUIET_FOR
    }
}

pub struct Admin {
    client: Client,
    token: Option<String>,
    timeout: Duration,
}

impl Admin {
    pub fn new(address: &str) -> Self {
        let token = std::env::var("ROOST_ADMIN_TOKEN").ok();
        Self { client: Client::new(address), token, timeout: TIMEOUT }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub async fn status(&mut self) -> Result<Status> {
        self.get("/v1/cluster").await
    }

    /// Reads the first series of the process's metrics that starts with `series`.
    pub async fn metric(&mut self, series: &str) -> Result<u64> {
        let text = self.call(Method::GET, "/metrics", Bytes::new()).await?;
        let text = String::from_utf8_lossy(&text);
        let line = text.lines().find(|line| line.starts_with(series));
        let (_, value) = line.and_then(|it| it.rsplit_once(' ')).context("no such series")?;
        Ok(value.parse()?)
    }

    pub async fn user(&mut self, user: &str) -> Result<UserState> {
        self.get(&format!("/v1/users/{user}")).await
    }

    /// Returns the node that owns a plain key. The API names only a user's, so this asks for a user
    /// of the same slot.
    pub async fn owner_of(&mut self, key: &str) -> Result<String> {
        let layout = Layout { slots: self.status().await?.slots.try_into()?, ..Layout::default() };
        let slot_of = |key: &str| layout.place_of_key(key.as_bytes()).map(|place| place.slot);
        let mut users = (0..1_000_000).map(|number| format!("u{number}"));
        let user = users.find(|user| slot_of(&format!("{{{user}}}")) == slot_of(key));
        Ok(self
            .user(&user.with_context(|| format!("no user shares the slot of {key}"))?)
            .await?
            .node)
    }

    pub async fn post(&mut self, path: &str, body: String) -> Result<()> {
        self.call(Method::POST, path, body.into()).await.map(drop)
    }

    pub async fn put(&mut self, path: &str, body: String) -> Result<()> {
        self.call(Method::PUT, path, body.into()).await.map(drop)
    }

    pub async fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<T> {
        let body = self.call(Method::GET, path, Bytes::new()).await?;
        serde_json::from_slice(&body)
            .with_context(|| format!("cannot read the reply to GET {path}"))
    }

    pub async fn call(&mut self, method: Method, path: &str, body: Bytes) -> Result<Bytes> {
        let mut head = Request::builder().method(&method).uri(path);
        if let Some(token) = &self.token {
            head = head.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let reply = http::successful(self.client.send(head, body, self.timeout).await);
        Ok(reply.with_context(|| format!("{method} {path}"))?.into_body())
    }
}
