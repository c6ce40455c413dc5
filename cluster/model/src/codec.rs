//! The one place that knows bincode: a format byte, then fixed-width big-endian fields.
//!
//! Fixed widths put a record's version at a known offset, where Redis scripts read it.

use bincode::config::{BigEndian, Configuration, Fixint, Limit};
use bincode::serde::{borrow_decode_from_slice, encode_into_std_write};
use serde::{Deserialize, Serialize};

/// bincode reserves what a length field asks for, up to a limit that is fixed at compile time.
/// With two limits, a damaged field in a small input reserves little.
const MAX_DECODED_BYTES: usize = 64 << 20;
const MAX_SMALL_BYTES: usize = 2 << 20;

const CONFIG: Configuration<BigEndian, Fixint, Limit<MAX_DECODED_BYTES>> =
    bincode::config::standard().with_big_endian().with_fixed_int_encoding().with_limit();

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error(
        "a stored {what} has format {found}, and this Roost reads up to {known}: upgrade Roost"
    )]
    NewerFormat { what: &'static str, found: u8, known: u8 },
    #[error("a stored {what} is damaged: {cause}")]
    Damaged { what: &'static str, cause: String },
}

/// Reads the first fields of an encoding, past its format byte. They must borrow their texts.
pub(crate) fn decode_start<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Option<T> {
    borrow_decode_from_slice(body, CONFIG).ok().map(|(start, _)| start)
}

/// A value that is kept in a backend or sent between roles.
///
/// Fields are positional. Any change to them needs a new `FORMAT` and a reader for the old one.
pub trait Stored<'a>: Serialize + Deserialize<'a> {
    const WHAT: &'static str;
    const FORMAT: u8 = 1;

    /// Integers take only the bytes that they need.
    const IS_COMPACT: bool = false;

    /// Guesses the size of a large value's encoding, as growing a large buffer is slow.
    fn expected_bytes(&self) -> usize {
        0
    }

    /// Reads an encoding whose format is below `FORMAT`. `None` if there never was one.
    fn decode_earlier(_bytes: &'a [u8]) -> Option<Result<Self, DecodeError>> {
        None
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.expected_bytes());
        self.encode_into(&mut bytes);
        bytes
    }

    fn encode_into(&self, bytes: &mut Vec<u8>) {
        bytes.push(Self::FORMAT);
        match Self::IS_COMPACT {
            true => encode_into_std_write(self, bytes, CONFIG.with_variable_int_encoding()),
            false => encode_into_std_write(self, bytes, CONFIG),
        }
        .expect("plain data always encodes into a Vec");
    }

    fn decode(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let damaged = |cause: String| DecodeError::Damaged { what: Self::WHAT, cause };
        match bytes.split_first() {
            Some((&found, _)) if found > Self::FORMAT => {
                Err(DecodeError::NewerFormat { what: Self::WHAT, found, known: Self::FORMAT })
            }
            Some((&found, body)) if found == Self::FORMAT => {
                let decoded = match body.len() <= MAX_SMALL_BYTES {
                    _ if Self::IS_COMPACT => {
                        borrow_decode_from_slice(body, CONFIG.with_variable_int_encoding())
                    }
                    true => borrow_decode_from_slice(body, CONFIG.with_limit::<MAX_SMALL_BYTES>()),
                    false => borrow_decode_from_slice(body, CONFIG),
                };
                match decoded {
                    Ok((value, used)) if used == body.len() => Ok(value),
                    Ok(_) => Err(damaged("bytes follow its end".into())),
                    Err(error) => Err(damaged(error.to_string())),
                }
            }
            _ => Self::decode_earlier(bytes)
                .unwrap_or_else(|| Err(damaged("it has no format byte".into()))),
        }
    }
}
