//! Failures, in the shape that Google's clients read.

use std::collections::BTreeMap;

use hyper::Response;
use roost_backend::BackendError;
use roost_failure::{Failure, Kind, Outcome};
use roost_http::{Body, error_response_with, status_of};
use roost_model::DecodeError;
use serde_json::json;

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    InvalidArgument,
    FailedPrecondition,
    NotFound,
    AlreadyExists,
    ResourceExhausted,
    Unimplemented,
    Unavailable,
}

impl Code {
    fn name_and_kind(self) -> (&'static str, Kind) {
        match self {
            Self::InvalidArgument => ("INVALID_ARGUMENT", Kind::BadRequest),
            Self::FailedPrecondition => ("FAILED_PRECONDITION", Kind::BadRequest),
            Self::NotFound => ("NOT_FOUND", Kind::NotFound),
            Self::AlreadyExists => ("ALREADY_EXISTS", Kind::Conflict),
            Self::ResourceExhausted => ("RESOURCE_EXHAUSTED", Kind::TooManyRequests),
            Self::Unimplemented => ("UNIMPLEMENTED", Kind::NotImplemented),
            Self::Unavailable => ("UNAVAILABLE", Kind::Unavailable),
        }
    }

    pub fn because(self, message: impl ToString) -> ApiError {
        ApiError { code: self, outcome: Outcome::Refused, message: message.to_string(), info: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: Code,
    outcome: Outcome,
    message: String,
    info: Option<(&'static str, BTreeMap<String, String>)>,
}

pub fn invalid(message: impl ToString) -> ApiError {
    Code::InvalidArgument.because(message)
}

pub fn not_found(kind: &str, name: &str) -> ApiError {
    Code::NotFound.because(format_args!("there is no {kind} {name:?}"))
}

pub fn already_exists(kind: &str, name: &str) -> ApiError {
    Code::AlreadyExists.because(format_args!("the {kind} {name:?} already exists"))
}

pub fn unsupported(what: impl std::fmt::Display) -> ApiError {
    Code::Unimplemented.because(format_args!("Roost does not support {what}"))
}

impl ApiError {
    /// Adds a `google.rpc.ErrorInfo`, for programs.
    pub fn with_info(self, reason: &'static str, metadata: BTreeMap<String, String>) -> Self {
        Self { info: Some((reason, metadata)), ..self }
    }

    /// Says that part of the request was, or may have been, carried out before the failure.
    pub fn after_an_effect(self) -> Self {
        Self { outcome: Outcome::Unknown, ..self }
    }

    pub fn into_response(self) -> Response<Body> {
        let (name, kind) = self.code.name_and_kind();
        let mut error =
            json!({ "code": status_of(kind).as_u16(), "message": self.message, "status": name });
        if let Some((reason, metadata)) = &self.info {
            error["details"] = json!([{
                "@type": "type.googleapis.com/google.rpc.ErrorInfo",
                "reason": reason,
                "domain": "pubsub.googleapis.com",
                "metadata": metadata,
            }]);
        }
        error_response_with(&self.into(), &json!({ "error": error }))
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let (_, kind) = error.code.name_and_kind();
        Self { kind, outcome: error.outcome, message: error.message.into() }
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        let code = match failure.kind {
            Kind::StorageFull => Code::ResourceExhausted,
            kind if status_of(kind).is_client_error() => Code::InvalidArgument,
            _ => Code::Unavailable,
        };
        Self { outcome: failure.outcome, ..code.because(failure.message) }
    }
}

impl From<BackendError> for ApiError {
    fn from(error: BackendError) -> Self {
        Code::Unavailable.because(error)
    }
}

impl From<DecodeError> for ApiError {
    fn from(error: DecodeError) -> Self {
        Code::Unavailable.because(error)
    }
}

/// Converts the failure of a write to the backend, which may have happened all the same.
pub fn in_doubt(error: BackendError) -> ApiError {
    ApiError::from(error).after_an_effect()
}
