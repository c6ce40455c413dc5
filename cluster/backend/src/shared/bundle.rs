//! How both backends store a partition: in bundles, each under the offset of its last event.
//!
//! A command for each event would cost Redis several times what the event's bytes do.
//!
//! A bundle is a format byte, `received_ms` (8 bytes), the count of events (2), whether any has a
//! dedup key (1), and then each event's dedup key and encoding, after their lengths (2 and 4). A
//! dedup key that is not empty comes after its slot (2), which its length counts.
//! Numbers are big-endian. `lua/bundles.lua` reads the same bytes.

use roost_model::{DecodeError, Event, PackedEvent, Slot, Stored};

use crate::shared::checks::damaged;
use crate::{BundleInfo, EventPage, ReadRequest, Result};

const FORMAT: u8 = 1;
const HEADER_BYTES: usize = 12;
const SLOT_BYTES: usize = 2;
/// Reading one event takes its whole bundle.
const MAX_EVENTS: usize = 128;
const MAX_BYTES: usize = 32 << 10;

/// Splits events into the runs that share a bundle.
pub fn runs<'r, 'p>(
    mut events: &'r [PackedEvent<'p>],
) -> impl Iterator<Item = &'r [PackedEvent<'p>]> {
    std::iter::from_fn(move || {
        let (received_ms, mut bytes) = (events.first()?.received_ms, 0);
        let joins = |event: &&PackedEvent<'_>| {
            let has_room = bytes < MAX_BYTES;
            bytes += event.encoded.len();
            has_room && event.received_ms == received_ms
        };
        let count = events.iter().take(MAX_EVENTS).take_while(joins).count();
        events.split_off(..count)
    })
}

/// Replaces what `bytes` holds. The events must be of one run.
pub fn pack(slot: Slot, events: &[PackedEvent<'_>], bytes: &mut Vec<u8>) {
    bytes.clear();
    bytes.push(FORMAT);
    bytes.extend(events.first().map_or(0, |event| event.received_ms).to_be_bytes());
    bytes.extend((events.len() as u16).to_be_bytes());
    bytes.push(events.iter().any(|event| event.id.is_some()).into());
    for event in events {
        match event.dedup_key() {
            Some(pieces) => {
                let length = SLOT_BYTES + pieces.map(str::len).iter().sum::<usize>();
                bytes.extend((length as u16).to_be_bytes());
                bytes.extend(slot.0.to_be_bytes());
                pieces.iter().for_each(|piece| bytes.extend_from_slice(piece.as_bytes()));
            }
            None => bytes.extend([0; 2]),
        }
        bytes.extend((event.encoded.len() as u32).to_be_bytes());
        bytes.extend_from_slice(event.encoded);
    }
}

pub struct Bundle<'b> {
    pub outline: BundleInfo,
    pub count: u64,
    entries: &'b [u8],
}

impl<'b> Bundle<'b> {
    pub fn open(last: u64, bytes: &'b [u8]) -> Result<Self> {
        let split = bytes.split_first_chunk::<HEADER_BYTES>();
        let (&[found, received_ms @ .., high, low, _], entries) =
            split.ok_or_else(|| damaged("bundle"))?;
        if found > FORMAT {
            return Err(DecodeError::NewerFormat { what: "bundle", found, known: FORMAT }.into());
        }
        let (received_ms, count) =
            (u64::from_be_bytes(received_ms), u16::from_be_bytes([high, low]));
        if u64::from(count) > last {
            return Err(damaged("bundle"));
        }
        let outline = BundleInfo { last, received_ms, bytes: bytes.len() as u64 };
        Ok(Self { outline, count: count.into(), entries })
    }

    /// Each event's offset, its dedup key (empty without one) and its encoding.
    pub fn entries(&self) -> impl Iterator<Item = Result<(u64, &'b [u8], &'b [u8])>> {
        let mut rest = self.entries;
        let mut take = move |length_bytes: usize| {
            let length = rest.split_off(..length_bytes)?;
            rest.split_off(..length.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
        };
        (self.outline.last - self.count + 1..=self.outline.last).map(move |offset| {
            let (dedup_key, event) = take(2).zip(take(4)).ok_or_else(|| damaged("bundle"))?;
            Ok((offset, dedup_key.get(SLOT_BYTES..).unwrap_or_default(), event))
        })
    }
}

impl EventPage {
    /// Starts a stretch that covers nothing yet.
    pub fn start(want: &ReadRequest, trimmed: u64) -> Self {
        Self { trimmed, through: want.after.max(trimmed), events: Vec::new() }
    }

    /// Takes the wanted events of the next bundle, hidden ones included.
    pub fn take(&mut self, want: &ReadRequest, bundle: &Bundle<'_>) -> Result<()> {
        for entry in bundle.entries() {
            let (offset, _, event) = entry?;
            if offset > self.through && self.events.len() < want.limit {
                self.events.push((offset, Event::decode(event)?));
                self.through = offset;
            }
        }
        Ok(())
    }
}
