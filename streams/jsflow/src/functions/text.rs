//! Functions on strings.

use roost_model::limits::MAX_VALUE_BYTES;

use super::{Arguments, Body, Builtin, lenient, strict};
use crate::fault::Fault;
use crate::value::{Evaluated, Value, bounded_text};

pub(super) const FUNCTIONS: &[Builtin] = &[
    strict("lower(text)", |given| bounded_text(&given.text(0)?.to_lowercase())),
    strict("upper(text)", |given| bounded_text(&given.text(0)?.to_uppercase())),
    strict("trim(text)", |given| Ok(given.text(0)?.trim().into())),
    strict("starts_with(text, part)", |given| {
        Ok(given.text(0)?.starts_with(given.text(1)?).into())
    }),
    strict("ends_with(text, part)", |given| Ok(given.text(0)?.ends_with(given.text(1)?).into())),
    strict("substring(text, start, end?)", substring),
    strict("replace(text, old, new)", replace),
    strict("split(text, separator)", split),
    strict("join(array, separator)", |given| joined(given.array(0)?, given.text(1)?)),
    lenient("concat(value, ...)", |given| joined(given.values, "")),
    strict("string(value)", |given| joined(given.values, "")),
    Builtin {
        signature: "matches(text, pattern)",
        takes_null: false,
        body: Body::Pattern(|pattern, text| pattern.is_match(text).into()),
    },
    Builtin {
        signature: "extract(text, pattern)",
        takes_null: false,
        body: Body::Pattern(|pattern, text| {
            let group = usize::from(pattern.captures_len() > 1);
            pattern.captures(text).and_then(|found| Some(found.get(group)?.as_str())).into()
        }),
    },
];

fn substring(given: Arguments) -> Evaluated {
    let text = given.text(0)?;
    let range = given.range(text.chars().count())?;
    Ok(Value::Text(text.chars().skip(range.start).take(range.len()).collect()))
}

fn replace(given: Arguments) -> Evaluated {
    let (text, old, new) = (given.text(0)?, given.text(1)?, given.text(2)?);
    if old.is_empty() {
        return Ok(text.into());
    }
    if text.matches(old).count() * new.len() > MAX_VALUE_BYTES {
        return Err(Fault::too_large());
    }
    bounded_text(&text.replace(old, new))
}

fn split(given: Arguments) -> Evaluated {
    let (text, separator) = (given.text(0)?, given.text(1)?);
    Ok(match separator {
        "" => text.split_inclusive(|_| true).map(Value::from).collect(),
        _ => text.split(separator).map(Value::from).collect(),
    })
}

/// Nulls are skipped, and what is not a string is written as JSON.
fn joined(values: &[Value], separator: &str) -> Evaluated {
    let mut text = String::new();
    for (index, value) in values.iter().filter(|value| !value.is_null()).enumerate() {
        text += if index > 0 { separator } else { "" };
        match value {
            Value::Text(part) => text += part,
            other => text += &other.clone().within_limits()?.to_string(),
        }
        if text.len() > MAX_VALUE_BYTES {
            return Err(Fault::too_large());
        }
    }
    Ok(text.as_str().into())
}
