//! One version of one key, as queue and master keep it.

use serde::{Deserialize, Serialize};

use crate::{Address, DecodeError, Stored};

/// Orders the writes of a key: (epoch, counter) for a key in a slot, (hybrid clock, node) for a
/// replicated key. Both parts stay under 2^53, because Lua compares them as doubles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    pub major: u64,
    pub minor: u64,
}

/// Encoded, the version's parts are at bytes 1..9 and 9..17 and `expires_at` at 17..25.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record<'a> {
    pub version: Version,
    /// Epoch milliseconds, or 0 for never. A tombstone holds the time of the delete.
    pub expires_at: u64,
    pub flags: u32,
    /// A meta command has invalidated the value, which is still served.
    pub stale: bool,
    /// `None` is a tombstone.
    #[serde(borrow, with = "serde_bytes")]
    pub value: Option<&'a [u8]>,
}

impl<'a> Stored<'a> for Record<'a> {
    const WHAT: &'static str = "record";
}

impl<'a> Record<'a> {
    /// The value, unless it is deleted or has expired.
    pub fn live_value(&self, now_ms: u64) -> Option<&'a [u8]> {
        self.value.filter(|_| self.expires_at == 0 || self.expires_at > now_ms)
    }
}

/// An encoded record at its address. It is known to decode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    address: Address,
    encoded: Vec<u8>,
}

impl Entry {
    pub fn new(address: Address, record: &Record<'_>) -> Self {
        let mut encoded = Vec::with_capacity(40 + record.value.map_or(0, <[u8]>::len));
        record.encode_into(&mut encoded);
        Self { address, encoded }
    }

    pub fn from_stored(address: Vec<u8>, encoded: Vec<u8>) -> Result<Self, DecodeError> {
        Record::decode(&encoded)?;
        Ok(Self { address: Address::from_bytes(address)?, encoded })
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub fn encoded(&self) -> &[u8] {
        &self.encoded
    }

    pub fn record(&self) -> Record<'_> {
        Record::decode(&self.encoded).expect("both constructors leave a valid encoding")
    }

    /// Reads the version without decoding the rest.
    pub fn version(&self) -> Version {
        let part = |at: usize| u64::from_be_bytes(std::array::from_fn(|i| self.encoded[at + i]));
        Version { major: part(1), minor: part(9) }
    }

    pub fn size(&self) -> usize {
        self.address.as_bytes().len() + self.encoded.len()
    }
}
