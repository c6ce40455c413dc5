//! One queue shard's keys that are written and not yet shipped, in numbered generations.
//!
//! An item carries the number of the last generation that listed it, and is in the queue exactly
//! when that generation has been shipped. So nothing has to go back and clear dirty flags.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use crate::item::{PackedItem, bits};

/// The arena of a larger burst goes back to the allocator.
const MAX_SPARE_BYTES: usize = 1 << 20;

/// A generation that must be in the queue before a reply may leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dependency {
    pub shard: u16,
    pub generation: u64,
}

/// A list of dirty keys, closed to further writes.
#[derive(Debug)]
pub struct Generation {
    pub(crate) shard: u16,
    number: u64,
    /// The keys, each after its length in two bytes.
    arena: Vec<u8>,
    cursor: usize,
    item_bytes: usize,
}

impl Generation {
    fn new(shard: u16, number: u64, arena: Vec<u8>) -> Self {
        Self { shard, number, arena, cursor: 0, item_bytes: 0 }
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether no key is left to ship.
    pub fn is_empty(&self) -> bool {
        self.cursor == self.arena.len()
    }

    fn push(&mut self, key: &[u8]) {
        let length = key.len() as u16;
        self.arena.extend_from_slice(&length.to_le_bytes());
        self.arena.extend_from_slice(&key[..length.into()]);
    }

    pub(crate) fn keys_left(&self) -> impl Iterator<Item = &[u8]> {
        let mut cursor = self.cursor;
        std::iter::from_fn(move || read_key(&self.arena, &mut cursor))
    }

    pub(crate) fn next_key(&mut self) -> Option<&[u8]> {
        read_key(&self.arena, &mut self.cursor)
    }
}

fn read_key<'a>(arena: &'a [u8], cursor: &mut usize) -> Option<&'a [u8]> {
    let (length, rest) = arena[*cursor..].split_first_chunk()?;
    let key = &rest[..u16::from_le_bytes(*length).into()];
    *cursor += length.len() + key.len();
    Some(key)
}

/// An item's generation and size before a write.
#[derive(Clone, Copy, Default)]
pub(crate) struct Listing {
    pub generation: u64,
    pub size: usize,
}

impl Listing {
    #[inline]
    pub fn of(item: &PackedItem) -> Self {
        Self { generation: item.header().generation, size: item.size() }
    }
}

struct Lists {
    open: Generation,
    spare: Vec<u8>,
}

/// What most writes change. It keeps off the cache lines of the numbers that reads need.
#[repr(align(128))]
struct Contents {
    lists: Mutex<Lists>,
    bytes: AtomicUsize,
}

pub(crate) struct Dirty {
    shard: u16,
    contents: Contents,
    open: AtomicU64,
    /// The newest generation that holds a gated write.
    gated_generation: AtomicU64,
    /// The newest generation that holds any write.
    written_generation: AtomicU64,
    shipped: AtomicU64,
    pub is_full: AtomicBool,
    pub is_stalled: AtomicBool,
}

impl Dirty {
    pub fn new(shard: u16) -> Self {
        let lists = Lists { open: Generation::new(shard, 1, Vec::new()), spare: Vec::new() };
        Self {
            shard,
            contents: Contents { lists: Mutex::new(lists), bytes: AtomicUsize::new(0) },
            open: AtomicU64::new(1),
            gated_generation: AtomicU64::new(0),
            written_generation: AtomicU64::new(0),
            shipped: AtomicU64::new(0),
            is_full: AtomicBool::new(false),
            is_stalled: AtomicBool::new(false),
        }
    }

    /// What a reply that shows the item, or its absence, must wait for.
    #[inline]
    pub fn dependency_on(&self, held: Option<&PackedItem>) -> Option<Dependency> {
        let header = held?.header();
        (header.has(bits::GATED) && header.generation > self.shipped())
            .then_some(Dependency { shard: self.shard, generation: header.generation })
    }

    /// Lists a write, and returns the generation that covers it.
    ///
    /// The caller holds the item's lock. So if the generation closes meanwhile, the shipper still reads
    /// the item after this write; and whoever can read the value also sees the raised generations.
    #[inline]
    pub fn list(&self, key: &[u8], before: Listing, size: usize, gated: bool) -> u64 {
        let mut generation = self.open.load(Acquire);
        if before.generation != generation || before.size != size {
            let open = &mut self.contents.lists.lock().open;
            generation = open.number;
            if before.generation == generation {
                self.recount(open, before.size, size);
            } else {
                open.push(key);
                self.recount(open, 0, size);
            }
        }
        raise(&self.written_generation, generation);
        if gated {
            raise(&self.gated_generation, generation);
        }
        generation
    }

    /// Notes that an item changed its size without a write.
    pub fn resize(&self, before: Listing, size: usize) {
        if before.generation == self.open.load(Acquire) {
            let open = &mut self.contents.lists.lock().open;
            if before.generation == open.number {
                self.recount(open, before.size, size);
            }
        }
    }

    fn recount(&self, open: &mut Generation, before: usize, after: usize) {
        open.item_bytes = open.item_bytes + after - before;
        self.contents.bytes.fetch_add(after.wrapping_sub(before), Relaxed);
    }

    pub fn close(&self) -> Generation {
        let mut lists = self.contents.lists.lock();
        let arena = std::mem::take(&mut lists.spare);
        let next = Generation::new(self.shard, lists.open.number + 1, arena);
        self.open.store(next.number, Release);
        std::mem::replace(&mut lists.open, next)
    }

    pub fn finish(&self, generation: Generation) {
        let Generation { number, mut arena, item_bytes, .. } = generation;
        self.contents.bytes.fetch_sub(item_bytes, Relaxed);
        raise(&self.shipped, number);
        if arena.capacity() <= MAX_SPARE_BYTES {
            arena.clear();
            self.contents.lists.lock().spare = arena;
        }
    }

    pub fn open_generation(&self) -> u64 {
        self.open.load(Acquire)
    }

    pub fn gated_generation(&self) -> u64 {
        self.gated_generation.load(Acquire)
    }

    pub fn written_generation(&self) -> u64 {
        self.written_generation.load(Acquire)
    }

    pub fn shipped(&self) -> u64 {
        self.shipped.load(Acquire)
    }

    pub fn bytes(&self) -> usize {
        self.contents.bytes.load(Relaxed)
    }
}

/// Raises `number` to `to`. It reads first, so that the cache line stays shared if nothing changes.
#[inline]
fn raise(number: &AtomicU64, to: u64) {
    if number.load(Acquire) < to {
        number.fetch_max(to, AcqRel);
    }
}
