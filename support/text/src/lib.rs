//! Bytes to text. Text is UTF-8, unless a byte order mark says UTF-16. The mark is no part of it.

mod encoding;
mod json;
mod reader;
mod suggest;
pub mod toml;

use std::borrow::Cow;
use std::io;
use std::path::Path;

pub use crate::encoding::Encoding;
pub use crate::json::{json_advice, replace_lone_surrogates};
pub use crate::reader::Reader;
pub use crate::suggest::{closest, edit_distance};

/// What every message about malformed text says.
pub const MALFORMED: &str = "the text is not UTF-8, nor UTF-16 with a byte order mark";

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {MALFORMED}")]
pub struct Malformed {
    pub line: u64,
}

/// Decodes a whole text, without a copy if it is UTF-8.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Malformed> {
    let malformed = || Malformed { line: 1 + line_ends(valid_start(bytes).as_bytes()) };
    Encoding::default().decode(bytes).ok_or_else(malformed)
}

/// Gives U+FFFD for what is malformed. It is for input whose unused parts may hold anything.
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    Encoding::default().decode_lossy(bytes)
}

/// As [`decode`]. UTF-8 stays in its buffer, as a file may fill most of the memory.
pub fn decode_owned(mut bytes: Vec<u8>) -> Result<String, Malformed> {
    let length = match decode(&bytes)? {
        Cow::Owned(text) => return Ok(text),
        Cow::Borrowed(text) => text.len(),
    };
    bytes.drain(..bytes.len() - length);
    Ok(String::from_utf8(bytes).expect("borrowed text is UTF-8"))
}

pub fn read(path: &Path) -> io::Result<String> {
    decode_owned(std::fs::read(path)?).map_err(|it| io::Error::new(io::ErrorKind::InvalidData, it))
}

/// The text before the first malformed byte.
pub fn valid_start(bytes: &[u8]) -> String {
    let mut text = String::new();
    let _ = Reader::new(bytes).read_into(&mut text, usize::MAX);
    text
}

/// Removes a byte order mark from a decoded line, as each of several joined files brings its own.
pub fn strip_bom(line: &str) -> &str {
    &line[encoding_rs::Encoding::for_bom(line.as_bytes()).map_or(0, |(_, length)| length)..]
}

/// Counts LF, CRLF and CR.
pub fn line_ends(text: &[u8]) -> u64 {
    let lone_returns =
        memchr::memchr_iter(b'\r', text).filter(|at| text.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', text).count() + lone_returns.count()) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_bom(text: &str) -> [Vec<u8>; 3] {
        let text = format!("\u{feff}{text}");
        let wide = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
        [wide(u16::to_le_bytes), wide(u16::to_be_bytes), text.into()]
    }

    #[test]
    fn a_bom_gives_the_encoding_and_is_dropped() {
        let text = "é😀\n".repeat(5000);
        for bytes in with_bom(&text).into_iter().chain([text.clone().into()]) {
            assert_eq!(decode(&bytes).unwrap(), text);
            assert_eq!(valid_start(&bytes), text);
            assert_eq!(decode_owned(bytes).unwrap(), text);
        }
    }

    #[test]
    fn utf_8_is_not_copied() {
        for bytes in ["é", "\u{feff}é"].map(str::as_bytes) {
            assert!(matches!(decode(bytes), Ok(Cow::Borrowed("é"))));
            assert!(matches!(decode_lossy(bytes), Cow::Borrowed("é")));
        }
    }

    #[test]
    fn malformed_text_is_refused_with_its_line() {
        for start in with_bom("\u{fffd}\r\n\r") {
            for end in [&b"\xd8\xd8\xd8\xd8"[..], b"\xe9"] {
                assert_eq!(decode(&[&start, end].concat()), Err(Malformed { line: 3 }));
            }
        }
    }
}
