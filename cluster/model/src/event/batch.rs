//! Many events in one body.

use roost_text::line_ends;
use serde_json::value::RawValue;

use super::{Event, EventError};
use crate::UserId;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}; nothing was published")]
pub struct BatchError {
    pub line: usize,
    /// Its place among the body's events, from 1. An array may hold many on one line.
    pub event: usize,
    pub cause: EventError,
}

impl Event {
    /// Reads one JSON object, an array of them, or JSON Lines. One bad event refuses them all.
    pub fn parse_batch(
        body: &[u8],
        as_user: Option<&UserId>,
        now_ms: u64,
        max_events: usize,
    ) -> Result<Vec<Self>, BatchError> {
        let text = &*roost_text::decode(body).map_err(|error| {
            let before = roost_text::valid_start(body);
            let event = 1 + values_in(&before).take_while(Result::is_ok).count();
            BatchError { line: error.line as usize, event, cause: EventError::NotText }
        })?;
        let line_at = |offset: usize| 1 + line_ends(&text.as_bytes()[..offset]) as usize;
        let (mut events, mut rest) = (Vec::new(), text);
        for value in values_in(text) {
            let (event, start) = (events.len() + 1, rest.trim_ascii_start());
            let invalid = |error: serde_json::Error| {
                // A line that is cut short is found out only on a later one.
                let (is_array, offset) = (start.starts_with('['), text.len() - start.len());
                let line = if is_array { error.line() } else { line_at(offset) };
                BatchError { line, event, cause: EventError::invalid_json(&error, text) }
            };
            let mut take = |member: &RawValue| {
                let parsed = match events.len() < max_events {
                    true => Self::from_json(member.get(), as_user, now_ms),
                    false => Err(EventError::TooMany(max_events)),
                };
                let offset = member.get().as_ptr().addr() - text.as_ptr().addr();
                let event = events.len() + 1;
                let located = |cause| BatchError { line: line_at(offset), event, cause };
                parsed.map(|parsed| events.push(parsed)).map_err(located)
            };
            let value = value.map_err(invalid)?;
            rest = start.get(value.get().len()..).unwrap_or_default();
            if value.get().starts_with('[') {
                let members: Vec<&RawValue> = serde_json::from_str(value.get()).map_err(invalid)?;
                members.into_iter().try_for_each(take)?;
            } else {
                take(value)?;
            }
        }
        match events.is_empty() && values_in(text).next().is_none() {
            true => Err(BatchError { line: 1, event: 1, cause: EventError::Missing }),
            false => Ok(events),
        }
    }
}

fn values_in(text: &str) -> impl Iterator<Item = serde_json::Result<&RawValue>> {
    serde_json::Deserializer::from_str(text).into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_an_object_an_array_or_lines() {
        let bodies =
            [("{\n\"a\": 1\n}", 1), ("[{}, {}]", 2), ("[]", 0), ("\u{feff}{}\r\n\r\n{}\r\n{}", 3)];
        for (body, events) in bodies {
            assert_eq!(Event::parse_batch(body.as_bytes(), None, 0, 3).unwrap().len(), events);
        }
    }

    #[test]
    fn a_bad_event_is_named_by_its_line_and_its_number() {
        let bodies: [(&[u8], usize, usize); 10] = [
            (b"{}\n{\"a\":2\n{}\n", 2, 2),
            (b"\xef\xbb\xbf{}\r\n\r\n{\"a\":\n{}\n{}", 3, 2),
            (b"[{}]\n{\"a\":2\n", 2, 2),
            (b"{}\n\n{}\n{\"ts\":true}", 4, 3),
            (b"[{},\n7]", 2, 2),
            (b"[{},{},7]", 1, 3),
            (b"{}\n{oops}", 2, 2),
            (b"{}\n{\"a\":\"\xff\"}", 2, 2),
            (b" ", 1, 1),
            (b"{}\n{}\n{}\n{}", 4, 4),
        ];
        for (body, line, event) in bodies {
            let error = Event::parse_batch(body, None, 0, 3).unwrap_err();
            assert_eq!((error.line, error.event), (line, event));
        }
    }
}
