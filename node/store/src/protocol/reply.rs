//! The replies that no item decides, in either protocol.

use super::compose;
use super::packet::{RequestId, Response, Status};

/// A reply that the parser already knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FixedReply {
    Text(&'static [u8]),
    Binary(RequestId, Status, &'static [u8]),
}

impl FixedReply {
    pub const NONE: Self = Self::Text(b"");

    pub(super) fn binary(id: RequestId, status: Status) -> Self {
        Self::Binary(id, status, status.message())
    }

    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Text(text) => out.extend_from_slice(text),
            Self::Binary(id, status, value) => {
                Response { status, value, ..Response::default() }.write(id, out);
            }
        }
    }
}

/// All that it takes to answer a request once its bytes are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyFormat {
    Text,
    Binary(RequestId),
}

impl ReplyFormat {
    /// Says that a `sync` or a `flush_all` is done.
    pub fn write_ok(self, out: &mut Vec<u8>) {
        self.choose(b"OK\r\n", Status::Success).write(out);
    }

    pub fn write_flush_not_allowed(self, out: &mut Vec<u8>) {
        self.choose(b"CLIENT_ERROR flush_all not allowed\r\n", Status::NotAllowed).write(out);
    }

    /// `was_refused` means that the command surely had no effect.
    ///
    /// Neither binary status is one that a client could take for a miss or an unmet condition.
    pub fn write_server_error(self, was_refused: bool, message: &str, out: &mut Vec<u8>) {
        match self {
            Self::Text => {
                out.extend_from_slice(b"SERVER_ERROR ");
                compose::line(out, message.replace(['\r', '\n'], " ").as_bytes());
            }
            Self::Binary(id) => {
                let status =
                    if was_refused { Status::TemporaryFailure } else { Status::InternalError };
                Response { value: message.as_bytes(), ..Response::of(status) }.write(id, out);
            }
        }
    }

    pub(super) fn choose(self, text: &'static [u8], status: Status) -> FixedReply {
        match self {
            Self::Text => FixedReply::Text(text),
            Self::Binary(id) => FixedReply::binary(id, status),
        }
    }
}
