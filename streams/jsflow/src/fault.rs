//! Why a record is set aside.

use std::sync::Arc;

use roost_model::limits::MAX_VALUE_BYTES;

/// Why an expression or an operator failed on a record. It displays without the record's values.
///
/// It is one pointer wide, because every expression's result has room for it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.cause)]
pub struct Fault(Arc<FaultText>);

#[derive(Debug, PartialEq, Eq)]
struct FaultText {
    cause: String,
    detail: String,
}

impl Fault {
    /// `cause` goes to logs, so it must hold no values.
    #[cold]
    pub fn new(cause: impl Into<String>) -> Self {
        Self::with_detail(cause, String::new())
    }

    #[cold]
    pub(crate) fn with_detail(cause: impl Into<String>, detail: String) -> Self {
        Self(Arc::new(FaultText { cause: cause.into(), detail }))
    }

    #[cold]
    pub(crate) fn too_large() -> Self {
        Self::new(format!("the result is larger than {MAX_VALUE_BYTES} bytes"))
    }

    pub(crate) fn cause(&self) -> &str {
        &self.0.cause
    }

    pub(crate) fn detail(&self) -> &str {
        &self.0.detail
    }
}
