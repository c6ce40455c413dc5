//! Logging for work that is tried again and again.

use std::borrow::Cow;
use std::fmt::Display;

/// Logs the first failure of a run, and the recovery, instead of every try.
pub struct LogLimiter {
    doing: Cow<'static, str>,
    is_failing: bool,
}

impl LogLimiter {
    pub fn new(doing: impl Into<Cow<'static, str>>) -> Self {
        Self { doing: doing.into(), is_failing: false }
    }

    pub fn note<T>(&mut self, result: Result<T, impl Display>) -> Option<T> {
        match (&result, std::mem::replace(&mut self.is_failing, result.is_err())) {
            (Err(error), false) => tracing::warn!(%error, "cannot {}; retrying", self.doing),
            (Ok(_), true) => tracing::info!("can {} again", self.doing),
            _ => {}
        }
        result.ok()
    }
}
