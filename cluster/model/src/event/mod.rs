//! What a topic holds.

mod batch;
mod error;
mod fields;
mod message;
mod packed;
mod scan;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::batch::BatchError;
pub use self::error::EventError;
use self::fields::checked_time;
pub use self::fields::{EPOCH_SECONDS, check_time_unit, is_date, parse_id, parse_time, parse_user};
pub use self::packed::{Packed, PackedEvent};
use self::scan::Scanned;
use crate::limits::{MAX_EVENT_BYTES, MAX_MESSAGE_BYTES};
use crate::{Layout, Slot, Stored, UserHash, UserId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// When Roost took the event, in epoch milliseconds. Retention counts from here.
    pub received_ms: u64,
    /// When it happened, in epoch milliseconds.
    pub time_ms: i64,
    pub user: Option<UserId>,
    pub id: Option<String>,
    /// What tasks see: a JSON object on one line. Empty for a message that is no event.
    pub json: String,
    /// The parts of a Pub/Sub message that the JSON does not hold.
    pub envelope: Option<Box<Envelope>>,
}

impl Stored<'_> for Event {
    const WHAT: &'static str = "event";
}

pub type Attributes = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    pub data: Data,
    pub attributes: Attributes,
    /// The ordering key as published, if the user's id is only its digest.
    pub ordering_key: Option<String>,
}

/// A subscriber gets the very bytes that were published. They are seldom stored twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Data {
    /// The event's JSON.
    #[default]
    Json,
    /// So many of the JSON's first bytes, and a closing brace. Roost added the fields after them.
    JsonUpTo(u32),
    Own(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Event {
    /// Makes an event of Roost's own at `now_ms`.
    pub fn own(json: String, user: Option<UserId>, id: Option<String>, now_ms: u64) -> Self {
        Self { received_ms: now_ms, time_ms: now_ms as i64, user, id, json, envelope: None }
    }

    /// Returns the user's slot, else the id's, so that a repeat finds the first. Else any will do.
    pub fn slot_in(&self, layout: &Layout) -> Option<Slot> {
        let by_id = || Some(layout.place(UserHash::of(self.id.as_ref()?.as_bytes())).slot);
        self.user.as_ref().map(|user| layout.slot_of(user)).or_else(by_id)
    }

    /// Checks a published event, and gives it a `ts` if it has none. `as_user` replaces its `user`.
    pub fn from_json(
        json: &str,
        as_user: Option<&UserId>,
        now_ms: u64,
    ) -> Result<Self, EventError> {
        if json.len() > MAX_EVENT_BYTES {
            return Err(EventError::TooLarge);
        }
        let scanned = Scanned::of(json)?;
        let user = as_user.map_or_else(|| scanned.user(), |user| Ok(Some(user.clone())))?;
        let (id, time_ms) = (scanned.id()?, scanned.time_ms()?.unwrap_or(now_ms as i64));
        let completed = scanned.completed(as_user, now_ms);
        let json = completed.map_or_else(|| scanned.rewritten(as_user, now_ms), Ok)?;
        Ok(Self { time_ms, ..Self::own(json, user, id, now_ms) })
    }

    /// Takes another system's message, whose key and time stand in for a missing `user` and `ts`.
    /// An `id` in it makes no repeat, as there it often names a thing that many messages are about.
    pub fn from_foreign(
        json: &str,
        key: Option<UserId>,
        time_ms: u64,
        now_ms: u64,
    ) -> Result<Self, EventError> {
        if json.len() > MAX_MESSAGE_BYTES {
            return Err(EventError::LargeMessage);
        }
        let scanned = Scanned::of(json)?;
        let named = scanned.user()?;
        let keyed = key.filter(|_| named.is_none());
        let completed = scanned.completed(keyed.as_ref(), time_ms);
        let json = completed.map_or_else(|| scanned.rewritten(keyed.as_ref(), time_ms), Ok)?;
        let time_ms = scanned.time_ms()?.map_or_else(|| checked_time(&time_ms.into()), Ok)?;
        Ok(Self { time_ms, ..Self::own(json, named.or(keyed), None, now_ms) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_gets_its_user_id_and_time_from_its_fields() {
        let json = r#"{"user":42,"id":"a","ts":"1970-01-01T01:00:01+01:00"}"#;
        let event = Event::from_json(json, None, 5).unwrap();
        let expected = (1000, UserId::parse("42"), Some("a".into()));
        assert_eq!((event.time_ms, event.user, event.id), expected);
    }

    #[test]
    fn the_callers_user_wins_and_time_defaults_to_now() {
        let user = UserId::parse("ann");
        let event = Event::from_json("{\n\"user\": \"bob\"}", user.as_ref(), 5).unwrap();
        assert_eq!((event.user, event.json.as_str()), (user, r#"{"user":"ann","ts":5}"#));
    }

    #[test]
    fn an_event_keeps_its_text_unless_a_field_must_be_replaced() {
        let cases = [
            (r#"{"a": 1.50, "ts": 7}"#, r#"{"a": 1.50, "ts": 7}"#),
            (r#"{"a": {"ts": 7} }"#, r#"{"a": {"ts": 7} ,"ts":5}"#),
            ("{ }", r#"{ "ts":5}"#),
            (r#"{"ts": null, "a": 1}"#, r#"{"ts":5,"a":1}"#),
            (r#"{"t\u0073": 7}"#, r#"{"t\u0073": 7}"#),
            (r#"{"ts": 6, "ts": 7}"#, r#"{"ts":7}"#),
        ];
        for (published, kept) in cases {
            assert_eq!(Event::from_json(published, None, 5).unwrap().json, kept);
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
