//! An event as Pub/Sub publishers and subscribers see it: bytes, attributes and an ordering key.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::scan::Scanned;
use super::{Event, EventError};
use crate::UserId;
use crate::limits::MAX_MESSAGE_BYTES;

const MAX_ATTRIBUTES: usize = 100;
const MAX_ATTRIBUTE_KEY_BYTES: usize = 256;
const MAX_ATTRIBUTE_VALUE_BYTES: usize = 1024;
const MAX_ORDERING_KEY_BYTES: usize = 1024;

pub type Attributes = BTreeMap<String, String>;

static NO_ATTRIBUTES: Attributes = Attributes::new();

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    pub data: Data,
    pub attributes: Attributes,
    /// Set if the user's id is only its digest.
    pub ordering_key: Option<String>,
}

/// A subscriber gets the very bytes that were published. They are seldom stored twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Data {
    /// The event's JSON.
    #[default]
    Json,
    /// So many of its first bytes, and a closing brace. Roost added the fields after them.
    JsonUpTo(u32),
    Own(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Event {
    /// Data that is a JSON object is also an event. A `user`, `id` or `ts` in it that would refuse
    /// an event is passed over, as its publisher may mean something else by the name.
    pub fn from_message(
        data: &[u8],
        attributes: Attributes,
        ordering_key: &str,
        now_ms: u64,
    ) -> Result<Self, EventError> {
        check_message(data, &attributes)?;
        let key = Some(ordering_key).filter(|key| !key.is_empty());
        let keyed = |key: &str| {
            let user = UserId::from_foreign(key).filter(|_| key.len() <= MAX_ORDERING_KEY_BYTES);
            user.ok_or(EventError::BadOrderingKey)
        };
        let mut event = Self::own(String::new(), key.map(keyed).transpose()?, None, now_ms);
        let is_spelled_out = |key: &&str| event.user.as_ref().is_some_and(|id| id.as_str() == *key);
        let ordering_key = key.filter(|key| !is_spelled_out(key)).map(String::from);

        let text = str::from_utf8(data).ok();
        let kept = match text.and_then(|text| Scanned::of(text).ok()) {
            Some(scanned) => event.take_fields(&scanned, data, &attributes)?,
            None => Data::Own(data.into()),
        };
        let envelope = Envelope { data: kept, attributes, ordering_key };
        event.envelope = (envelope != Envelope::default()).then(|| Box::new(envelope));
        Ok(event)
    }

    fn take_fields(
        &mut self,
        scanned: &Scanned<'_>,
        data: &[u8],
        attributes: &Attributes,
    ) -> Result<Data, EventError> {
        let kept = match scanned.completed(self.user.as_ref(), self.received_ms) {
            Some(json) => {
                self.json = json;
                let is_whole = self.json.len() == data.len();
                if is_whole { Data::Json } else { Data::JsonUpTo(data.len() as u32 - 1) }
            }
            None => {
                self.json = scanned.rewritten(self.user.as_ref(), self.received_ms)?;
                Data::Own(data.into())
            }
        };
        self.time_ms = scanned.time_ms().ok().flatten().unwrap_or(self.time_ms);
        if let Ok(Some(named)) = scanned.user() {
            self.user.get_or_insert(named);
            // Elsewhere `id` often names a thing that many messages are about. So only a message
            // that repeats another in every byte is taken for a retry.
            self.id = scanned.id().ok().flatten().map(|_| fingerprint(data, attributes));
        }
        Ok(kept)
    }

    /// False for a message whose data is not a JSON object.
    pub fn is_for_tasks(&self) -> bool {
        !self.json.is_empty()
    }

    /// About the bytes that were published, and any copy that Roost keeps.
    pub fn weight(&self) -> usize {
        let Some(envelope) = &self.envelope else { return self.json.len() };
        let attributes = envelope.attributes.iter().map(|(key, value)| key.len() + value.len());
        let own = if let Data::Own(bytes) = &envelope.data { bytes.len() } else { 0 };
        self.json.len() + own + attributes.sum::<usize>()
    }

    pub fn data(&self) -> Cow<'_, [u8]> {
        let json = self.json.as_bytes();
        match self.envelope.as_ref().map_or(&Data::Json, |envelope| &envelope.data) {
            Data::Json => json.into(),
            Data::JsonUpTo(end) => {
                [json.get(..*end as usize).unwrap_or(json), b"}"].concat().into()
            }
            Data::Own(bytes) => bytes.into(),
        }
    }

    pub fn attributes(&self) -> &Attributes {
        self.envelope.as_ref().map_or(&NO_ATTRIBUTES, |envelope| &envelope.attributes)
    }

    pub fn ordering_key(&self) -> Option<&str> {
        let own = self.envelope.as_ref().and_then(|envelope| envelope.ordering_key.as_deref());
        own.or(self.user.as_ref().map(UserId::as_str))
    }
}

