//! Decimal numbers, read as leniently as memcached reads them.

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Whether there is a minus sign, and the magnitude. White space may lead, and ends the number.
#[inline]
fn sign_and_magnitude(text: &[u8]) -> Option<(bool, u64)> {
    let (negative, digits) = match &text[text.iter().position(|&byte| !is_space(byte))?..] {
        [b'-', digits @ ..] => (true, digits),
        [b'+', digits @ ..] => (false, digits),
        digits => (false, digits),
    };
    let mut magnitude = None;
    for &byte in digits {
        if byte.is_ascii_digit() {
            let tens = u64::checked_mul(magnitude.unwrap_or(0), 10)?;
            magnitude = Some(tens.checked_add((byte - b'0').into())?);
        } else if is_space(byte) || byte == 0 {
            break;
        } else {
            return None;
        }
    }
    Some((negative, magnitude?))
}

#[inline]
pub(crate) fn unsigned(text: &[u8]) -> Option<u64> {
    let (negative, magnitude) = sign_and_magnitude(text)?;
    (!negative || magnitude == 0).then_some(magnitude)
}

#[inline]
pub(crate) fn signed(text: &[u8]) -> Option<i64> {
    let (negative, magnitude) = sign_and_magnitude(text)?;
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
}
