//! Reads a field as exchanges really send it.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::body::parse_object;

/// A slice of the request that is read only on demand, so that a value of the wrong type cannot
/// fail the whole parse. Null is the same as absent.
#[derive(Clone, Copy, Default)]
pub struct Field<'a>(Option<&'a str>);

impl<'de: 'a, 'a> Deserialize<'de> for Field<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|json| Self::new(json.get()))
    }
}

impl<'a> Field<'a> {
    pub(crate) fn new(json: &'a str) -> Self {
        Self(Some(json).filter(|&json| json != "null"))
    }

    pub fn is_absent(self) -> bool {
        self.0.is_none()
    }

    pub fn json(self) -> &'a str {
        self.0.unwrap_or("null")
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
        whole_number_in(&self.text()?)
    }

    pub fn is_blank(self) -> bool {
        self.is_absent() || self.json() == "\"\""
    }

    /// Whether a flag is absent or clearly zero.
    pub fn is_off(self) -> bool {
        self.is_blank()
            || matches!(self.json(), "false" | "\"false\"")
            || self.whole_number() == Some(0)
    }

    /// `Some(None)` if it is absent, and `None` if it is there and `read` cannot read it.
    pub fn optional<T>(self, read: impl FnOnce(&str) -> Option<T>) -> Option<Option<T>> {
        if self.is_absent() { Some(None) } else { read(&self.text()?).map(Some) }
    }

    /// A list's strings. One that came as a single string may hold several entries.
    pub fn words(self) -> impl Iterator<Item = Cow<'a, str>> {
        self.items().filter_map(Self::text).flat_map(|text| {
            let is_plain = !text.contains(',') && text.trim().len() == text.len();
            let parts = text.split(',').map(str::trim).filter(|part| !is_plain && !part.is_empty());
            let parts = Vec::from_iter(parts.map(|part| Cow::Owned(part.to_owned())));
            is_plain.then_some(text).into_iter().chain(parts)
        })
    }

    /// A list of codes. One that cannot be read stays in the list, and matches nothing.
    pub fn codes(self) -> Vec<u32> {
        let code = |word: Cow<'_, str>| whole_number_in(&word).unwrap_or(u32::MAX);
        self.words().map(code).collect()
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

fn whole_number_in(text: &str) -> Option<u32> {
    let number: f64 = text.trim().parse().ok()?;
    Some(number as u32).filter(|&whole| f64::from(whole) == number)
}

/// Declares the fields that are read of one kind of object. Any of them may be missing.
#[macro_export]
macro_rules! fields {
    ($(struct $name:ident { $($(#[$note:meta])* $field:ident),* $(,)? })*) => {$(
        #[derive(Default, serde::Deserialize)]
        #[serde(default, bound(deserialize = "'de: 'a"))]
        pub(super) struct $name<'a> {
            $($(#[$note])* pub $field: $crate::Field<'a>,)*
        }
    )*};
}
