//! What can go wrong in a backend, sorted by what the caller should do about it.

use roost_failure::Failure;
use roost_model::DecodeError;

pub type Result<T, E = BackendError> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BackendError {
    /// The call may or may not have taken effect, now or later. Every call is safe to repeat.
    #[error("the backend is unavailable: {0}")]
    Unavailable(String),
    /// It has no room for more. The call changed nothing.
    #[error("the backend is full: {0}")]
    Full(String),
    /// It answers reads and takes no write at all, as after a failed snapshot. The call changed
    /// nothing.
    #[error("the backend takes no writes: {0}")]
    Frozen(String),
    /// A later master-sync leads. Nothing was changed in a shard that it has written to.
    #[error("another master-sync has taken over")]
    Deposed,
    /// Trying again will not help: a wrong password, a locked folder, an unsafe eviction policy.
    #[error("{0}")]
    Misconfigured(String),
    /// The stored keys are no longer where this process would look for them.
    #[error("another process has changed the cluster's key prefixes: {0}")]
    Refiled(String),
    #[error(transparent)]
    Unreadable(#[from] DecodeError),
}

/// This suits a call that changes nothing. Else add [`after_an_effect`](Failure::after_an_effect).
impl From<BackendError> for Failure {
    fn from(error: BackendError) -> Self {
        Self::unavailable(error.to_string())
    }
}
