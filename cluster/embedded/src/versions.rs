//! The versions of pending records, which the writer keeps in memory.
//!
//! Each shipped record must be compared with the pending one, and to read that from the database
//! costs more than the write does.

use std::collections::HashMap;

use roost_backend::Result;
use roost_model::{Record, Stored, Version};

use crate::keys::{DEPTH, QUEUE_RECORDS};
use crate::kv::{Edits, Lookup, number_in};

pub const MAX_VERSION_BYTES: usize = 16 << 20;
/// What a key takes beside its own bytes.
const OVERHEAD_BYTES: usize = 72;

/// Holds only records that are pending, and as many of them as fit.
pub struct Versions {
    known: HashMap<Box<[u8]>, Version>,
    bytes_left: usize,
    /// The number of pending records. If all are known, a key that is not known is not pending.
    depth: u64,
}

impl Versions {
    pub fn new(stored: &dyn Lookup, max_bytes: usize) -> Result<Self> {
        Ok(Self { known: HashMap::new(), bytes_left: max_bytes, depth: stored.number(DEPTH)? })
    }

    /// It must be shown all edits that the database takes.
    pub fn follow(&mut self, edits: &Edits) -> Result<()> {
        if let Some(depth) = edits.get(DEPTH) {
            self.depth = depth.as_deref().map_or(Ok(0), number_in)?;
        }
        for (key, edit) in edits.iter().filter(|(key, _)| key.starts_with(QUEUE_RECORDS)) {
            match edit {
                Some(record) => self.note(key, Record::decode(record)?.version),
                None => self.forget(key),
            }
        }
        Ok(())
    }

    fn note(&mut self, key: &[u8], version: Version) {
        if let Some(known) = self.known.get_mut(key) {
            *known = version;
        } else if let Some(left) = self.bytes_left.checked_sub(key.len() + OVERHEAD_BYTES) {
            self.bytes_left = left;
            self.known.insert(key.into(), version);
        }
    }

    fn forget(&mut self, key: &[u8]) {
        if self.known.remove(key).is_some() {
            self.bytes_left += key.len() + OVERHEAD_BYTES;
        }
        if self.known.is_empty() {
            self.known.shrink_to_fit();
        }
    }

    /// `stored` must have taken the edits that were shown, and no others.
    pub fn before<'a>(&'a self, stored: &'a dyn Lookup) -> impl Lookup + 'a {
        Cached { versions: self, stored }
    }
}

struct Cached<'a> {
    versions: &'a Versions,
    stored: &'a dyn Lookup,
}

impl Lookup for Cached<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.stored.get(key)
    }

    fn pending_version(&self, key: &[u8]) -> Result<Option<Version>> {
        let Versions { known, depth, .. } = self.versions;
        match known.get(key) {
            None if known.len() as u64 != *depth => self.stored.pending_version(key),
            found => Ok(found.copied()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::failed;
    use crate::kv::{Memory, Transaction};

    struct Unreadable;

    impl Lookup for Unreadable {
        fn get(&self, _: &[u8]) -> Result<Option<Vec<u8>>> {
            Err(failed("read"))
        }
    }

    /// Makes a key pending at a version, or flushes it.
    fn set(stored: &mut Memory, versions: &mut Versions, key: &[u8], minor: Option<u64>) {
        let change = |edit: &mut Transaction| {
            let was_pending = edit.pending_version(key)?.is_some();
            let record = minor.map(|minor| {
                let version = Version { major: 1, minor };
                Record { version, expires_at: 0, flags: 0, stale: false, value: None }.encode()
            });
            edit.edits.insert(key.into(), record);
            edit.add(DEPTH.into(), i64::from(minor.is_some()) - i64::from(was_pending))
        };
        let (_, edits) = Transaction::run(&versions.before(stored), change).unwrap();
        versions.follow(&edits).unwrap();
        stored.apply(edits);
    }

    fn minors(versions: &Versions, stored: &dyn Lookup) -> Result<Vec<Option<u64>>> {
        let minor =
            |key: &[u8]| Ok(versions.before(stored).pending_version(key)?.map(|it| it.minor));
        [b"qa", b"qb", b"qc"].into_iter().map(|key| minor(key)).collect()
    }

    #[test]
    fn the_database_is_read_only_while_some_pending_record_is_unknown() {
        let stored = &mut Memory::default();
        let versions = &mut Versions::new(stored, 2 * (2 + OVERHEAD_BYTES)).unwrap();
        for (key, minor) in [(b"qa", 1), (b"qb", 2), (b"qa", 3)] {
            set(stored, versions, key, Some(minor));
        }
        assert_eq!(minors(versions, &Unreadable), Ok(vec![Some(3), Some(2), None]));

        set(stored, versions, b"qc", Some(4));
        set(stored, versions, b"qa", None);
        let reopened = Versions::new(stored, MAX_VERSION_BYTES).unwrap();
        for versions in [&*versions, &reopened] {
            assert!(minors(versions, &Unreadable).is_err());
            assert_eq!(minors(versions, stored), Ok(vec![None, Some(2), Some(4)]));
        }

        set(stored, versions, b"qc", Some(5));
        assert_eq!(minors(versions, &Unreadable), Ok(vec![None, Some(2), Some(5)]));
    }
}
