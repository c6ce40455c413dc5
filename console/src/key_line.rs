//! One key as a line of JSON, the form that `import` reads and `export` writes.

use base64::prelude::{BASE64_STANDARD, Engine};
use roost_model::feature_name;
use roost_model::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use roost_model::wire::KeyValue;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// A value of control characters takes six bytes of JSON for each of its own.
pub const MAX_LINE_BYTES: usize = 7 * MAX_VALUE_BYTES;
/// As epoch milliseconds this is in 1973; as seconds it is thousands of years away.
const EARLIEST_EXPIRY_MS: u64 = 100_000_000_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `key` and `value`")]
struct Line<V> {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<V>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flags: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Value>,
}

/// `json` is one object.
pub fn parse(json: &str) -> Result<KeyValue, String> {
    let line: Line<&RawValue> =
        serde_json::from_str(json).map_err(|error| mistake(&error, json))?;
    let is_binary_key = line.key_base64.is_some();
    let key = one_of("key", line.key, line.key_base64)?;
    // A value that is not a string is stored as the JSON that was written.
    let value = line.value.map(RawValue::get).map(|json| match json.starts_with('"') {
        true => serde_json::from_str(&roost_text::replace_lone_surrogates(json))
            .map_err(|error| format!("`value`: {error}")),
        false if json.contains(['\n', '\r']) => Ok(without_layout(json)),
        false => Ok(json.to_owned()),
    });
    let value = one_of("value", value.transpose()?, line.value_base64)?;
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Err(format!("a key has 1 to {MAX_KEY_BYTES} bytes, not {}", key.len()));
    }
    if !is_binary_key && !is_plain(&key) {
        return Err("a key cannot hold a space or a line break".into());
    }
    if value.len() > MAX_VALUE_BYTES {
        return Err(format!("a value has at most {MAX_VALUE_BYTES} bytes, not {}", value.len()));
    }
    let expires_at = whole_number("expires_at", line.expires_at)?;
    if (1..EARLIEST_EXPIRY_MS).contains(&expires_at) {
        return Err(format!(
            "`expires_at` is in epoch milliseconds; {expires_at} looks like seconds"
        ));
    }
    Ok(KeyValue { key, value, flags: whole_number("flags", line.flags)?, expires_at })
}

/// Says why a task's own key is refused. `option` is how the caller can ask to skip such keys.
pub fn overwrites(key: &[u8], task: &str, option: &str) -> String {
    let (what, name) = match feature_name(key) {
        Some(name) => ("feature", name.into()),
        None => ("key", String::from_utf8_lossy(key)),
    };
    format!(
        "task {task} writes the {what} {name:?}, so an import may not; give yours another name, \
         or add {option} to leave such keys out"
    )
}

/// serde_json counts lines from the start of the key's object.
pub fn mistake(error: &serde_json::Error, json: &str) -> String {
    let advice = roost_text::json_advice(json, error.line(), error.column());
    match error.line() {
        1 => error.to_string().replace("at line 1 column", "at column") + advice,
        _ => format!("{error} of this object{advice}"),
    }
}

