//! What common JSON writers write, and a strict reader refuses.

use std::borrow::Cow;

const ESCAPE_BYTES: usize = r"\ud83d".len();

/// `JSON.stringify` writes half a surrogate pair for a string that was cut inside an emoji. No
/// UTF-8 can hold it, so it becomes `\ufffd`, which changes no offset. `json` need not be valid.
pub fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    let (mut mended, mut next) = (Cow::Borrowed(json), 0);
    for at in memchr::memchr_iter(b'\\', json.as_bytes()) {
        if at < next {
            continue;
        }
        let is_paired = || matches!(unit_at(json, at + ESCAPE_BYTES), Some(0xdc00..=0xdfff));
        next = match unit_at(json, at) {
            Some(0xd800..=0xdbff) if is_paired() => at + 2 * ESCAPE_BYTES,
            Some(0xd800..=0xdfff) => {
                mended.to_mut().replace_range(at..at + ESCAPE_BYTES, r"\ufffd");
                at + ESCAPE_BYTES
            }
            _ => at + 2,
        };
    }
    mended
}

fn unit_at(json: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(json.get(at..at + ESCAPE_BYTES)?.strip_prefix(r"\u")?, 16).ok()
}

/// What to add to the message of a syntax error at this place, counted from 1. It may be empty.
pub fn json_advice(json: &str, line: usize, column: usize) -> &'static str {
    let rest = || json.split('\n').nth(line.checked_sub(1)?)?.get(column.checked_sub(1)?..);
    match rest().is_some_and(|rest| rest.starts_with("NaN") || rest.starts_with("Infinity")) {
        true => "; JSON has no NaN or Infinity, so write null",
        false => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_halves_are_replaced() {
        let cases = [
            (r#""Sale \ud83d""#, r#""Sale \ufffd""#),
            (r"\uDE00\uD83D\ud83d\ude00\ud83d\n", r"\ufffd\ufffd\ud83d\ude00\ufffd\n"),
            (r"\\ud83d \\\ud83d\\ude00", r"\\ud83d \\\ufffd\\ude00"),
            (r"\ud55c \u00e9 \éééé \ud8", r"\ud55c \u00e9 \éééé \ud8"),
        ];
        for (json, mended) in cases {
            assert_eq!(replace_lone_surrogates(json), mended);
        }
    }
}
