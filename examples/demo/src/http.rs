//! A keep-alive HTTP client that never resends a request.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::Response;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{AUTHORIZATION, HOST};
use hyper::http::request::Builder;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 16 << 20;

pub struct Client {
    address: String,
    token: Option<String>,
    idle: Option<SendRequest<Full<Bytes>>>,
}

impl Client {
    pub fn new(address: &str, token: Option<String>) -> Self {
        Self { address: address.into(), token, idle: None }
    }

    /// Fails unless the reply is a success or a redirect, which is the answer to a click.
    pub async fn send(&mut self, head: Builder, body: String) -> Result<Response<Bytes>> {
        let reply = tokio::time::timeout(TIMEOUT, self.exchange(head, body)).await;
        let reply = reply.ok().context("unknown: timed out")??;
        if reply.status().is_success() || reply.status().is_redirection() {
            return Ok(reply);
        }
        let is_refused = reply.headers().get("x-roost-outcome").is_some_and(|it| it == "refused");
        let outcome = if is_refused { "refused" } else { "unknown" };
        let text = String::from_utf8_lossy(&reply.body()[..reply.body().len().min(160)]);
        bail!(
            "{outcome}: {} {}",
            reply.status().as_u16(),
            text.trim().replace(char::is_control, " ")
        )
    }

    /// Sends a request whose reply is not needed, and names the request in the error.
    pub async fn call(&mut self, method: &str, path: &str, body: String) -> Result<()> {
        let reply = self.send(Builder::new().method(method).uri(path), body).await;
        reply.map(drop).with_context(|| format!("{method} {path}"))
    }

    async fn exchange(&mut self, mut head: Builder, body: String) -> Result<Response<Bytes>> {
        if let Some(token) = &self.token {
            head = head.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = head.header(HOST, &self.address).body(body.into()).context("refused")?;
        let mut sender = self.open().await.context("refused")?;
        let (head, body) = sender.send_request(request).await.context("unknown")?.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
        let body = body.map_err(anyhow::Error::from_boxed).context("unknown")?;
        self.idle = Some(sender);
        Ok(Response::from_parts(head, body.to_bytes()))
    }

    async fn open(&mut self) -> Result<SendRequest<Full<Bytes>>> {
        if let Some(mut sender) = self.idle.take()
            && sender.ready().await.is_ok()
        {
            return Ok(sender);
        }
        let stream = TcpStream::connect(&self.address).await;
        let stream = stream.with_context(|| format!("cannot connect to {}", self.address))?;
        stream.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}
