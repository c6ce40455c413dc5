//! Reads a field as exchanges really send it.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::body::parse_object;

/// A slice of the request that is read only on demand, so that a value of the wrong type cannot
/// fail the whole parse. Null is the same as absent.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Field<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Field<'a> {
    pub fn is_absent(self) -> bool {
        self.0.is_none()
    }

    pub fn json(self) -> &'a str {
        self.0.map_or("null", RawValue::get)
    }

    /// A string that is not blank, or a number as it was written.
    pub fn text(self) -> Option<Cow<'a, str>> {
        let json = self.json();
        let text = match json.as_bytes().first()? {
            b'"' if json.contains('\\') => Cow::Owned(serde_json::from_str(json).ok()?),
            b'"' => Cow::Borrowed(json.get(1..json.len() - 1)?),
            b'-' | b'0'..=b'9' => Cow::Borrowed(json),
            _ => return None,
        };
        (!text.trim().is_empty()).then_some(text)
    }

    /// Reads `300`, `300.0` and `"300"`.
    pub fn whole_number(self) -> Option<u32> {
        let number: f64 = self.text()?.trim().parse().ok()?;
        Some(number as u32).filter(|&whole| f64::from(whole) == number)
    }

    /// Whether a flag is absent or clearly zero.
    pub fn is_off(self) -> bool {
        self.is_absent() || self.json() == "false" || self.whole_number() == Some(0)
    }

    pub fn object<T: Deserialize<'a>>(self) -> Option<T> {
        parse_object(self.json(), "a field").ok()
    }

    /// An array's items other than null. A lone value is an array of one.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let (lone, many): (_, Vec<Self>) = if self.json().starts_with('[') {
            (None, serde_json::from_str(self.json()).unwrap_or_default())
        } else {
            (Some(self), Vec::new())
        };
        lone.into_iter().chain(many).filter(|item| !item.is_absent())
    }
}
