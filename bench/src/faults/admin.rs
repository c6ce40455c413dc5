//! Calls to the admin API.

use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use hyper::{Method, Request};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::check::mirror::Keys;
use crate::http::{self, Client};

const TIMEOUT: Duration = Duration::from_secs(20);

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

impl Status {
    pub fn slots_of(&self, name: &str) -> u64 {
        self.nodes.iter().filter(|node| node.name == name).map(|node| node.slots).sum()
    }

    pub fn flushed_at_ms(&self) -> u64 {
        self.last_flush.as_ref().map_or(0, |flush| flush.finished_at_ms)
    }
}

pub struct Admin(Client);

impl Admin {
    pub fn new(address: &str) -> Self {
        Self(Client::new(address))
    }

    pub async fn status(&mut self) -> anyhow::Result<Status> {
        self.get("/v1/cluster").await
    }

    pub async fn keys_of(&mut self, user: &str) -> anyhow::Result<Keys> {
        #[derive(Deserialize)]
        struct User {
            keys: Keys,
        }
        Ok(self.get::<User>(&format!("/v1/users/{user}")).await?.keys)
    }

    pub async fn post(&mut self, path: &str, body: String) -> anyhow::Result<()> {
        self.call(Method::POST, path, body.into()).await.map(drop)
    }

    async fn get<T: DeserializeOwned>(&mut self, path: &str) -> anyhow::Result<T> {
        let body = self.call(Method::GET, path, Bytes::new()).await?;
        serde_json::from_slice(&body)
            .with_context(|| format!("cannot read the reply to GET {path}"))
    }

    async fn call(&mut self, method: Method, path: &str, body: Bytes) -> anyhow::Result<Bytes> {
        let head = Request::builder().method(&method).uri(path);
        let reply = http::successful(self.0.send(head, body, TIMEOUT).await);
        Ok(reply.with_context(|| format!("{method} {path}"))?.into_body())
    }
}
