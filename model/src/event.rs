//! Events and the topics that hold them.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::limits::{
    MAX_EVENT_BYTES, MAX_EVENT_ID_BYTES, MAX_JSON_DEPTH, MAX_NAME_BYTES, json_is_too_deep,
};
use crate::{Stored, UserId};

/// 1 to 100 ASCII letters, digits and `-_.`, so it is safe in a backend key and a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TopicName(Arc<str>);

impl TopicName {
    pub fn parse(text: &str) -> Result<Self, EventError> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if (1..=MAX_NAME_BYTES).contains(&text.len()) && text.bytes().all(allowed) {
            Ok(Self(text.into()))
        } else {
            Err(EventError::BadTopic)
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for TopicName {
    type Error = EventError;

    fn try_from(text: String) -> Result<Self, EventError> {
        Self::parse(&text)
    }
}

impl fmt::Display for TopicName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EventError {
    #[error("a topic's name is 1 to {MAX_NAME_BYTES} ASCII letters, digits, '-', '_' and '.'")]
    BadTopic,
    #[error("invalid JSON: {0}")]
    Json(String),
    #[error("the text is not UTF-8")]
    NotUtf8,
    #[error("the body holds no event")]
    Missing,
    #[error("a request holds at most {0} events")]
    TooMany(usize),
    #[error("an event must be a JSON object")]
    NotAnObject,
    #[error("the event is larger than {MAX_EVENT_BYTES} bytes")]
    TooLarge,
    #[error("the event nests deeper than {MAX_JSON_DEPTH} levels")]
    TooDeep,
    #[error("`user` must be an integer or a string that is not blank")]
    BadUser,
    #[error("`id` must be an integer or a string of 1 to {MAX_EVENT_ID_BYTES} bytes")]
    BadId,
    #[error("`ts` must be epoch milliseconds or an RFC 3339 time such as 2026-01-31T09:30:00Z")]
    BadTime,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}; nothing was published")]
pub struct BatchError {
    pub line: usize,
    pub cause: EventError,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// When Roost took the event, in epoch milliseconds. Retention counts from here.
    pub received_ms: u64,
    /// When it happened, in epoch milliseconds.
    pub time_ms: i64,
    pub user: Option<UserId>,
    pub id: Option<String>,
    /// A JSON object on one line.
    pub json: String,
}

impl Stored<'_> for Event {
    const WHAT: &'static str = "event";
    const FORMAT: u8 = 1;
}

impl Event {
    /// Checks a published event, and gives it a `ts` if it has none. `as_user` replaces its `user`.
    pub fn from_json(
        json: &str,
        as_user: Option<&UserId>,
        now_ms: u64,
    ) -> Result<Self, EventError> {
        if json.len() > MAX_EVENT_BYTES {
            return Err(EventError::TooLarge);
        }
        if json_is_too_deep(json.as_bytes()) {
            return Err(EventError::TooDeep);
        }
        let parsed = serde_json::from_str(json).map_err(|e| EventError::Json(e.to_string()))?;
        let Value::Object(mut fields) = parsed else { return Err(EventError::NotAnObject) };
        if let Some(user) = as_user {
            fields.insert("user".into(), user.as_str().into());
        }
        let user = name_in(fields.get("user"), EventError::BadUser)?
            .map(|text| UserId::from_foreign(&text).ok_or(EventError::BadUser))
            .transpose()?;
        let id = name_in(fields.get("id"), EventError::BadId)?;
        if id.as_ref().is_some_and(|id| !(1..=MAX_EVENT_ID_BYTES).contains(&id.len())) {
            return Err(EventError::BadId);
        }
        let time = fields.entry("ts").or_insert(Value::Null);
        if time.is_null() {
            *time = now_ms.into();
        }
        let time_ms = parse_time(time).ok_or(EventError::BadTime)?;
        let json = Value::Object(fields).to_string();
        Ok(Self { received_ms: now_ms, time_ms, user, id, json })
    }

