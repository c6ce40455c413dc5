//! memcached's text and binary protocols, as memcached 1.6.18 speaks them.
//!
//! [`Protocol::parse`] turns bytes into a [`Request`], [`Store::execute`](crate::Store::execute)
//! runs an operation on one key, and both leave sockets, waiting and forwarding to the caller.

mod compose;
mod execute;
mod execute_binary;
mod execute_meta;
mod line;
pub(crate) mod packet;
mod parse;
mod parse_binary;
mod parse_meta;
mod reply;
mod request;
mod rules;
mod stats;
mod words;

pub use compose::END;
pub use execute::Done;
pub use parse::{MAX_LINE_BYTES, MAX_RETRIEVAL_LINE_BYTES, parse};
pub use reply::{FixedReply, ReplyFormat};
pub use request::{KeyOp, Parsed, Request, Retrieval, StatsKind, expiry};
pub use stats::{ServerFacts, write_stats};

/// A connection keeps the protocol of its first byte. If each request chose its own, the stray rest
/// of a value could run as commands of the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Text,
    Binary,
}

impl Protocol {
    /// The protocol of the connection, or of the one valid command, that starts with `input`.
    pub fn of(input: &[u8]) -> Self {
        if input.first() == Some(&packet::REQUEST_MAGIC) { Self::Binary } else { Self::Text }
    }

    /// Reads the first request in `input`.
    #[inline]
    pub fn parse(self, input: &[u8]) -> Parsed<'_> {
        match self {
            Self::Text => parse(input),
            Self::Binary => parse_binary::parse(input),
        }
    }
}
