//! The commands that talk to a running cluster's admin address.

mod history;
mod models;
mod output;
mod progress;
mod publish;
mod status;
mod tasks;
mod terminal;
mod topics;
mod transfer;
mod warnings;
mod workers;

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use hyper::{Method, Request, Response, header};
use percent_encoding::{NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use roost_http::{CONNECT_TIMEOUT, SendError};
use serde::de::DeserializeOwned;
use tokio::runtime::{Builder, Runtime};

pub use self::history::HistoryFile;
pub use self::progress::Progress;
pub use self::publish::Publication;
pub use self::topics::TailOptions;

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

type Result<T, E = ClientError> = std::result::Result<T, E>;

/// Its calls block, so none may be made on a thread of a runtime.
pub struct Client {
    http: roost_http::Client,
    authorization: Option<String>,
    runtime: Runtime,
}

impl Client {
    /// `address` is `host:port`, or a URL with no path.
    pub fn new(address: &str, token: Option<&str>) -> Result<Self> {
        let http = roost_http::Client::new(address, CONNECT_TIMEOUT).map_err(failed)?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { http, authorization: token.map(|token| format!("Bearer {token}")), runtime })
    }

    pub fn address(&self) -> &str {
        self.http.address()
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.ask(Method::GET, path, Bytes::new())
    }

    /// As [`request`](Self::request), for a reply in JSON.
    fn ask<T: DeserializeOwned>(&self, method: Method, path: &str, body: Bytes) -> Result<T> {
        self.read(&self.request(method, path, body)?)
    }

    fn read<T: DeserializeOwned>(&self, reply: &Response<Bytes>) -> Result<T> {
        let foreign = |_| failed(format!("{} is not Roost's admin address", self.address()));
        serde_json::from_slice(reply.body()).map_err(foreign)
    }

    fn request(&self, method: Method, path: &str, body: Bytes) -> Result<Response<Bytes>> {
        self.successful(self.exchange(method, path, body)?)
    }

    fn successful(&self, reply: Response<Bytes>) -> Result<Response<Bytes>> {
        if reply.status().is_success() {
            return Ok(reply);
        }
        let fields: serde_json::Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let message = fields["error"].as_str().or(fields["error"]["message"].as_str());
        Err(message.map(terminal::lines).map_or_else(|| self.api_failed(&reply.status()), failed))
    }

    fn api_failed(&self, cause: &dyn Display) -> ClientError {
        failed(format!("the admin API at {} failed: {cause}", self.address()))
    }

    /// Returns the reply, whatever its status.
    fn exchange(&self, method: Method, path: &str, body: Bytes) -> Result<Response<Bytes>> {
        let mut request = Request::builder().method(method).uri(path);
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let address = self.address().into();
        self.runtime.block_on(self.http.send(request, body, REPLY_TIMEOUT)).map_err(|error| {
            match error {
                SendError::NotSent(it) => {
                    ClientError::Unreachable { address, cause: it.to_string() }
                }
                SendError::MaybeDelivered(cause) => self.api_failed(&cause),
            }
        })
    }
}

fn failed(message: impl ToString) -> ClientError {
    ClientError::Failed(message.to_string())
}

/// Encodes text as one segment of a path, or one value in a query.
fn encoded(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}
