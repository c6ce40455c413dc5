//! Requests that must succeed.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hyper::Response;
use hyper::header::AUTHORIZATION;
use hyper::http::request::Builder;

const TIMEOUT: Duration = Duration::from_secs(20);
const SHOWN_BYTES: usize = 160;

pub struct Client {
    http: roost_http::Client,
    token: Option<String>,
}

impl Client {
    pub fn new(address: &str, token: Option<String>) -> Result<Self> {
        Ok(Self { http: roost_http::Client::new(address, TIMEOUT)?, token })
    }

    /// Fails unless the reply is a success or a redirect, which is the answer to a click.
    pub async fn send(&self, mut head: Builder, body: String) -> Result<Response<Bytes>> {
        if let Some(token) = &self.token {
            head = head.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let reply = self.http.send(head, body.into(), TIMEOUT).await?;
        let (status, shown) =
            (reply.status(), &reply.body()[..reply.body().len().min(SHOWN_BYTES)]);
        ensure!(
            status.is_success() || status.is_redirection(),
            "{status}: {}",
            shown.trim_ascii().escape_ascii()
        );
        Ok(reply)
    }

    /// Sends a request whose reply is not needed, and names the request in the error.
    pub async fn call(&self, method: &str, path: &str, body: String) -> Result<()> {
        let reply = self.send(Builder::new().method(method).uri(path), body).await;
        reply.map(drop).with_context(|| format!("{method} {path}"))
    }
}
