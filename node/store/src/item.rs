//! An item in memory: header, key and value in one allocation.

use std::ops::Range;

use roost_model::{Record, Version};

use crate::thin::{LENGTH_BYTES, ThinBytes, prefetch_line};

// Where the header's fields lie. A version's parts stay under 2^53, and 2^48 generations last for
// centuries.
const MAJOR: Range<usize> = 0..7;
const MINOR: Range<usize> = 7..14;
const CAS: Range<usize> = 14..22;
const GENERATION: Range<usize> = 22..28;
const EXPIRES_AT: Range<usize> = 28..36;
const FLAGS: Range<usize> = 36..40;
const ACCESSED: Range<usize> = 40..44;
const BITS: Range<usize> = 44..45;
const KEY_LENGTH: Range<usize> = 45..47;
const HEADER_BYTES: usize = KEY_LENGTH.end;

/// How many of an item's cache lines are prefetched. The processor follows a longer one by itself.
const FETCHED_LINES: usize = 3;

pub(crate) mod bits {
    pub const TOMBSTONE: u8 = 1;
    /// A meta command has invalidated the item, which is still served.
    pub const STALE: u8 = 1 << 1;
    /// A client was told that it won the right to refresh the value.
    pub const TOKEN_SENT: u8 = 1 << 2;
    /// The item has been read since it was stored.
    pub const FETCHED: u8 = 1 << 3;
    /// A replicated item whose version the master was seen to hold.
    pub const IN_MASTER: u8 = 1 << 4;
    /// A replicated item that the reload under way has not met yet.
    pub const UNCONFIRMED: u8 = 1 << 5;
    /// A reply that shows the item waits until its generation is shipped.
    pub const GATED: u8 = 1 << 6;
    /// The bits that meta commands show.
    pub const VISIBLE: u8 = STALE | TOKEN_SENT | FETCHED;
}

/// A live item.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Item<'a> {
    pub value: &'a [u8],
    pub flags: u32,
    /// When it expires, in epoch milliseconds, or 0 for never.
    pub expires_at: u64,
    pub cas: u64,
    pub(crate) accessed: u32,
    pub(crate) bits: u8,
}

impl Item<'_> {
    pub(crate) fn has(&self, bit: u8) -> bool {
        self.bits & bit != 0
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub version: Version,
    pub cas: u64,
    /// The dirty list that last took the key; 0 for an item that came from the backend.
    pub generation: u64,
    pub expires_at: u64,
    pub flags: u32,
    /// When it was last used, in epoch seconds, or 0 for never.
    pub accessed: u32,
    pub bits: u8,
}

impl Header {
    pub fn has(&self, bit: u8) -> bool {
        self.bits & bit != 0
    }

    /// When the item expires or was deleted, if ever.
    pub fn dead_at(&self) -> Option<u64> {
        (self.expires_at != 0 || self.has(bits::TOMBSTONE)).then_some(self.expires_at)
    }
}

pub(crate) fn has_expired(expires_at: u64, now_ms: u64) -> bool {
    expires_at != 0 && expires_at <= now_ms
}

pub(crate) fn seconds(now_ms: u64) -> u32 {
    (now_ms / 1000) as u32
}

pub(crate) struct PackedItem(ThinBytes);

impl PackedItem {
    pub fn size_for(key: &[u8], value: &[u8]) -> usize {
        LENGTH_BYTES + HEADER_BYTES + key.len() + value.len()
    }

    pub fn new(header: &Header, key: &[u8], value: &[u8]) -> Self {
        let mut packed = Self(ThinBytes::concat([&[0; HEADER_BYTES], key, value]));
        packed.set_field(KEY_LENGTH, key.len() as u64);
        packed.set_header(header);
        packed
    }

    #[inline(always)]
    fn field(&self, field: Range<usize>) -> u64 {
        let mut bytes = [0; 8];
        bytes[..field.len()].copy_from_slice(&self.0[..HEADER_BYTES][field]);
        u64::from_le_bytes(bytes)
    }

    #[inline(always)]
    fn set_field(&mut self, field: Range<usize>, number: u64) {
        let bytes = &number.to_le_bytes()[..field.len()];
        self.0[..HEADER_BYTES][field].copy_from_slice(bytes);
    }

    #[inline(always)]
    pub fn header(&self) -> Header {
        Header {
            version: Version { major: self.field(MAJOR), minor: self.field(MINOR) },
            cas: self.field(CAS),
            generation: self.field(GENERATION),
            expires_at: self.field(EXPIRES_AT),
            flags: self.field(FLAGS) as u32,
            accessed: self.field(ACCESSED) as u32,
            bits: self.field(BITS) as u8,
        }
    }

    #[inline(always)]
    pub fn set_header(&mut self, header: &Header) {
        self.set_field(MAJOR, header.version.major);
        self.set_field(MINOR, header.version.minor);
        self.set_field(CAS, header.cas);
        self.set_field(GENERATION, header.generation);
        self.set_field(EXPIRES_AT, header.expires_at);
        self.set_field(FLAGS, header.flags.into());
        self.set_field(ACCESSED, header.accessed.into());
        self.set_field(BITS, header.bits.into());
    }

    #[inline]
    pub fn edit_header(&mut self, edit: impl FnOnce(&mut Header)) {
        let mut header = self.header();
        edit(&mut header);
        self.set_header(&header);
    }

    #[inline]
    fn value_start(&self) -> usize {
        HEADER_BYTES + self.field(KEY_LENGTH) as usize
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.0[HEADER_BYTES..self.value_start()]
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        &self.0[self.value_start()..]
    }

    #[inline]
    pub fn value_mut(&mut self) -> &mut [u8] {
        let start = self.value_start();
        &mut self.0[start..]
    }

    pub fn size(&self) -> usize {
        LENGTH_BYTES + self.0.len()
    }

    #[inline]
    pub fn prefetch(&self) {
        (0..FETCHED_LINES).for_each(|line| prefetch_line(self.0.address().wrapping_add(64 * line)));
    }

    #[inline]
    pub fn is_tombstone(&self) -> bool {
        self.header().has(bits::TOMBSTONE)
    }

    #[inline]
    pub fn live(&self, now_ms: u64) -> Option<Item<'_>> {
        let Header { cas, expires_at, flags, accessed, bits, .. } = self.header();
        (!self.is_tombstone() && !has_expired(expires_at, now_ms)).then(|| Item {
            value: self.value(),
            flags,
            expires_at,
            cas,
            accessed,
            bits: bits & bits::VISIBLE,
        })
    }

    pub fn record(&self) -> Record<'_> {
        let header = self.header();
        Record {
            version: header.version,
            expires_at: header.expires_at,
            flags: header.flags,
            stale: header.has(bits::STALE),
            value: (!self.is_tombstone()).then(|| self.value()),
        }
    }
}