/// The indentation of a pretty-printed file is no part of its values.
fn without_layout(json: &str) -> String {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_kept = |&character: &char| {
        in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        in_string || !character.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}

/// 0 if absent. Takes `7.0` too, as data frames write a column that has gaps.
fn whole_number<N: TryFrom<u64>>(name: &str, given: Option<Value>) -> Result<N, String> {
    let given = given.unwrap_or(0.into());
    let exact = |float: f64| ((float as u64) as f64 == float).then_some(float as u64);
    (given.as_u64().or_else(|| exact(given.as_f64()?)))
        .and_then(|number| number.try_into().ok())
        .ok_or_else(|| {
            let bits = 8 * size_of::<N>();
            format!("`{name}` must be an unquoted whole number of up to {bits} bits, not {given}")
        })
}

fn one_of(name: &str, text: Option<String>, base64: Option<String>) -> Result<Vec<u8>, String> {
    match (text, base64) {
        (Some(text), None) => Ok(text.into_bytes()),
        (None, Some(base64)) => {
            BASE64_STANDARD.decode(base64).map_err(|error| format!("`{name}_base64`: {error}"))
        }
        (None, None) => Err(format!("`{name}` is missing or null")),
        _ => Err(format!("give exactly one of `{name}` and `{name}_base64`")),
    }
}

/// Whether the key can stand in a text command. Meta commands can set any other.
fn is_plain(key: &[u8]) -> bool {
    !key.iter().any(|byte| b" \r\n".contains(byte))
}

pub fn write(key: &[u8], value: &[u8], flags: u32, expires_at: u64, out: &mut Vec<u8>) {
    let mut line = Line::<&str> {
        flags: (flags != 0).then(|| flags.into()),
        expires_at: (expires_at != 0).then(|| expires_at.into()),
        ..Line::default()
    };
    match std::str::from_utf8(key) {
        Ok(text) if is_plain(key) => line.key = Some(text.into()),
        _ => line.key_base64 = Some(BASE64_STANDARD.encode(key)),
    }
    match std::str::from_utf8(value) {
        Ok(text) => line.value = Some(text),
        Err(_) => line.value_base64 = Some(BASE64_STANDARD.encode(value)),
    }
    serde_json::to_writer(&mut *out, &line).expect("plain data always encodes into a Vec");
    out.push(b'\n');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_in_a_value_is_replaced_as_in_an_event() {
        let pair = parse(r#"{"key":"k","value":"Sale \ud83d"}"#).unwrap();
        assert_eq!(pair.value, "Sale \u{fffd}".as_bytes());
    }

    #[test]
    fn any_bytes_survive_the_round_trip() {
        let cases: [(&[u8], &[u8]); 3] =
            [(b"k", b"a\r\n\"b\""), (b"a b", b""), (b"\xff", b"\0\xfe")];
        for (key, value) in cases {
            let mut line = Vec::new();
            write(key, value, 7, EARLIEST_EXPIRY_MS, &mut line);
            let (key, value) = (key.to_vec(), value.to_vec());
            let expected = KeyValue { key, value, flags: 7, expires_at: EARLIEST_EXPIRY_MS };
            assert_eq!(parse(str::from_utf8(&line).unwrap()), Ok(expected));
        }
    }

    #[test]
    fn a_value_that_is_not_a_string_is_kept_as_written() {
        let line = "{\"key\":\"k\",\"value\":{\"price\":1.50}}\r\n";
        assert_eq!(parse(line).unwrap().value, br#"{"price":1.50}"#);
    }

    #[test]
    fn a_whole_number_may_have_a_point() {
        let line = r#"{"key":"k","value":"","flags":7.0,"expires_at":4.1e12}"#;
        let pair = parse(line).unwrap();
        assert_eq!((pair.flags, pair.expires_at), (7, 4_100_000_000_000));
    }

    #[test]
    fn a_bad_line_names_its_fault() {
        let cases = [
            (r#"{"key":"k"}"#, "`value` is missing"),
            (r#"{"key":"k","value":"","value_base64":""}"#, "exactly one of `value`"),
            (r#"{"key":"k","value":"","flags":"7"}"#, "`flags` must be"),
            (r#"{"key":"k","value":"","flags":7.5}"#, "`flags` must be"),
            (r#"{"key":"k","value":"","flags":4294967296}"#, "32 bits"),
            (r#"{"key":"k","value":"","expires_at":-1}"#, "`expires_at` must be"),
            (r#"{"key":"a b","value":""}"#, "a space"),
            (r#"{"key":"","value":""}"#, "1 to 250 bytes"),
            (r#"{"key":"k","value":"","ttl":5}"#, "unknown field `ttl`"),
            (r#"{"key":"k","value":"","expires_at":1800000000}"#, "looks like seconds"),
        ];
        for (line, fault) in cases {
            assert!(parse(line).unwrap_err().contains(fault), "{line}");
        }
    }
}
