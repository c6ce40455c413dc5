//! How the queue and the master keep records in a hash.
//!
//! A sorted set of all addresses would cost Redis as much as the records do. So a slot's tags are
//! cut into *buckets*, in order, and each bucket has eight *cells*. A cell is one field, whose value
//! joins the entries of the few keys that fall in it. The shard's *map* has a byte for each bucket and
//! a bit for each cell, so a scan in address order reads the buckets that it lists.
//!
//! A record that does not fit in its cell, and a replicated key's, is a field of its own, named by its
//! address. The hash's *index* is a sorted set of those addresses. Format 1 kept all records so.
//!
//! Kvrocks keeps a hash's fields in order, and rewrites a string whole. So there each record is a
//! field of its own, and there is neither a map nor an index.

use std::io::Write;
use std::ops::Range;

use redis::{Cmd, RedisWrite};
use roost_backend::shared::checks::damaged;
use roost_backend::shared::range::KeyRange;
use roost_backend::{PAGE_BYTES, Page, Result};
use roost_model::{Address, Area, Entry, Layout, Place, Slot};

use crate::engine::Engine;
use crate::keyspace::Keyspace;
use crate::script::{Call, Script};

/// A write rewrites its whole cell. `records.lua` has the same limit.
const MAX_PACKED_BYTES: usize = 1024;
/// An entry has a byte for its address's size, and two for its record's.
const SIZE_BYTES: usize = 3;
const MAX_MAP_BYTES: u32 = 2 << 20;
const MAX_SLOT_BUCKETS: u32 = 8192;
/// So many full cells make about [`PAGE_BYTES`].
pub const MAX_PAGE_CELLS: usize = 1024;

/// Numbers the buckets and the cells of each shard. The stored layout fixes it.
#[derive(Clone, Copy)]
pub struct Cells {
    shards: u16,
    /// A power of two.
    slot_buckets: u32,
}

impl Cells {
    pub fn of(layout: &Layout) -> Self {
        let shard_slots = u32::from(layout.slots.div_ceil(layout.queue_shards));
        let slot_buckets = MAX_SLOT_BUCKETS.min(MAX_MAP_BYTES / shard_slots.next_power_of_two());
        Self { shards: layout.queue_shards, slot_buckets }
    }

    /// Starts a call to a script that includes `records.lua`.
    pub fn call(self, side: &Keyspace, script: &'static Script, name: &str, shard: u16) -> Call {
        side.call(script, name, shard).key("map").arg((self.shards, self.slot_buckets))
    }

    fn bucket_of(self, Place { slot, tag }: Place) -> u32 {
        let within = (u64::from(tag) * u64::from(self.slot_buckets)) >> 32;
        u32::from(slot.0 / self.shards) * self.slot_buckets + within as u32
    }

    /// The slot that a bucket of `shard` belongs to, and all that slot's buckets.
    pub fn slot_of(self, shard: u16, bucket: u32) -> (Slot, Range<u32>) {
        let nth = bucket / self.slot_buckets;
        let first = nth * self.slot_buckets;
        (Slot(nth as u16 * self.shards + shard), first..first + self.slot_buckets)
    }

    /// Spreads a user's keys over the bucket, by a sum that is cheap in Lua too.
    fn cell_of(self, address: &Address) -> Option<u32> {
        let (place, bytes) = (address.place()?, address.as_bytes());
        let ending: u32 = bytes.iter().rev().take(4).map(|&byte| u32::from(byte)).sum();
        Some(8 * self.bucket_of(place) + place.tag.wrapping_add(bytes.len() as u32 + ending) % 8)
    }

    /// No address may come twice.
    pub fn arrange<'e>(self, entries: &[&'e Entry]) -> Records<'e> {
        let (mut packed, mut indexed) = (Vec::with_capacity(entries.len()), Vec::new());
        for &entry in entries {
            let fits = SIZE_BYTES + entry.size() <= MAX_PACKED_BYTES
                && entry.address().as_bytes().len() <= u8::MAX.into();
            match self.cell_of(entry.address()).filter(|_| fits) {
                Some(cell) => packed.push((cell, entry)),
                None => indexed.push(entry),
            }
        }
        packed.sort_unstable_by_key(|(cell, _)| *cell);
        Records { packed, indexed }
    }

    /// The buckets of `shard` that can hold the addresses in `range`.
    fn buckets_in(self, shard: u16, range: &KeyRange) -> Range<u32> {
        // The first place in the shard that is not below a bound. Past all slots there is none.
        let place_from = |bound: &[u8]| {
            let [a, b, tag @ ..]: [u8; 6] =
                std::array::from_fn(|at| bound.get(at).copied().unwrap_or(0));
            let slot = u16::from_be_bytes([a, b]);
            let own = slot.checked_add((shard + self.shards - slot % self.shards) % self.shards)?;
            let tag = if own == slot { u32::from_be_bytes(tag) } else { 0 };
            Some(Place { slot: Slot(own), tag })
        };
        let first = place_from(&range.start).map_or(MAX_MAP_BYTES, |place| self.bucket_of(place));
        let past = range.end.as_deref().and_then(place_from).map_or(MAX_MAP_BYTES, |end| {
            let bucket_tags = u32::MAX / self.slot_buckets + 1;
            self.bucket_of(end) + u32::from(end.tag % bucket_tags > 0)
        });
        first.min(MAX_MAP_BYTES)..past.min(MAX_MAP_BYTES)
    }

    /// Reads a page of a hash. `scan` starts a call that names it.
    pub async fn page(
        self,
        side: &Keyspace,
        scan: impl Fn() -> Call,
        mut range: KeyRange,
        limit: usize,
    ) -> Result<Page> {
        type Reply = (Vec<Option<Vec<u8>>>, Vec<Vec<u8>>, Vec<Vec<u8>>, Option<Vec<u8>>);
        if limit == 0 {
            return Ok(Page::default());
        }
        // A further turn is rare: the first bucket's records may all lie before the range.
        loop {
            let call = scan();
            let (shard, buckets) = (call.shard, self.buckets_in(call.shard, &range));
            let cells = limit.min(MAX_PAGE_CELLS) + 8;
            let call = call.arg((shard, buckets.start, buckets.end, cells));
            let (cells, addresses, records, stop): Reply =
                side.run(with_range(call, &range, limit)).await?;

            let mut entries = entries_of(addresses, records)?;
            let end = stop.as_deref().or(range.end.as_deref());
            let is_wanted = |at: &[u8]| *at >= *range.start && end.is_none_or(|end| at < end);
            for cell in cells.iter().flatten() {
                unpack(cell, is_wanted, &mut entries)?;
            }
            match stop {
                Some(stop) if entries.is_empty() => range.start = stop,
                _ => return Ok(page_of(entries, stop.is_some(), limit)),
            }
        }
    }
}

