//! The encoding of a text that is decoded a line at a time.

use std::borrow::Cow;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Default for Encoding {
    fn default() -> Self {
        Self(UTF_8)
    }
}

impl Encoding {
    /// Detects the encoding from a byte order mark. `start` is the text's first two bytes or more.
    pub fn of(start: &[u8]) -> Self {
        encoding_rs::Encoding::for_bom(start).map_or_else(Self::default, |(named, _)| Self(named))
    }

    /// As encoding_rs's `decode`, but it stops at malformed bytes and builds no text from them.
    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        let (encoding, bom_bytes) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((self.0, 0));
        encoding.decode_without_bom_handling_and_without_replacement(&bytes[bom_bytes..])
    }

    pub fn decode_lossy(self, bytes: &[u8]) -> Cow<'_, str> {
        self.0.decode(bytes).0
    }

    /// Returns the length of `bytes` through the first LF or CR. `half` is the byte before them, if
    /// they start at an odd offset.
    pub fn find_line_end(self, half: Option<u8>, bytes: &[u8]) -> Option<usize> {
        let unit_of = match self.0 {
            wide if wide == UTF_16LE => u16::from_le_bytes,
            wide if wide == UTF_16BE => u16::from_be_bytes,
            _ => return memchr::memchr2(b'\n', b'\r', bytes).map(|at| at + 1),
        };
        let mut all = half.iter().chain(bytes);
        let mut units = std::iter::from_fn(|| Some(unit_of([*all.next()?, *all.next()?])));
        let at = units.position(|unit| matches!(u8::try_from(unit), Ok(b'\n' | b'\r')))?;
        Some(2 * (at + 1) - usize::from(half.is_some()))
    }
}
