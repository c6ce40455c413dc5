//! Checks an event's JSON and finds `user`, `id` and `ts`, without building a tree of the rest.

use std::borrow::Cow;
use std::fmt;

use roost_text::replace_lone_surrogates;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{EventError, checked_time, parse_id, parse_user};
use crate::UserId;
use crate::limits::json_is_too_deep;

/// An added `user` and `ts` take this much beside the user's id.
const ADDED_BYTES: usize = 30;

pub struct Scanned<'t> {
    text: Cow<'t, str>,
    fields: Fields,
}

#[derive(Default)]
struct Fields {
    user: Option<Value>,
    id: Option<Value>,
    ts: Option<Value>,
    has_any: bool,
    /// One of the three comes twice, and another reader might take the other.
    has_repeats: bool,
}

impl<'t> Scanned<'t> {
    pub fn of(text: &'t str) -> Result<Self, EventError> {
        if json_is_too_deep(text.as_bytes()) {
            return Err(EventError::TooDeep);
        }
        Self::scan(text.into()).or_else(|error| match replace_lone_surrogates(text) {
            Cow::Borrowed(_) => Err(error),
            repaired => Self::scan(repaired),
        })
    }

    fn scan(text: Cow<'t, str>) -> Result<Self, EventError> {
        let fields = serde_json::from_str(&text).map_err(|error| match error.is_data() {
            true => EventError::NotAnObject,
            false => EventError::invalid_json(&error, &text),
        })?;
        Ok(Self { text, fields })
    }

    /// Whether the text that was scanned is these very bytes, neither decoded nor repaired.
    pub fn is_of(&self, bytes: &[u8]) -> bool {
        std::ptr::eq(self.text.as_bytes(), bytes)
    }

    pub fn user(&self) -> Result<Option<UserId>, EventError> {
        self.fields.user.as_ref().map_or(Ok(None), parse_user)
    }

    pub fn id(&self) -> Result<Option<String>, EventError> {
        Ok(self.fields.id.as_ref().map_or(Ok(None), parse_id)?.map(Cow::into_owned))
    }

    pub fn time_ms(&self) -> Result<Option<i64>, EventError> {
        let time = self.fields.ts.as_ref().filter(|time| !time.is_null());
        time.map(checked_time).transpose()
    }

    /// The text with the fields that it lacks before its last brace, if that is all it takes.
    pub fn completed(&self, as_user: Option<&UserId>, now_ms: u64) -> Option<String> {
        let Fields { user, ts, has_any, has_repeats, .. } = &self.fields;
        let open = self.text.strip_suffix('}').filter(|open| open.starts_with('{'))?;
        let is_another_user = user.as_ref().zip(as_user).is_some_and(|(a, b)| a != b.as_str());
        let has_line_break = memchr::memchr2(b'\n', b'\r', open.as_bytes()).is_some();
        if *has_repeats || is_another_user || *ts == Some(Value::Null) || has_line_break {
            return None;
        }
        let added_user = as_user.filter(|_| user.is_none()).map(UserId::as_str);
        let mut json =
            String::with_capacity(open.len() + ADDED_BYTES + added_user.map_or(0, str::len));
        json.push_str(open);
        let mut comma = if *has_any { "," } else { "" };
        if let Some(added) = added_user {
            // No character of an id needs an escape.
            json.extend([comma, "\"user\":\"", added, "\""]);
            comma = ",";
        }
        if ts.is_none() {
            json.extend([comma, "\"ts\":", itoa::Buffer::new().format(now_ms)]);
        }
        json.push('}');
        Some(json)
    }

    pub fn rewritten(&self, as_user: Option<&UserId>, now_ms: u64) -> Result<String, EventError> {
        let mut fields: Map<String, Value> = serde_json::from_str(&self.text)
            .map_err(|error| EventError::Json(error.to_string()))?;
        if let Some(user) = as_user {
            fields.insert("user".into(), user.as_str().into());
        }
        let time = fields.entry("ts").or_insert(Value::Null);
        if time.is_null() {
            *time = now_ms.into();
        }
        Ok(Value::Object(fields).to_string())
    }
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Name {
    User,
    Id,
    Ts,
    #[serde(other)]
    Other,
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(name) = map.next_key()? {
            self.has_any = true;
            let field = match name {
                Name::User => &mut self.user,
                Name::Id => &mut self.id,
                Name::Ts => &mut self.ts,
                Name::Other => {
                    map.next_value::<Readable>()?;
                    continue;
                }
            };
            self.has_repeats |= field.replace(map.next_value()?).is_some();
        }
        Ok(self)
    }
}

/// Any value that tasks can read. `IgnoredAny` would let `1e999` and half a surrogate pair pass.
struct Readable;

impl<'de> Deserialize<'de> for Readable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($type:ty)?),)*) => {
        $(fn $visit<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        })*
    };
}

impl<'de> Visitor<'de> for Readable {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value")
    }

    accept! {
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<Self, S::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self, M::Error> {
        while map.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}
