//! Why a record is set aside.

use std::sync::Arc;

use roost_model::limits::MAX_VALUE_BYTES;

use crate::value::Value;

/// One pointer wide, as every expression's result has room for it.
#[derive(Clone, Debug)]
pub(crate) struct Fault(Arc<Words>);

#[derive(Debug)]
struct Words {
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
    pub fn with_detail(cause: impl Into<String>, detail: String) -> Self {
        Self(Arc::new(Words { cause: cause.into(), detail }))
    }

    #[cold]
    pub fn wrong_type(needs: &str, found: &Value) -> Self {
        Self::new(format!("{needs}, not {}", found.type_name()))
    }

    #[cold]
    pub fn too_large() -> Self {
        Self::new(format!("the result is larger than {MAX_VALUE_BYTES} bytes"))
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn detail(&self) -> &str {
        &self.0.detail
    }
}
