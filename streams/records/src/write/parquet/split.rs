//! Finds the parts of JSON that is known to be valid, several times faster than a parser.

use std::borrow::Cow;

/// Gives an array's items, or an object's names and values in turn, each as JSON.
pub(super) fn parts(json: &str) -> impl Iterator<Item = &str> {
    let (bytes, mut at) = (json.as_bytes(), 1);
    std::iter::from_fn(move || {
        let (start, mut depth) = (at, 0_usize);
        loop {
            match *bytes.get(at)? {
                b'"' => at = end_of_string(bytes, at)?,
                b'[' | b'{' => depth += 1,
                b']' | b'}' if depth > 0 => depth -= 1,
                b']' | b'}' | b',' | b':' if depth == 0 => break,
                _ => {}
            }
            at += 1;
        }
        at += 1;
        Some(json[start..at - 1].trim_ascii()).filter(|part| !part.is_empty())
    })
}

/// Returns the place of the quote that closes the one at `at`.
#[inline]
fn end_of_string(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += 1;
        match *bytes.get(at)? {
            b'"' => return Some(at),
            b'\\' => at += 1,
            _ => {}
        }
    }
}

/// Returns `None` for half a surrogate pair, which is valid JSON but no text.
#[inline]
pub(super) fn text_of(string: &str) -> Option<Cow<'_, str>> {
    match string.bytes().any(|byte| byte == b'\\') {
        true => serde_json::from_str(string).ok().map(Cow::Owned),
        false => string.get(1..string.len().checked_sub(1)?).map(Cow::Borrowed),
    }
}