/// What a script's `store` takes: cells and their entries, then addresses and their records.
pub struct Records<'e> {
    packed: Vec<(u32, &'e Entry)>,
    indexed: Vec<&'e Entry>,
}

impl Records<'_> {
    /// At most so many arguments and bytes.
    pub fn size(&self) -> (usize, usize) {
        let entries = self.packed.iter().map(|(_, entry)| entry).chain(&self.indexed);
        let count = 2 * (self.packed.len() + self.indexed.len()) + 4;
        (count, entries.map(|entry| entry.size()).sum::<usize>() + count * size_of::<u32>())
    }

    pub fn write_to(&self, engine: Engine, command: &mut Cmd) {
        let (packed, unpacked) = match engine {
            Engine::Redis => (&self.packed[..], &[][..]),
            Engine::Kvrocks => (&[][..], &self.packed[..]),
        };
        let cells = packed.chunk_by(|a, b| a.0 == b.0);
        let count = cells.clone().count();
        command.arg(count);
        cells.clone().for_each(|cell| command.write_arg(&cell[0].0.to_be_bytes()));
        command.arg(count);
        for cell in cells {
            let mut value = command.writer_for_next_arg();
            for (address, record) in
                cell.iter().map(|(_, it)| (it.address().as_bytes(), it.encoded()))
            {
                let sizes = ([address.len() as u8], (record.len() as u16).to_be_bytes());
                for part in [&sizes.0, address, &sizes.1, record] {
                    value.write_all(part).expect("a buffer takes every write");
                }
            }
        }
        let indexed = || unpacked.iter().map(|(_, entry)| entry).chain(&self.indexed);
        command.arg(indexed().count());
        indexed().for_each(|entry| command.write_arg(entry.address().as_bytes()));
        command.arg(indexed().count());
        indexed().for_each(|entry| command.write_arg(entry.encoded()));
    }
}

pub fn hash_of(area: Area) -> String {
    match area {
        Area::Slot(slot) => format!("slot:{slot}"),
        Area::Replicated => "shared".into(),
    }
}

/// Adds what a script's `read_range` takes.
pub fn with_range(call: Call, range: &KeyRange, limit: usize) -> Call {
    let from = [b"[", &range.start[..]].concat();
    let to = range.end.as_ref().map_or(b"+".to_vec(), |end| [b"(", &end[..]].concat());
    call.arg(from).arg(to).arg(limit).arg(PAGE_BYTES)
}

pub fn entries_of(addresses: Vec<Vec<u8>>, records: Vec<Vec<u8>>) -> Result<Vec<Entry>> {
    let pairs = addresses.into_iter().zip(records);
    pairs.map(|(address, record)| Ok(Entry::from_stored(address, record)?)).collect()
}

fn unpack(mut cell: &[u8], is_wanted: impl Fn(&[u8]) -> bool, into: &mut Vec<Entry>) -> Result<()> {
    while let Some(&address_bytes) = cell.split_off_first() {
        let mut take = |bytes: usize| cell.split_off(..bytes).ok_or_else(|| damaged("cell"));
        let (address, size) = (take(address_bytes.into())?, take(2)?);
        let record = take(u16::from_be_bytes([size[0], size[1]]).into())?;
        if is_wanted(address) {
            into.push(Entry::from_stored(address.to_vec(), record.to_vec())?);
        }
    }
    Ok(())
}

fn page_of(mut entries: Vec<Entry>, more: bool, limit: usize) -> Page {
    entries.sort_unstable_by(|a, b| a.address().cmp(b.address()));
    let mut bytes = 0;
    let fits = |entry: &&Entry| {
        let has_room = bytes < PAGE_BYTES;
        bytes += entry.size();
        has_room
    };
    let count = entries.iter().take(limit).take_while(fits).count();
    let more = more || count < entries.len();
    entries.truncate(count);
    Page { entries, more }
}
