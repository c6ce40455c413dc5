//! The memcached text protocol, as memcached 1.6.18 speaks it.
//!
//! [`parse`] turns bytes into a [`Request`], [`Store::execute`](crate::Store::execute) runs an
//! operation on one key, and both leave sockets, waiting and forwarding to the caller.

mod compose;
mod execute;
mod execute_meta;
mod line;
mod parse;
mod parse_meta;
mod request;
mod rules;
mod stats;
mod words;

pub use compose::END;
pub use execute::Done;
pub use parse::{MAX_LINE_BYTES, MAX_RETRIEVAL_LINE_BYTES, parse};
pub use request::{KeyOp, Parsed, Request, Retrieval, StatsKind, expiry};
pub use stats::{ServerFacts, write_stats};
