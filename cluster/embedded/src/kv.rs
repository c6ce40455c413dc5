//! The ordered key-value store that the embedded logic runs on.

use std::collections::BTreeMap;
use std::ops::Bound;

use roost_backend::shared::checks::damaged;
use roost_backend::shared::range::KeyRange;
use roost_backend::{PAGE_BYTES, Page, Result};
use roost_model::{Address, Entry, Record, Stored, Version};

pub type Pairs<'a> = Box<dyn Iterator<Item = Result<(Vec<u8>, Vec<u8>)>> + 'a>;

/// New values by key. `None` deletes.
pub type Edits = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

pub trait Lookup {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// An absent number is 0.
    fn number(&self, key: &[u8]) -> Result<u64> {
        self.get(key)?.map_or(Ok(0), |bytes| number_in(&bytes))
    }

    /// The version of the record at a key of the queue.
    fn pending_version(&self, key: &[u8]) -> Result<Option<Version>> {
        version_in(self.get(key)?.as_deref())
    }
}

fn version_in(record: Option<&[u8]>) -> Result<Option<Version>> {
    Ok(record.map(Record::decode).transpose()?.map(|record| record.version))
}

/// The store at one moment.
pub trait View: Lookup {
    fn range(&self, range: KeyRange) -> Pairs<'_>;

    /// A page of the entries filed under `table`, whose addresses start with `prefix`.
    fn page(
        &self,
        table: &[u8],
        prefix: &[u8],
        after: Option<Address>,
        limit: usize,
    ) -> Result<Page> {
        let after = after.map(|address| [table, address.as_bytes()].concat());
        let (mut page, mut bytes) = (Page::default(), 0);
        for pair in self.range(KeyRange::new(&[table, prefix].concat(), after.as_deref())) {
            if page.entries.len() >= limit || bytes >= PAGE_BYTES {
                page.more = limit > 0;
                break;
            }
            let (key, record) = pair?;
            let entry = Entry::from_stored(key[table.len()..].to_vec(), record)?;
            bytes += entry.size();
            page.entries.push(entry);
        }
        Ok(page)
    }
}

pub fn number_in(bytes: &[u8]) -> Result<u64> {
    bytes.try_into().map(u64::from_be_bytes).map_err(|_| damaged("number"))
}

/// Gives each pair ten bytes, big-endian.
pub fn pack_pairs(pairs: impl IntoIterator<Item = (u16, u64)>) -> Vec<u8> {
    pairs
        .into_iter()
        .flat_map(|(a, b)| a.to_be_bytes().into_iter().chain(b.to_be_bytes()))
        .collect()
}

pub fn pairs_in(bytes: &[u8]) -> Option<impl Iterator<Item = (u16, u64)>> {
    let (pairs, []) = bytes.as_chunks::<10>() else { return None };
    Some(
        pairs
            .iter()
            .map(|&[a, b, rest @ ..]| (u16::from_be_bytes([a, b]), u64::from_be_bytes(rest))),
    )
}

pub fn bounds(range: KeyRange) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
    (Bound::Included(range.start), range.end.map_or(Bound::Unbounded, Bound::Excluded))
}

/// One call's edits, which take effect together or not at all.
///
/// It cannot scan: a scan may cross any number of deleted keys, and would hold up the writer.
pub struct Transaction<'a> {
    base: &'a dyn Lookup,
    pub edits: Edits,
}

impl<'a> Transaction<'a> {
    pub fn run<T>(
        base: &'a dyn Lookup,
        call: impl FnOnce(&mut Transaction<'a>) -> Result<T>,
    ) -> Result<(T, Edits)> {
        let mut transaction = Self { base, edits: Edits::new() };
        Ok((call(&mut transaction)?, transaction.edits))
    }

    pub fn put(&mut self, key: Vec<u8>, value: impl Into<Vec<u8>>) {
        self.edits.insert(key, Some(value.into()));
    }

    pub fn delete(&mut self, key: Vec<u8>) {
        self.edits.insert(key, None);
    }

    /// Stores `body` and the version `new` if the stored version is `old`, and says whether it did.
    pub fn swap(&mut self, keys: [Vec<u8>; 2], old: u64, new: u64, body: Vec<u8>) -> Result<bool> {
        let [body_key, version_key] = keys;
        let is_current = self.number(&version_key)? == old;
        if is_current {
            self.put(body_key, body);
            self.put(version_key, new.to_be_bytes());
        }
        Ok(is_current)
    }

    /// Raises a number to at least `floor`, and returns what it was.
    pub fn raise(&mut self, key: Vec<u8>, floor: u64) -> Result<u64> {
        let old = self.number(&key)?;
        if floor > old {
            self.put(key, floor.to_be_bytes());
        }
        Ok(old)
    }

    /// Adds to a number, and returns the sum.
    pub fn add(&mut self, key: Vec<u8>, change: i64) -> Result<u64> {
        let sum = self.number(&key)?.saturating_add_signed(change);
        if change != 0 {
            self.put(key, sum.to_be_bytes());
        }
        Ok(sum)
    }
}

impl Lookup for Transaction<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.edits.get(key).map_or_else(|| self.base.get(key), |edit| Ok(edit.clone()))
    }

    fn pending_version(&self, key: &[u8]) -> Result<Option<Version>> {
        match self.edits.get(key) {
            Some(edit) => version_in(edit.as_deref()),
            None => self.base.pending_version(key),
        }
    }
}

#[derive(Default)]
pub struct Memory(BTreeMap<Vec<u8>, Vec<u8>>);

impl Memory {
    pub fn apply(&mut self, edits: Edits) {
        for (key, edit) in edits {
            match edit {
                Some(value) => self.0.insert(key, value),
                None => self.0.remove(&key),
            };
        }
    }
}

impl Lookup for Memory {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.0.get(key).cloned())
    }
}

impl View for Memory {
    fn range(&self, range: KeyRange) -> Pairs<'_> {
        Box::new(self.0.range(bounds(range)).map(|(key, value)| Ok((key.clone(), value.clone()))))
    }
}
