//! Replies that Roost writes itself.

use std::borrow::Cow;

use bytes::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use roost_backend::BackendError;
use serde_json::{Value, json};

use crate::{Body, headers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing happened, so the request is safe to send again.
    Refused,
    /// It may have taken effect, in whole or in part.
    Unknown,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub status: StatusCode,
    pub outcome: Outcome,
    pub message: Cow<'static, str>,
    not_owner: bool,
}

impl Failure {
    pub fn refused(status: StatusCode, message: impl Into<Cow<'static, str>>) -> Self {
        Self { status, outcome: Outcome::Refused, message: message.into(), not_owner: false }
    }

    pub fn unknown(status: StatusCode, message: impl Into<Cow<'static, str>>) -> Self {
        Self { outcome: Outcome::Unknown, ..Self::refused(status, message) }
    }

    pub fn bad_request(cause: impl ToString) -> Self {
        Self::refused(StatusCode::BAD_REQUEST, cause.to_string())
    }

    pub fn unavailable(message: impl Into<Cow<'static, str>>) -> Self {
        Self::refused(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// A refusal that makes the caller look for the slot's owner and try again.
    pub fn not_owner(message: impl Into<Cow<'static, str>>) -> Self {
        Self { not_owner: true, ..Self::unavailable(message) }
    }

    pub fn counter_is_off() -> Self {
        let message =
            "the built-in counter is off; `counter = true` on routers and nodes serves it";
        Self::refused(StatusCode::NOT_FOUND, message)
    }

    /// For a failure that came after part of the request was carried out.
    pub fn after_an_effect(self) -> Self {
        Self { outcome: Outcome::Unknown, ..self }
    }

    pub fn is_not_owner(&self) -> bool {
        self.not_owner
    }

    /// Reads back what [`into_response`](Self::into_response) wrote.
    pub(crate) fn from_response(head: &hyper::http::response::Parts, body: &[u8]) -> Self {
        let message = message_in(body).unwrap_or_else(|| "the node gave no reason".into());
        match head.headers.get(headers::OUTCOME) {
            Some(outcome) if outcome == Outcome::Refused.as_str() => {
                Self::refused(head.status, message)
            }
            _ => Self::unknown(head.status, message),
        }
    }

    /// `None` for a response that is the app's own.
    pub fn message_of(response: &Response<Body>) -> Option<String> {
        response.headers().get(headers::OUTCOME)?;
        message_in(response.body().as_whole()?)
    }

    pub fn into_response(self) -> Response<Body> {
        self.response_with(&json!({ "error": self.message }))
    }

    /// For a reply that has more to say than the message.
    pub fn response_with(&self, body: &Value) -> Response<Body> {
        let mut response = json_response(body);
        *response.status_mut() = self.status;
        let fields = response.headers_mut();
        fields.insert(headers::OUTCOME, HeaderValue::from_static(self.outcome.as_str()));
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            fields.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        } else if self.status == StatusCode::UNAUTHORIZED {
            fields.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }

    /// As a node answers a router or another node.
    pub fn into_peer_response(self) -> Response<Body> {
        let not_owner = self.not_owner;
        let mut response = self.into_response();
        if not_owner {
            response.headers_mut().insert(headers::NOT_OWNER, HeaderValue::from_static("1"));
        }
        response
    }

    /// The reply to a known path asked with a method that it lacks.
    pub fn wrong_method(allowed: &'static str) -> Response<Body> {
        let message = format!("this path takes {allowed}");
        let mut response = Self::refused(StatusCode::METHOD_NOT_ALLOWED, message).into_response();
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
        response
    }
}

fn message_in(body: &[u8]) -> Option<String> {
    Some(serde_json::from_slice::<Value>(body).ok()?["error"].as_str()?.into())
}

/// For a call that changes nothing. Else add [`after_an_effect`](Failure::after_an_effect).
impl From<BackendError> for Failure {
    fn from(error: BackendError) -> Self {
        Self::unavailable(error.to_string())
    }
}

/// A spawned task ends without its result only when its runtime does.
impl From<tokio::task::JoinError> for Failure {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::unavailable("Roost is stopping")
    }
}

pub fn response(content_type: &'static str, body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Body::whole(body));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn json_response(value: &Value) -> Response<Body> {
    response("application/json", format!("{value}\n"))
}

pub fn empty_response(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = status;
    response
}

/// A 204 that stands for trouble, not for a choice.
pub fn no_bid(reason: &'static str) -> Response<Body> {
    let mut response = empty_response(StatusCode::NO_CONTENT);
    response.headers_mut().insert(headers::NO_BID, HeaderValue::from_static(reason));
    response
}
