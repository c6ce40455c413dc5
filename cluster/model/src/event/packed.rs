//! Events on their way to the log. They are encoded once, and then only copied.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Event;
use crate::codec::decode_start;
use crate::{DecodeError, Stored};

/// What an event's length and encoding take beside its [weight](Event::weight), usually.
const OVERHEAD_BYTES: usize = 96;
/// An encoded event's `received_ms` follows the format byte.
const RECEIVED_AT: std::ops::Range<usize> = 1..9;

/// Each event's encoding, after its length in 4 bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Packed {
    bytes: Vec<u8>,
    count: usize,
}

/// An event's first fields, which are all that the log needs to know.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct PackedEvent<'p> {
    pub received_ms: u64,
    pub time_ms: i64,
    pub user: Option<&'p str>,
    pub id: Option<&'p str>,
    #[serde(skip)]
    pub encoded: &'p [u8],
}

impl<'p> PackedEvent<'p> {
    /// Returns the pieces of the key that reveals a repeat. Two users may use the same `id`.
    pub fn dedup_key(&self) -> Option<[&'p str; 3]> {
        self.id.map(|id| [self.user.unwrap_or_default(), " ", id])
    }

    pub fn decode(&self) -> Result<Event, DecodeError> {
        Event::decode(self.encoded)
    }

    fn split_off(rest: &mut &'p [u8]) -> Option<Self> {
        let (length, after) = rest.split_first_chunk()?;
        let (encoded, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        *rest = after;
        Some(Self { encoded, ..decode_start(encoded.strip_prefix(&[Event::FORMAT])?)? })
    }
}

impl Packed {
    pub fn of<'e>(events: impl IntoIterator<Item = &'e Event, IntoIter: Clone>) -> Self {
        let events = events.into_iter();
        let room = events.clone().map(|event| event.weight() + OVERHEAD_BYTES).sum();
        let (mut bytes, mut count) = (Vec::with_capacity(room), 0);
        for event in events {
            bytes.extend([0; 4]);
            let start = bytes.len();
            event.encode_into(&mut bytes);
            let length = (bytes.len() - start) as u32;
            bytes[start - 4..start].copy_from_slice(&length.to_be_bytes());
            count += 1;
        }
        Self { bytes, count }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = PackedEvent<'_>> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || PackedEvent::split_off(&mut rest))
    }

    pub fn extend(&mut self, later: &Self) {
        self.bytes.extend_from_slice(&later.bytes);
        self.count += later.count;
    }

    pub fn set_received_ms(&mut self, time_ms: u64) {
        let mut rest = &mut self.bytes[..];
        while let Some((length, after)) = rest.split_first_chunk_mut() {
            let (encoded, after) = after.split_at_mut(u32::from_be_bytes(*length) as usize);
            encoded[RECEIVED_AT].copy_from_slice(&time_ms.to_be_bytes());
            rest = after;
        }
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.bytes)
    }
}

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = <&[u8]>::deserialize(deserializer)?;
        let (mut rest, mut count) = (bytes, 0);
        while !rest.is_empty() {
            PackedEvent::split_off(&mut rest).ok_or_else(|| D::Error::custom("not an event"))?;
            count += 1;
        }
        Ok(Self { bytes: bytes.into(), count })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_events_show_their_first_fields_and_take_a_new_time() {
        let mut events = [r#"{"user":"ann","id":7,"ts":-3}"#, "{}"]
            .map(|json| Event::from_json(json, None, 5).unwrap());
        let mut packed = Packed::of(&events[..1]);
        packed.extend(&Packed::of(&events[1..]));
        packed.set_received_ms(9);
        events.iter_mut().for_each(|event| event.received_ms = 9);

        let fields = packed.iter().map(|it| (it.received_ms, it.time_ms, it.dedup_key()));
        assert_eq!(Vec::from_iter(fields), [(9, -3, Some(["ann", " ", "7"])), (9, 5, None)]);
        assert_eq!(Vec::from_iter(packed.iter().map(|it| it.decode().unwrap())), events);
        assert_eq!(packed.len(), 2);
    }
}
