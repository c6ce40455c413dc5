//! What the parsers of classic and meta commands share: the line, its value, and refusals.

use roost_model::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES};

use super::compose::error;
use super::reply::FixedReply;
use super::request::{KeyOp, Parsed, Request};
use crate::number::unsigned;

/// A longer value is taken for a mistake in the line, and is not skipped.
const MAX_DECLARED_BYTES: u64 = i32::MAX as u64 - 2;

/// A complete command line at the start of the input.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub input: &'a [u8],
    pub used: usize,
}

impl<'a> Line<'a> {
    #[inline]
    pub fn alone(self, request: Request<'a>) -> Parsed<'a> {
        Parsed::Request { request, used: self.used }
    }

    /// Reads the value that follows the line. `lost_write` is the key under `noreply`.
    #[inline]
    pub fn with_value(
        self,
        length: usize,
        lost_write: Option<&'a [u8]>,
        op: impl FnOnce(&'a [u8]) -> KeyOp<'a>,
    ) -> Parsed<'a> {
        if length > MAX_VALUE_BYTES {
            return self.refuse_value(error::TOO_LARGE, length, lost_write);
        }
        let used = self.used + length + 2;
        let request = match self.input.get(self.used..used).map(|data| data.split_at(length)) {
            None => return Parsed::Incomplete { needed: used },
            Some((value, b"\r\n")) => Request::Key(op(value)),
            Some(_) => refusal(error::BAD_CHUNK, 0, lost_write),
        };
        Parsed::Request { request, used }
    }

    pub fn refuse_value(
        self,
        reply: &'static [u8],
        length: usize,
        lost_write: Option<&'a [u8]>,
    ) -> Parsed<'a> {
        self.alone(refusal(reply, length + 2, lost_write))
    }
}

pub(super) fn invalid<'a>(reply: &'static [u8]) -> Request<'a> {
    refusal(reply, 0, None)
}

pub(super) fn refusal<'a>(
    reply: &'static [u8],
    skip: usize,
    lost_write: Option<&'a [u8]>,
) -> Request<'a> {
    let reply = if lost_write.is_some() { FixedReply::NONE } else { FixedReply::Text(reply) };
    Request::Invalid { reply, skip, lost_write }
}

#[inline]
pub(super) fn is_key(word: &[u8]) -> bool {
    word.len() <= MAX_KEY_BYTES && memchr::memchr(b'\r', word).is_none()
}

#[inline]
pub(super) fn value_length(word: &[u8]) -> Option<usize> {
    unsigned(word).filter(|&length| length <= MAX_DECLARED_BYTES).map(|length| length as usize)
}
