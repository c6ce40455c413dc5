//! Requests to a cluster's REST API.

use std::time::Duration;

use bytes::Bytes;
use hyper::{Method, Request, StatusCode, Uri, header};
use roost_http::{CONNECT_TIMEOUT, Client};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{FlinkError, Result};

const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// To start a job, Flink first runs its `main`.
const WRITE_TIMEOUT: Duration = Duration::from_secs(40);

const MAX_CAUSE_CHARACTERS: usize = 500;

pub struct Flink {
    url: String,
    pub(crate) http: Client,
}

impl Flink {
    /// It connects when it is first used.
    pub fn new(url: &str) -> Result<Self> {
        let is_bare =
            |it: &Uri| matches!((it.scheme_str(), it.path()), (None | Some("http"), "" | "/"));
        let uri = url.parse().ok().filter(is_bare);
        let host = uri.as_ref().and_then(Uri::authority).filter(|it| !it.as_str().contains('@'));
        let http = host.and_then(|host| Client::new(host.as_str(), CONNECT_TIMEOUT).ok());
        let http = http.ok_or_else(|| FlinkError::BadUrl(url.into()))?;
        Ok(Self { url: format!("http://{}", http.address()), http })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub(crate) fn refusal(&self, cause: &str) -> FlinkError {
        FlinkError::Refused { url: self.url.clone(), cause: cause.into() }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(Method::GET, path, "application/json", Bytes::new()).await
    }

    pub(crate) async fn post<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T> {
        self.send(Method::POST, path, "application/json", body.to_string().into()).await
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Bytes,
    ) -> Result<T> {
        let unreachable = |cause| FlinkError::Unreachable { url: self.url.clone(), cause };
        let within = if method == Method::GET { READ_TIMEOUT } else { WRITE_TIMEOUT };
        let head =
            Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
        let reply = self.http.send(head, body, within).await;
        let reply = reply.map_err(|error| unreachable(error.to_string()))?;
        let (status, body) = (reply.status(), reply.into_body());
        let foreign = || unreachable(format!("what answers there is not Flink ({status})"));
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(|_| foreign());
        }
        let errors = serde_json::from_slice::<Value>(&body).unwrap_or_default()["errors"].take();
        let trace = errors.as_array().and_then(|all| all.last()?.as_str()).ok_or_else(foreign)?;
        let (url, cause) = (self.url.clone(), root_cause(trace));
        Err(match status {
            StatusCode::NOT_FOUND => FlinkError::NotFound { url, cause },
            _ => FlinkError::Refused { url, cause },
        })
    }
}

/// The innermost message of a Java stack trace.
pub(crate) fn root_cause(trace: &str) -> String {
    let innermost = trace.lines().rev().find_map(|line| line.strip_prefix("Caused by: "));
    let mut lines = trace.lines().filter(|line| !line.starts_with("<Exception on server side"));
    let line = innermost.or(lines.next()).unwrap_or_default();
    let is_class =
        |name: &str| name.contains('.') && !name.contains(' ') && name.ends_with("Exception");
    let message = line.split_once(": ").filter(|(name, _)| is_class(name)).map_or(line, |it| it.1);
    roost_jsflow::printable(&String::from_iter(message.trim().chars().take(MAX_CAUSE_CHARACTERS)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_is_cut_to_its_innermost_message() {
        let trace = "a.OuterException: wraps\n\tat a.b\nCaused by: java.io.IOException: disk: full\n\tat c.d";
        assert_eq!(root_cause(trace), "disk: full");
        let error = "java.lang.OutOfMemoryError: heap";
        assert_eq!(root_cause(error), error);
    }

    #[test]
    fn an_address_may_lack_its_scheme_but_holds_nothing_else() {
        assert_eq!(Flink::new("flink:8081").unwrap().url(), "http://flink:8081");
        assert_eq!(Flink::new("http://[::1]:1/").unwrap().url(), "http://[::1]:1");
        for url in ["", "https://flink", "http://flink/jobs", "http://me:secret@flink"] {
            assert!(Flink::new(url).is_err(), "{url}");
        }
    }
}
