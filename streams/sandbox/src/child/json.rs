//! Where JavaScript's JSON and Roost's differ.

/// The digits of 2^53, the first integer that shares its double with another.
const INEXACT_DIGITS: usize = 16;

/// Digits in a string also count, which only costs time.
pub fn may_hold_large_integer(text: &str) -> bool {
    let mut pieces = text.as_bytes().split(|byte| !byte.is_ascii_digit() && *byte != b'.');
    pieces.any(|piece| piece.len() >= INEXACT_DIGITS && !piece.contains(&b'.'))
}
