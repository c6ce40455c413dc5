//! The bytes of replies.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::request::Meta;
use crate::Item;

/// Ends the reply to a retrieval.
pub const END: &[u8] = b"END\r\n";

/// Clients choose their commands by the version, so it is that of the protocol, not Roost's own.
pub(super) const VERSION: &str = "1.6.18";
pub(super) const VERSION_REPLY: &[u8] = b"VERSION 1.6.18\r\n";

/// Clients match on this text, so it is memcached's.
pub(super) mod error {
    pub const UNKNOWN: &[u8] = b"ERROR\r\n";
    pub const TOO_LARGE: &[u8] = b"SERVER_ERROR object too large for cache\r\n";
    pub const LINE_TOO_LONG: &[u8] = b"CLIENT_ERROR line too long\r\n";
    pub const BAD_LINE: &[u8] = b"CLIENT_ERROR bad command line format\r\n";
    pub const BAD_CHUNK: &[u8] = b"CLIENT_ERROR bad data chunk\r\n";
    pub const BAD_EXPTIME: &[u8] = b"CLIENT_ERROR invalid exptime argument\r\n";
    pub const BAD_DELTA: &[u8] = b"CLIENT_ERROR invalid numeric delta argument\r\n";
    pub const DELETE_USAGE: &[u8] =
        b"CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply]\r\n";
    pub const NOT_A_NUMBER: &[u8] =
        b"CLIENT_ERROR cannot increment or decrement non-numeric value\r\n";
    pub const BAD_FLAG: &[u8] = b"CLIENT_ERROR invalid flag\r\n";
    pub const DUPLICATE_FLAG: &[u8] = b"CLIENT_ERROR duplicate flag\r\n";
    pub const BAD_OR_DUPLICATE_FLAG: &[u8] = b"CLIENT_ERROR invalid or duplicate flag\r\n";
    pub const TOO_MANY_FLAGS: &[u8] = b"CLIENT_ERROR options flags too long\r\n";
    pub const TOO_MANY_GET_FLAGS: &[u8] = b"CLIENT_ERROR options flags are too long\r\n";
    pub const BAD_TOKEN: &[u8] = b"CLIENT_ERROR bad token in command line format\r\n";
    pub const BAD_BASE64: &[u8] = b"CLIENT_ERROR error decoding key\r\n";
    pub const BAD_INITIAL: &[u8] = b"CLIENT_ERROR invalid numeric initial value\r\n";
    pub const BAD_META_DELTA: &[u8] = b"CLIENT_ERROR invalid numeric delta value\r\n";
    pub const BAD_MODE_LENGTH: &[u8] = b"CLIENT_ERROR incorrect length for M token\r\n";
    pub const BAD_SET_MODE: &[u8] = b"CLIENT_ERROR invalid mode for ms M token\r\n";
    pub const BAD_COUNT_MODE: &[u8] = b"CLIENT_ERROR invalid mode for ma M token\r\n";
    pub const LONG_OPAQUE: &[u8] = b"CLIENT_ERROR opaque token too long\r\n";
}

#[inline]
pub(super) fn number(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

#[inline]
pub(super) fn line(out: &mut Vec<u8>, text: &[u8]) {
    out.extend_from_slice(text);
    out.extend_from_slice(b"\r\n");
}

#[inline]
pub(super) fn value_block(out: &mut Vec<u8>, key: &[u8], item: &Item<'_>, with_cas: bool) {
    out.extend_from_slice(b"VALUE ");
    out.extend_from_slice(key);
    out.push(b' ');
    number(out, item.flags);
    out.push(b' ');
    number(out, item.value.len());
    if with_cas {
        out.push(b' ');
        number(out, item.cas);
    }
    out.extend_from_slice(b"\r\n");
    line(out, item.value);
}

/// The reply to a meta command.
pub(super) struct MetaReply<'a> {
    pub key: &'a [u8],
    pub meta: &'a Meta<'a>,
    pub out: &'a mut Vec<u8>,
}

impl MetaReply<'_> {
    /// A whole reply that shows nothing of an item but, if given, its `cas` token.
    pub fn status(&mut self, code: &[u8; 2], cas: Option<u64>) {
        self.out.extend_from_slice(code);
        for word in self.meta.words {
            match (word[0], cas) {
                (b'c', Some(cas)) => self.number(b'c', cas),
                _ => self.echo(word),
            }
        }
        line(self.out, b"");
    }

    #[inline]
    pub fn start_hit(&mut self, value: &[u8]) {
        if self.meta.with_value {
            self.out.extend_from_slice(b"VA ");
            number(self.out, value.len());
        } else {
            self.out.extend_from_slice(b"HD");
        }
    }

    #[inline]
    pub fn finish_hit(&mut self, value: &[u8]) {
        line(self.out, b"");
        if self.meta.with_value {
            line(self.out, value);
        }
    }

    #[inline]
    pub fn letter(&mut self, letter: u8) {
        self.out.extend_from_slice(&[b' ', letter]);
    }

    #[inline]
    pub fn number(&mut self, letter: u8, value: impl itoa::Integer) {
        self.letter(letter);
        number(self.out, value);
    }

    pub fn time_to_live(&mut self, expires_at: u64, now_ms: u64) {
        match expires_at {
            0 => self.number(b't', -1),
            _ => self.number(b't', expires_at.saturating_sub(now_ms).div_ceil(1000)),
        }
    }

    /// Answers the flags that every reply carries back: the opaque token and the key.
    #[inline]
    pub fn echo(&mut self, word: &[u8]) {
        match word[0] {
            b'O' => {
                self.out.push(b' ');
                self.out.extend_from_slice(word);
            }
            b'k' if self.meta.base64 => {
                self.letter(b'k');
                self.out.extend_from_slice(STANDARD.encode(self.key).as_bytes());
                self.letter(b'b');
            }
            b'k' => {
                self.letter(b'k');
                self.out.extend_from_slice(self.key);
            }
            _ => {}
        }
    }
}