    /// Reads one JSON object, an array of them, or JSON Lines. One bad event refuses them all.
    pub fn parse_batch(
        body: &[u8],
        as_user: Option<&UserId>,
        now_ms: u64,
        max_events: usize,
    ) -> Result<Vec<Self>, BatchError> {
        let at_offset = |offset: usize, cause| {
            let line = 1 + memchr::memchr_iter(b'\n', &body[..offset]).count();
            BatchError { line, cause }
        };
        let text = std::str::from_utf8(body)
            .map_err(|error| at_offset(error.valid_up_to(), EventError::NotUtf8))?;
        let text = text.trim_start_matches('\u{feff}');
        let invalid = |error: serde_json::Error| BatchError {
            line: error.line(),
            cause: EventError::Json(error.to_string()),
        };
        let mut events = Vec::new();
        for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
            let value = value.map_err(invalid)?;
            let members = match value.get().starts_with('[') {
                true => serde_json::from_str(value.get()).map_err(invalid)?,
                false => vec![value],
            };
            for member in members.into_iter().map(RawValue::get) {
                let offset = member.as_ptr().addr() - body.as_ptr().addr();
                if events.len() == max_events {
                    return Err(at_offset(offset, EventError::TooMany(max_events)));
                }
                let event = Self::from_json(member, as_user, now_ms);
                events.push(event.map_err(|cause| at_offset(offset, cause))?);
            }
        }
        match text.trim().is_empty() {
            true => Err(at_offset(0, EventError::Missing)),
            false => Ok(events),
        }
    }

    /// What a topic's partition takes only once. Two users may use the same `id`.
    pub fn once_key(&self) -> Option<String> {
        let user = self.user.as_ref().map_or("", UserId::as_str);
        self.id.as_ref().map(|id| format!("{user} {id}"))
    }
}

fn name_in(field: Option<&Value>, wrong: EventError) -> Result<Option<String>, EventError> {
    match field {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.clone())),
        Some(Value::Number(number)) if !number.is_f64() => Ok(Some(number.to_string())),
        Some(_) => Err(wrong),
    }
}

/// Reads a `ts` field: epoch milliseconds, as a number or as digits in a string, or RFC 3339.
pub fn parse_time(value: &Value) -> Option<i64> {
    let millis = match value {
        Value::Number(number) => number.as_i64().or_else(|| Some(number.as_f64()? as i64))?,
        Value::String(text) => match text.trim().parse::<jiff::Timestamp>() {
            Ok(time) => time.as_millisecond(),
            Err(_) => text.trim().parse().ok()?,
        },
        _ => return None,
    };
    // The range of a calendar keeps later arithmetic far from overflow.
    jiff::Timestamp::from_millisecond(millis).ok().map(|_| millis)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_gets_its_user_id_and_time_from_its_fields() {
        let json = r#"{"user":42,"id":"a","ts":"1970-01-01T01:00:01+01:00"}"#;
        let event = Event::from_json(json, None, 5).unwrap();
        assert_eq!((event.time_ms, event.once_key()), (1000, Some("42 a".into())));
    }

    #[test]
    fn the_callers_user_wins_and_time_defaults_to_now() {
        let user = UserId::parse("ann");
        let event = Event::from_json("{\n\"user\": \"bob\"}", user.as_ref(), 5).unwrap();
        assert_eq!((event.user, event.json.as_str()), (user, r#"{"user":"ann","ts":5}"#));
    }

    #[test]
    fn a_batch_is_an_object_an_array_or_lines() {
        let bodies =
            [("{\n\"a\": 1\n}", 1), ("[{}, {}]", 2), ("[]", 0), ("\u{feff}{}\r\n\r\n{}\r\n{}", 3)];
        for (body, events) in bodies {
            assert_eq!(Event::parse_batch(body.as_bytes(), None, 0, 3).unwrap().len(), events);
        }
    }

    #[test]
    fn a_bad_event_is_named_by_its_line() {
        let bodies: [(&[u8], usize); 6] = [
            (b"{}\n{}\n{\"ts\":true}", 3),
            (b"[{},\n7]", 2),
            (b"{}\n{oops}", 2),
            (b"{}\n{\"a\":\"\xff\"}", 2),
            (b" ", 1),
            (b"{}\n{}\n{}\n{}", 4),
        ];
        for (body, line) in bodies {
            assert_eq!(Event::parse_batch(body, None, 0, 3).unwrap_err().line, line);
        }
    }

    #[test]
    fn bad_events_name_their_fault() {
        let cases = [
            ("[]", EventError::NotAnObject),
            (r#"{"user":{}}"#, EventError::BadUser),
            (r#"{"user":""}"#, EventError::BadUser),
            (r#"{"id":1.5}"#, EventError::BadId),
            (r#"{"ts":"01/02/2024"}"#, EventError::BadTime),
            (r#"{"ts":1e300}"#, EventError::BadTime),
            (&"[".repeat(100), EventError::TooDeep),
            (&" ".repeat(MAX_EVENT_BYTES + 1), EventError::TooLarge),
        ];
        for (json, error) in cases {
            assert_eq!(Event::from_json(json, None, 0), Err(error));
        }
    }
}
