//! Brings a batch's items into the processor's cache together, before its commands run.
//!
//! A lookup is a chain of cache misses. One command at a time they add up; in these short loops
//! over many keys the processor overlaps them.

use std::hint::black_box;

use crate::Store;
use crate::table::Table;

/// About as many misses as a core keeps in flight.
const GROUP: usize = 16;
/// Any more would push the first items out of the cache again.
const MAX_SCANNED_BYTES: usize = 16 << 10;

impl Store {
    /// Changes nothing and never waits, so it may mistake a line of a value for a command.
    #[inline]
    pub fn prefetch(&self, commands: &[u8]) {
        let (mut group, mut count) = ([&b""[..]; GROUP], 0);
        for_each_likely_key(&commands[..commands.len().min(MAX_SCANNED_BYTES)], |key| {
            group[count] = key;
            count += 1;
            if count == GROUP {
                self.prefetch_group(&group);
                count = 0;
            }
        });
        if count > 1 {
            self.prefetch_group(&group[..count]);
        }
    }

    fn prefetch_group(&self, keys: &[&[u8]]) {
        // Locks are only tried, as holding several while waiting for one could deadlock.
        let partitions: [_; GROUP] = std::array::from_fn(|index| {
            let key = self.hashed(keys.get(index)?);
            Some((key, self.partition_of(key, self.layout().place_of_key(key.bytes)).try_read()?))
        });
        let tables =
            partitions.each_ref().map(|held| held.as_ref().map(|(key, at)| (&at.table, *key)));
        Table::with_likely_items(tables, |items| {
            black_box(items.iter().flatten().fold(0, |sum, item| sum ^ item.touch_cache_lines()));
        });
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
}
