//! Roost's queue, master, slot table and topics, on files or on Redis.

mod contract;
mod error;

pub use contract::*;
pub use error::{BackendError, Result};
