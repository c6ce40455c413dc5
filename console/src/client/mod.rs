//! The commands that talk to a running cluster's admin address.

mod progress;
mod publish;
mod status;
mod table;
mod tasks;
mod terminal;
mod topics;
mod transfer;
mod workers;

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use hyper::{Method, Request, Response, header};
use percent_encoding::{NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use roost_http::{CONNECT_TIMEOUT, SendError};
use serde::de::DeserializeOwned;

pub use self::publish::Publication;
pub use self::topics::Tailing;

const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot reach Roost's admin API at {address}: {cause}. Is it running? (see --admin)")]
    Unreachable { address: String, cause: String },
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub struct Client {
    http: roost_http::Client,
    authorization: Option<String>,
}

impl Client {
    /// `address` is `host:port`, or a URL with no path.
    pub fn new(address: &str, token: Option<&str>) -> Result<Self, ClientError> {
        let http = roost_http::Client::new(address, CONNECT_TIMEOUT);
        let http = http.map_err(|error| ClientError::Failed(error.to_string()))?;
        Ok(Self { http, authorization: token.map(|token| format!("Bearer {token}")) })
    }

    pub fn address(&self) -> &str {
        self.http.address()
    }

    /// As [`request`](Self::request), for a reply in JSON.
    async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<T, ClientError> {
        self.read(&self.request(method, path, body).await?)
    }

    fn read<T: DeserializeOwned>(&self, reply: &Response<Bytes>) -> Result<T, ClientError> {
        serde_json::from_slice(reply.body()).map_err(|_| {
            ClientError::Failed(format!("{} is not Roost's admin address", self.address()))
        })
    }

    async fn request(
        &self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Response<Bytes>, ClientError> {
        self.successful(self.exchange(method, path, body).await?)
    }

    fn successful(&self, reply: Response<Bytes>) -> Result<Response<Bytes>, ClientError> {
        if reply.status().is_success() {
            return Ok(reply);
        }
        let fields: serde_json::Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let message = fields["error"].as_str().or(fields["error"]["message"].as_str());
        Err(message.map_or_else(
            || self.failed(&reply.status()),
            |message| ClientError::Failed(terminal::lines(message)),
        ))
    }

    fn failed(&self, cause: &dyn Display) -> ClientError {
        ClientError::Failed(format!("the admin API at {} failed: {cause}", self.address()))
    }

    /// Returns the reply, whatever its status.
    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Response<Bytes>, ClientError> {
        let mut request = Request::builder().method(method).uri(path);
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        self.http.send(request, body, REPLY_TIMEOUT).await.map_err(|error| match error {
            SendError::NotSent(cause) => ClientError::Unreachable {
                address: self.address().into(),
                cause: cause.to_string(),
            },
            SendError::MaybeDelivered(cause) => self.failed(&cause),
        })
    }
}

/// Text as one segment of a path, or one value in a query.
fn encoded(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}
