//! Brings a batch's items into the processor's cache together, before its commands run.
//!
//! A lookup is a chain of cache misses. One command at a time they add up; asked for in advance,
//! they overlap with each other and with other work.

use roost_model::KeyKind;

use crate::index::{GROUP, Group, Index};
use crate::protocol::{Protocol, packet};
use crate::{Position, Store};

/// Prefetching for more input than this would push the first items out of the cache again.
const MAX_SCANNED_BYTES: usize = 16 << 10;
const MAX_KEYS: usize = 256;

/// The keys of one connection's input, so that each is hashed only once.
#[derive(Default)]
pub struct Lookahead {
    /// Each key's address and length, in the order of the input.
    extents: Vec<(usize, usize)>,
    positions: Vec<Position>,
    next: usize,
}

impl Lookahead {
    /// Finds the keys that `commands` are likely to name: it may take a line of a value for one.
    ///
    /// `commands` must stay as they are for as long as [`locate`](Self::locate) is asked.
    #[inline]
    pub fn scan(&mut self, store: &Store, protocol: Protocol, commands: &[u8]) -> &[Position] {
        self.extents.clear();
        self.positions.clear();
        self.next = 0;
        let commands = &commands[..commands.len().min(MAX_SCANNED_BYTES)];
        let note = |key| {
            if self.extents.len() < MAX_KEYS {
                self.extents.push(extent(key));
                self.positions.push(store.locate(key));
            }
        };
        match protocol {
            Protocol::Text => for_each_likely_key(commands, note),
            Protocol::Binary => packet::for_each_key(commands, note),
        }
        &self.positions
    }

    /// As [`Store::locate`], and quicker for the scanned keys if they are asked for in order.
    #[inline]
    pub fn locate(&mut self, store: &Store, key: &[u8]) -> Position {
        let wanted = extent(key);
        while let Some(&found) = self.extents.get(self.next).filter(|&&found| found <= wanted) {
            self.next += 1;
            if found == wanted {
                return self.positions[self.next - 1];
            }
        }
        store.locate(key)
    }
}

#[inline]
fn extent(key: &[u8]) -> (usize, usize) {
    (key.as_ptr().addr(), key.len())
}

impl Store {
    /// Starts to fetch the keys' items into the cache, each from the store that `store_of` names.
    /// It never waits for a lock.
    #[inline]
    pub fn prefetch<'a>(positions: &[Position], store_of: impl Fn(Position) -> &'a Self) {
        for group in positions.chunks(GROUP) {
            let lock = |position: &'_ Position| {
                Some((store_of(*position).partition_of(*position).try_read()?, *position))
            };
            let mut locked = Group::new();
            locked.extend(group.iter().filter_map(lock));
            Index::prefetch(locked.iter().map(|(partition, position)| {
                let table = match (position.kind, &partition.copies) {
                    (KeyKind::User, _) => &partition.table,
                    (_, Some(copies)) => &copies.table,
                    (KeyKind::Cache, None) => &partition.cache,
                    _ => &partition.table,
                };
                (&table.index, position.hash)
            }));
        }
    }
}

#[inline]
fn for_each_likely_key<'a>(commands: &'a [u8], mut visit: impl FnMut(&'a [u8])) {
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', commands) {
        let line = commands[std::mem::replace(&mut start, end + 1)..end].trim_ascii_end();
        let (mut rest, takes_many) = match line {
            [b'g', b'e', b't', b' ', rest @ ..] | [b'g', b'e', b't', b's', b' ', rest @ ..] => {
                (rest, true)
            }
            [b'm', _, b' ', rest @ ..] | [b's', b'e', b't', b' ', rest @ ..] => (rest, false),
            _ => continue,
        };
        while let Some(space) = memchr::memchr(b' ', rest) {
            visit(&rest[..space]);
            rest = if takes_many { &rest[space + 1..] } else { b"" };
        }
        if !rest.is_empty() {
            visit(rest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keys_of_common_commands_are_found() {
        let mut keys = Vec::new();
        let commands = b"get a b\r\nmg c v\r\nset d 0 0 1\r\nx\r\nmn\r\ngets e\nmg f\r\nget cut";
        for_each_likely_key(commands, |key| keys.push(key));
        assert_eq!(keys, [b"a", b"b", b"c", b"d", b"e", b"f"]);
    }

    #[test]
    fn the_keys_of_binary_requests_are_found() {
        let request = |extras: &[u8], key: &[u8], value: &[u8]| {
            let (mut header, body) = ([0; 24], [extras, key, value].concat());
            (header[0], header[3]) = (0x80, key.len() as u8);
            (header[4], header[11]) = (extras.len() as u8, body.len() as u8);
            [&header[..], &body].concat()
        };
        let get = request(b"", b"a\nb", b"");
        let set = request(&[0; 8], b"c", &get);
        let commands = [&get[..], &request(b"", b"", b""), &set, &get[..25]].concat();
        let mut keys = Vec::new();
        packet::for_each_key(&commands, |key| keys.push(key));
        assert_eq!(keys, [&b"a\nb"[..], b"c"]);
    }
}
