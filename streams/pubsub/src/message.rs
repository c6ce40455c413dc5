//! An event at its place in a topic, and the forms in which subscribers get it.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use roost_model::{Attributes, Event, Slot, UserId};
use serde::Serialize;
use serde_json::value::RawValue;

pub struct Message {
    pub slot: Slot,
    pub offset: u64,
    pub event: Event,
}

/// A message's id is a decimal number, as Pub/Sub's are.
pub fn message_id(slot: Slot, offset: u64) -> String {
    itoa::Buffer::new().format(u128::from(offset) << 16 | u128::from(slot.0)).into()
}

pub fn rfc3339(time_ms: i64) -> String {
    format!("{:.3}", Timestamp::from_millisecond(time_ms).unwrap_or(Timestamp::MAX))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PubsubMessage<'m> {
    #[serde(skip_serializing_if = "String::is_empty")]
    data: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attributes: &'m Attributes,
    pub message_id: String,
    pub publish_time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    ordering_key: Option<&'m str>,
}

/// The columns of a file subscription.
#[derive(Serialize)]
pub struct Row<'m> {
    message_id: String,
    publish_time: String,
    user: Option<&'m str>,
    ts: String,
    attributes: &'m Attributes,
    event: Option<&'m RawValue>,
    /// Holds a message that is no event, in base64.
    data: Option<String>,
}

impl Message {
    pub fn id(&self) -> String {
        message_id(self.slot, self.offset)
    }

    pub fn publish_time(&self) -> String {
        rfc3339(self.event.received_ms as i64)
    }

    pub fn as_pubsub(&self) -> PubsubMessage<'_> {
        PubsubMessage {
            data: STANDARD.encode(self.event.data()),
            attributes: self.event.attributes(),
            message_id: self.id(),
            publish_time: self.publish_time(),
            ordering_key: self.event.ordering_key(),
        }
    }

    pub fn as_row(&self) -> Row<'_> {
        let event = serde_json::from_str(&self.event.json).ok();
        Row {
            message_id: self.id(),
            publish_time: self.publish_time(),
            user: self.event.user.as_ref().map(UserId::as_str),
            ts: rfc3339(self.event.time_ms),
            attributes: self.event.attributes(),
            event,
            data: event.is_none().then(|| STANDARD.encode(self.event.data())),
        }
    }
}

/// Sorts by publish time, but never against a partition's order: its times go back if its next
/// owner's clock is behind.
pub fn oldest_first<T>(items: Vec<T>, message: impl Fn(&T) -> &Message) -> Vec<T> {
    let mut latest = foldhash::HashMap::<Slot, u64>::default();
    let mut timed = Vec::from_iter(items.into_iter().map(|item| {
        let time_ms = latest.entry(message(&item).slot).or_default();
        *time_ms = message(&item).event.received_ms.max(*time_ms);
        (*time_ms, item)
    }));
    timed.sort_by_cached_key(|(time_ms, _)| *time_ms);
    timed.into_iter().map(|(_, item)| item).collect()
}

/// Names one delivery of one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AckId {
    pub era: u64,
    pub slot: Slot,
    pub offset: u64,
    pub delivery: u32,
}

impl AckId {
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split('-');
        let id = Self {
            era: u64::from_str_radix(fields.next()?, 16).ok()?,
            slot: Slot(fields.next()?.parse().ok()?),
            offset: fields.next()?.parse().ok()?,
            delivery: fields.next()?.parse().ok().filter(|&delivery| delivery > 0)?,
        };
        fields.next().is_none().then_some(id)
    }
}

impl fmt::Display for AckId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:x}-{}-{}-{}", self.era, self.slot.0, self.offset, self.delivery)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorting_by_time_keeps_each_partition_in_order() {
        let messages = [(0, 1, 5), (0, 2, 1), (1, 1, 3), (1, 2, 9)].map(|(slot, offset, time)| {
            Message { slot: Slot(slot), offset, event: Event::own("{}".into(), None, None, time) }
        });
        let sorted = oldest_first(messages.into(), |message| message);
        let places = Vec::from_iter(sorted.iter().map(|it| (it.slot.0, it.offset)));
        assert_eq!(places, [(1, 1), (0, 1), (0, 2), (1, 2)]);
    }

    #[test]
    fn an_ack_id_reads_back_and_nothing_else_does() {
        let id = AckId { era: 0xab, slot: Slot(7), offset: 9, delivery: 2 };
        assert_eq!(AckId::parse(&id.to_string()), Some(id));
        for text in ["", "ab-7-9", "ab-7-9-0", "ab-7-9-2-1", "ab-70000-9-2", "é-7-9-2"] {
            assert_eq!(AckId::parse(text), None, "{text}");
        }
    }
}
