//! An item in memory: header, key and value in one allocation.

use roost_model::{Record, Version};

/// With a 40-byte key and a 100-byte value, 52 would exactly fill a 192-byte size class.
const HEADER_BYTES: usize = 51;

pub(crate) mod bits {
    pub const TOMBSTONE: u8 = 1;
    /// Invalidated by a meta command, and still served.
    pub const STALE: u8 = 1 << 1;
    /// A client was told that it won the right to refresh the value.
    pub const TOKEN_SENT: u8 = 1 << 2;
    /// Read since it was stored.
    pub const FETCHED: u8 = 1 << 3;
    /// A shared item whose version the master was seen to hold.
    pub const MASTERED: u8 = 1 << 4;
    /// A shared item that the reload under way has not met yet.
    pub const UNCONFIRMED: u8 = 1 << 5;
    /// Those that meta commands show.
    pub const VISIBLE: u8 = STALE | TOKEN_SENT | FETCHED;
}

/// A live item.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Item<'a> {
    pub value: &'a [u8],
    pub flags: u32,
    /// Epoch milliseconds, or 0 for never.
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
    /// Epoch seconds; 0 if never.
    pub accessed: u32,
    pub bits: u8,
}

impl Header {
    pub fn has(&self, bit: u8) -> bool {
        self.bits & bit != 0
    }

    /// When the item died or will die, if ever.
    pub fn death(&self) -> Option<u64> {
        (self.expires_at != 0 || self.has(bits::TOMBSTONE)).then_some(self.expires_at)
    }
}

pub(crate) fn has_expired(expires_at: u64, now_ms: u64) -> bool {
    expires_at != 0 && expires_at <= now_ms
}

pub(crate) fn seconds(now_ms: u64) -> u32 {
    (now_ms / 1000) as u32
}

pub(crate) struct Packed(Box<[u8]>);

impl Packed {
    pub fn size_for(key: &[u8], value: &[u8]) -> usize {
        HEADER_BYTES + key.len() + value.len()
    }

    pub fn new(header: &Header, key: &[u8], value: &[u8]) -> Self {
        let mut bytes = Vec::with_capacity(Self::size_for(key, value));
        bytes.extend_from_slice(&[0; HEADER_BYTES - 2]);
        bytes.extend_from_slice(&(key.len() as u16).to_le_bytes());
        bytes.extend_from_slice(key);
        bytes.extend_from_slice(value);
        let mut packed = Self(bytes.into_boxed_slice());
        packed.set_header(header);
        packed
    }

    #[inline]
    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        let mut field = [0; N];
        field.copy_from_slice(&self.0[..HEADER_BYTES][at..at + N]);
        field
    }

    #[inline]
    pub fn header(&self) -> Header {
        let long = |at| u64::from_le_bytes(self.field(at));
        Header {
            version: Version { major: long(0), minor: long(8) },
            cas: long(16),
            generation: long(24),
            expires_at: long(32),
            flags: u32::from_le_bytes(self.field(40)),
            accessed: u32::from_le_bytes(self.field(44)),
            bits: self.0[48],
        }
    }

    #[inline]
    pub fn set_header(&mut self, header: &Header) {
        let bytes = &mut self.0[..HEADER_BYTES];
        bytes[0..8].copy_from_slice(&header.version.major.to_le_bytes());
        bytes[8..16].copy_from_slice(&header.version.minor.to_le_bytes());
        bytes[16..24].copy_from_slice(&header.cas.to_le_bytes());
        bytes[24..32].copy_from_slice(&header.generation.to_le_bytes());
        bytes[32..40].copy_from_slice(&header.expires_at.to_le_bytes());
        bytes[40..44].copy_from_slice(&header.flags.to_le_bytes());
        bytes[44..48].copy_from_slice(&header.accessed.to_le_bytes());
        bytes[48] = header.bits;
    }

    #[inline]
    pub fn edit_header(&mut self, edit: impl FnOnce(&mut Header)) {
        let mut header = self.header();
        edit(&mut header);
        self.set_header(&header);
    }

    #[inline]
    fn value_start(&self) -> usize {
        HEADER_BYTES + usize::from(u16::from_le_bytes(self.field(HEADER_BYTES - 2)))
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
        self.0.len()
    }

    /// Reads a byte from each of the first cache lines. The processor fetches any further ones.
    #[inline]
    pub fn touch_cache_lines(&self) -> u8 {
        [0, 64, 128, 192].iter().fold(0, |sum, &at: &usize| sum ^ self.0[at.min(self.0.len() - 1)])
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
