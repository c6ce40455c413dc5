//! Why a request failed, and whether it may have taken effect.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    Conflict,
    Gone,
    TooLarge,
    UnsupportedEncoding,
    TooManyRequests,
    TooManyHeaders,
    NotImplemented,
    BadGateway,
    Unavailable,
    GatewayTimeout,
    StorageFull,
    /// Another server is responsible, so the caller should find it and send the request there.
    Misdirected,
}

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
    pub kind: Kind,
    pub outcome: Outcome,
    pub message: Cow<'static, str>,
}

impl Failure {
    pub fn refused(kind: Kind, message: impl Into<Cow<'static, str>>) -> Self {
        Self { kind, outcome: Outcome::Refused, message: message.into() }
    }

    pub fn unknown(kind: Kind, message: impl Into<Cow<'static, str>>) -> Self {
        Self::refused(kind, message).after_an_effect()
    }

    pub fn bad_request(cause: impl ToString) -> Self {
        Self::refused(Kind::BadRequest, cause.to_string())
    }

    pub fn not_found(message: impl Into<Cow<'static, str>>) -> Self {
        Self::refused(Kind::NotFound, message)
    }

    pub fn conflict(cause: impl ToString) -> Self {
        Self::refused(Kind::Conflict, cause.to_string())
    }

    pub fn unavailable(message: impl Into<Cow<'static, str>>) -> Self {
        Self::refused(Kind::Unavailable, message)
    }

    pub fn misdirected(message: impl Into<Cow<'static, str>>) -> Self {
        Self::refused(Kind::Misdirected, message)
    }

    /// Says that the failure came after part of the request was carried out.
    pub fn after_an_effect(self) -> Self {
        Self { outcome: Outcome::Unknown, ..self }
    }

    pub fn is_misdirected(&self) -> bool {
        self.kind == Kind::Misdirected
    }
}

/// A spawned task ends without its result only when its runtime does.
impl From<tokio::task::JoinError> for Failure {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::unavailable("Roost is stopping")
    }
}
