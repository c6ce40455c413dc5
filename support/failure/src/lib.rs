//! Errors that say whether a retry is safe, and the pace and logging of retries.

mod backoff;
mod failure;
mod log_limiter;

pub use backoff::Backoff;
pub use failure::{Failure, Kind, Outcome};
pub use log_limiter::LogLimiter;
