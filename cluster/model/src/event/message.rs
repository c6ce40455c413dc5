//! An event as Pub/Sub publishers and subscribers see it: bytes, attributes and an ordering key.

use std::borrow::Cow;

use roost_text::Encoding;

use super::scan::Scanned;
use super::{Attributes, Data, Envelope, Event, EventError};
use crate::UserId;
use crate::limits::{
    MAX_ATTRIBUTE_KEY_BYTES, MAX_ATTRIBUTE_VALUE_BYTES, MAX_ATTRIBUTES, MAX_EVENT_ID_BYTES,
    MAX_MESSAGE_BYTES, MAX_ORDERING_KEY_BYTES,
};

/// Does for a message what `id` does for an event. An `id` in the data does not: elsewhere it often
/// names a thing that many messages are about.
const ID_ATTRIBUTE: &str = "roost-id";

static NO_ATTRIBUTES: Attributes = Attributes::new();

impl Event {
    /// Data that is a JSON object is also an event. A `user` or `ts` in it that would refuse
    /// an event is passed over, as its publisher may mean something else by the name. A `ts` in
    /// the wrong unit is clearly meant as the time, and is refused.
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
        let id = attributes.get(ID_ATTRIBUTE).cloned();
        let mut event = Self::own(String::new(), key.map(keyed).transpose()?, id, now_ms);
        let is_spelled_out = |key: &&str| event.user.as_ref().is_some_and(|id| id.as_str() == *key);
        let ordering_key = key.filter(|key| !is_spelled_out(key)).map(String::from);

        let text = Encoding::default().decode(data);
        let kept = match text.as_deref().and_then(|text| Scanned::of(text).ok()) {
            Some(scanned) => event.take_fields(&scanned, data)?,
            None => Data::Own(data.into()),
        };
        let envelope = Envelope { data: kept, attributes, ordering_key };
        event.envelope = (envelope != Envelope::default()).then(|| Box::new(envelope));
        Ok(event)
    }

    fn take_fields(&mut self, scanned: &Scanned<'_>, data: &[u8]) -> Result<Data, EventError> {
        let completed = scanned.completed(self.user.as_ref(), self.received_ms);
        let kept = match completed.as_ref().filter(|_| scanned.is_of(data)) {
            Some(json) if json.len() == data.len() => Data::Json,
            Some(_) => Data::JsonUpTo(data.len() as u32 - 1),
            None => Data::Own(data.into()),
        };
        let rewritten = || scanned.rewritten(self.user.as_ref(), self.received_ms);
        self.json = completed.map_or_else(rewritten, Ok)?;
        self.time_ms = match scanned.time_ms() {
            Ok(None) | Err(EventError::BadTime) => self.time_ms,
            Ok(Some(time_ms)) => time_ms,
            Err(error) => return Err(error),
        };
        self.user = self.user.take().or_else(|| scanned.user().ok().flatten());
        Ok(kept)
    }

    /// Tasks see a message only if its data is a JSON object.
    pub fn is_for_tasks(&self) -> bool {
        !self.json.is_empty()
    }

    /// Estimates the bytes that were published, plus any copy that Roost keeps.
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
    let is_bad_id = |id: &String| !(1..=MAX_EVENT_ID_BYTES).contains(&id.len());
    if data.is_empty() && attributes.is_empty() {
        Err(EventError::EmptyMessage)
    } else if data.len() > MAX_MESSAGE_BYTES {
        Err(EventError::LargeMessage)
    } else if attributes.len() > MAX_ATTRIBUTES || !attributes.iter().all(fits) {
        Err(EventError::BadAttributes)
    } else if attributes.get(ID_ATTRIBUTE).is_some_and(is_bad_id) {
        Err(EventError::BadIdAttribute)
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(data: &[u8], key: &str) -> Event {
        Event::from_message(data, Attributes::new(), key, 5).unwrap()
    }

    #[test]
    fn subscribers_get_the_bytes_and_tasks_get_the_event() {
        let cases: [(&[u8], &str, &str); 11] = [
            (br#"{"a":"\ud83d","ts":7}"#, "", r#"{"a":"\ufffd","ts":7}"#),
            (b"\xef\xbb\xbf{}", "", r#"{"ts":5}"#),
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
    fn only_the_attribute_makes_a_message_a_retry() {
        let data = br#"{"user":"ann","id":1}"#;
        assert_eq!(message(data, "").id, None);
        let named = Event::from_message(data, [(ID_ATTRIBUTE.into(), "a".into())].into(), "", 5);
        assert_eq!(named.unwrap().id.unwrap(), "a");
    }

    #[test]
    fn bad_messages_name_their_fault() {
        let attribute = |key: &str, value: &str| Attributes::from([(key.into(), value.into())]);
        let many = (0..=MAX_ATTRIBUTES).map(|n| (n.to_string(), String::new())).collect();
        let large = vec![0; MAX_MESSAGE_BYTES + 1];
        let cases: [(&[u8], _, _, _); 7] = [
            (b"x", attribute(ID_ATTRIBUTE, ""), "", EventError::BadIdAttribute),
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