fn check_message(data: &[u8], attributes: &Attributes) -> Result<(), EventError> {
    let fits = |(key, value): (&String, &String)| {
        (1..=MAX_ATTRIBUTE_KEY_BYTES).contains(&key.len())
            && value.len() <= MAX_ATTRIBUTE_VALUE_BYTES
    };
    if data.is_empty() && attributes.is_empty() {
        Err(EventError::EmptyMessage)
    } else if data.len() > MAX_MESSAGE_BYTES {
        Err(EventError::LargeMessage)
    } else if attributes.len() > MAX_ATTRIBUTES || !attributes.iter().all(fits) {
        Err(EventError::BadAttributes)
    } else {
        Ok(())
    }
}

/// Part of the stored format, as a retry may come after an upgrade.
fn fingerprint(data: &[u8], attributes: &Attributes) -> String {
    let texts = attributes.iter().flat_map(|(key, value)| [key, value]);
    let chain = |hash: u128, text: &String| {
        hash.rotate_left(64) ^ xxh3_128_with_seed(text.as_bytes(), hash as u64)
    };
    format!("{:032x}", texts.fold(xxh3_128(data), chain))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(data: &[u8], key: &str) -> Event {
        Event::from_message(data, Attributes::new(), key, 5).unwrap()
    }

    #[test]
    fn subscribers_get_the_bytes_and_tasks_get_the_event() {
        let cases: [(&[u8], &str, &str); 9] = [
            (br#"{"user":"ann","ts":7}"#, "", r#"{"user":"ann","ts":7}"#),
            (br#"{"n": 1.0}"#, "ann", r#"{"n": 1.0,"user":"ann","ts":5}"#),
            (b"{}", "ann", r#"{"user":"ann","ts":5}"#),
            (br#"{"user":"bob"}"#, "ann", r#"{"user":"ann","ts":5}"#),
            (b"{\"n\": 1}\n", "", r#"{"n":1,"ts":5}"#),
            (br#"{"user":{},"ts":"soon"}"#, "", r#"{"user":{},"ts":"soon"}"#),
            (b"[1]", "ann", ""),
            (b"{\"n\":1e999}", "", ""),
            (b"\xff\0", "", ""),
        ];
        for (data, key, json) in cases {
            let event = message(data, key);
            assert_eq!((&*event.data(), event.json.as_str()), (data, json));
        }
    }

    #[test]
    fn the_ordering_key_is_the_user() {
        assert_eq!(message(br#"{"user":7}"#, "").ordering_key(), Some("7"));
        assert_eq!(message(b"x", "").ordering_key(), None);
        let foreign = message(b"x", "customer: 1");
        assert_eq!(foreign.ordering_key(), Some("customer: 1"));
        assert_eq!(foreign.user, UserId::from_foreign("customer: 1"));
    }

    #[test]
    fn only_an_exact_repeat_with_a_user_and_an_id_is_a_retry() {
        let data = br#"{"user":"ann","id":1}"#;
        let id = message(data, "").id;
        assert!(id.is_some() && id == message(data, "ann").id);
        assert_ne!(id, message(br#"{"user":"ann","id":1,"v":2}"#, "").id);
        let attributes = [("a".to_owned(), String::new())].into();
        assert_ne!(id, Event::from_message(data, attributes, "", 5).unwrap().id);
        assert_eq!(message(br#"{"id":1}"#, "ann").id, None);
    }

    #[test]
    fn bad_messages_name_their_fault() {
        let attribute = |key: &str, value: &str| Attributes::from([(key.into(), value.into())]);
        let many = (0..=MAX_ATTRIBUTES).map(|n| (n.to_string(), String::new())).collect();
        let large = vec![0; MAX_MESSAGE_BYTES + 1];
        let cases: [(&[u8], _, _, _); 6] = [
            (b"", Attributes::new(), "", EventError::EmptyMessage),
            (&large, Attributes::new(), "", EventError::LargeMessage),
            (b"", attribute("", "v"), "", EventError::BadAttributes),
            (b"", attribute("k", &"v".repeat(1025)), "", EventError::BadAttributes),
            (b"", many, "", EventError::BadAttributes),
            (b"x", Attributes::new(), " ", EventError::BadOrderingKey),
        ];
        for (data, attributes, key, error) in cases {
            assert_eq!(Event::from_message(data, attributes, key, 0), Err(error));
        }
    }
}
