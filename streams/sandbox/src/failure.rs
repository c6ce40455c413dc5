//! Why a record or a batch failed.

use serde::{Deserialize, Serialize};

const MAX_DETAIL_BYTES: usize = 500;

/// Why a record has no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}{}{detail}", if detail.is_empty() { "" } else { ": " })]
pub struct Failure {
    /// The kind of failure. It never holds users' values, so it is safe to log.
    pub cause: &'static str,
    /// The exception's message, cut to 500 bytes. It may be empty, or hold users' values.
    pub detail: String,
}

/// Why a source gives no function. It shows JavaScript's own message, if there is one.
#[derive(Debug, thiserror::Error)]
#[error("{}", if .0.detail.is_empty() { .0.cause.text() } else { &.0.detail })]
pub struct SourceError(pub(crate) Fault);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    BadSource,
    BadWorker,
    RecordTooLarge,
    RecordNotJson,
    Threw,
    Asynchronous,
    WrongLength,
    ResultTooLarge,
    ResultNotJson,
    OutOfTime,
    OutOfMemory,
    Crashed,
}

impl Cause {
    pub fn text(self) -> &'static str {
        match self {
            Self::BadSource => "the source does not give a function",
            Self::BadWorker => "the file is not a valid worker",
            Self::RecordTooLarge => "the record is larger than 4 MiB",
            Self::RecordNotJson => "the record cannot be read as JSON",
            Self::Threw => "the function threw",
            Self::Asynchronous => "the function cannot use promises, async or import",
            Self::WrongLength => {
                "the function must return one result for each record, and null to drop one"
            }
            Self::ResultTooLarge => "the result is larger than 1 MiB",
            Self::ResultNotJson => "the result cannot be written as JSON",
            Self::OutOfTime => "the function passed its time limit",
            Self::OutOfMemory => "the function passed its memory limit",
            Self::Crashed => "the JavaScript process ended unexpectedly",
        }
    }

    /// Such a failure costs a child, and up to a batch's whole time.
    pub fn ends_child(self) -> bool {
        matches!(self, Self::OutOfTime | Self::OutOfMemory | Self::Crashed)
    }
}

/// A [`Failure`] in the form that crosses between processes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub cause: Cause,
    pub detail: String,
}

impl Fault {
    pub fn new(cause: Cause, detail: &str) -> Self {
        Self { cause, detail: detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)].to_owned() }
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self::new(cause, "")
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { cause: fault.cause.text(), detail: fault.detail }
    }
}
