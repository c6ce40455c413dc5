//! A keep-alive HTTP client that never resends, and says whether a failed request may have landed.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, SET_COOKIE};
use hyper::http::request::Builder;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use roost_tls::{Connector, Trust};

use crate::stats::excerpt;

pub const USER_COOKIE: &str = "roost_uid";
const MAX_REPLY_BYTES: usize = 16 << 20;

static TLS: LazyLock<Result<Connector, String>> =
    LazyLock::new(|| Connector::new(Trust::System).map_err(|error| error.to_string()));

/// `address` is `host:port`, or that after `https://`.
pub async fn connect(address: &str) -> Result<roost_tls::Stream> {
    let tls = address.starts_with("https://").then(|| TLS.as_ref().map_err(anyhow::Error::msg));
    let stream = roost_tls::connect(host_and_port(address), tls.transpose()?).await;
    stream.with_context(|| format!("cannot connect to {address}"))
}

pub fn host_and_port(address: &str) -> &str {
    address.strip_prefix("https://").unwrap_or(address)
}

pub type Reply = Response<Bytes>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Nothing happened.
    Refused(String),
    /// The request may have taken effect, or may yet.
    Unknown(String),
}

impl Failure {
    /// What a reply says about its request, unless that succeeded.
    fn of(reply: &Reply) -> Option<Self> {
        if reply.status().is_success() {
            return None;
        }
        let cause = format!("{} {}", reply.status().as_u16(), excerpt(reply.body()));
        Some(match header(reply, "x-roost-outcome") {
            Some("refused") => Self::Refused(cause),
            _ => Self::Unknown(cause),
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(cause) => write!(formatter, "refused: {cause}"),
            Self::Unknown(cause) => write!(formatter, "unknown: {cause}"),
        }
    }
}

impl std::error::Error for Failure {}

/// Treats a reply that is not a success as the failure it reports.
pub fn successful(result: Result<Reply, Failure>) -> Result<Reply, Failure> {
    result.and_then(|reply| Failure::of(&reply).map_or(Ok(reply), Err))
}

pub fn header<'r>(reply: &'r Reply, name: &str) -> Option<&'r str> {
    reply.headers().get(name)?.to_str().ok()
}

/// The identity that a reply hands out.
pub fn user_cookie(reply: &Reply) -> Option<String> {
    let values = reply.headers().get_all(SET_COOKIE).iter();
    values
        .filter_map(|value| cookie::Cookie::parse(value.to_str().ok()?).ok())
        .rfind(|cookie| cookie.name() == USER_COOKIE)
        .map(|cookie| cookie.value().to_owned())
}

pub struct Client {
    address: String,
    idle: Option<SendRequest<Full<Bytes>>>,
}

impl Client {
    /// Connects on first use.
    pub fn new(address: &str) -> Self {
        Self { address: address.into(), idle: None }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// Connects now, so that a wrong address is one clear error.
    pub async fn connect(address: &str, timeout: Duration) -> Result<Self> {
        let mut client = Self::new(address);
        let opened = tokio::time::timeout(timeout, client.open()).await;
        client.idle = Some(opened.with_context(|| format!("cannot connect to {address}"))??);
        Ok(client)
    }

    async fn open(&mut self) -> Result<SendRequest<Full<Bytes>>> {
        if let Some(mut sender) = self.idle.take()
            && sender.ready().await.is_ok()
        {
            return Ok(sender);
        }
        let stream = connect(&self.address).await?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }

    /// Any status is a reply. If the call fails or is dropped, so is the connection.
    pub async fn send(
        &mut self,
        head: Builder,
        body: Bytes,
        timeout: Duration,
    ) -> Result<Reply, Failure> {
        let exchange = async {
            let request = head.header(HOST, host_and_port(&self.address)).body(Full::new(body));
            let request = request.map_err(|error| Failure::Refused(error.to_string()))?;
            let mut sender = self.open().await.map_err(|e| Failure::Refused(format!("{e:#}")))?;
            let reply = exchange(&mut sender, request).await;
            let reply = reply.map_err(|error| Failure::Unknown(format!("{error:#}")))?;
            self.idle = Some(sender);
            Ok(reply)
        };
        let timed = tokio::time::timeout(timeout, exchange).await;
        timed.unwrap_or_else(|_| Err(Failure::Unknown("timed out".into())))
    }
}

async fn exchange(
    sender: &mut SendRequest<Full<Bytes>>,
    request: Request<Full<Bytes>>,
) -> Result<Reply> {
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
    Ok(Response::from_parts(head, body.map_err(anyhow::Error::from_boxed)?.to_bytes()))
}
