//! The keys written and not yet shipped, in numbered generations.
//!
//! An item carries the number of the last generation that listed it, and is in the queue exactly
//! when that generation has been shipped. So nothing has to go back and clear dirty flags.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use crate::item::PackedItem;

/// The arena of a larger burst goes back to the allocator.
const MAX_SPARE_BYTES: usize = 1 << 20;

/// A list of dirty keys, closed to further writes.
#[derive(Debug)]
pub struct Generation {
    number: u64,
    /// The keys, each after its length in two bytes.
    arena: Vec<u8>,
    cursor: usize,
    item_bytes: usize,
}

impl Generation {
    fn new(number: u64, arena: Vec<u8>) -> Self {
        Self { number, arena, cursor: 0, item_bytes: 0 }
    }

    pub(crate) fn number(&self) -> u64 {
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

/// The open generation. It has its own cache lines, apart from the numbers that every write reads.
#[repr(align(128))]
struct Lists {
    open: Generation,
    spare: Vec<u8>,
}

pub(crate) struct Dirty {
    lists: Mutex<Lists>,
    open: AtomicU64,
    /// The newest generation that holds a gated write.
    gated_generation: AtomicU64,
    /// The newest generation that holds any write.
    written_generation: AtomicU64,
    shipped: AtomicU64,
    bytes: AtomicUsize,
}

impl Dirty {
    pub fn new() -> Self {
        Self {
            lists: Mutex::new(Lists { open: Generation::new(1, Vec::new()), spare: Vec::new() }),
            open: AtomicU64::new(1),
            gated_generation: AtomicU64::new(0),
            written_generation: AtomicU64::new(0),
            shipped: AtomicU64::new(0),
            bytes: AtomicUsize::new(0),
        }
    }

    /// Lists a write, and returns the generation that covers it.
    ///
    /// The caller holds the item's lock. So if the generation closes meanwhile, the shipper still reads
    /// the item after this write; and whoever can read the value also sees the raised generations.
    #[inline]
    pub fn list(&self, key: &[u8], before: Listing, size: usize, gated: bool) -> u64 {
        let mut generation = self.open.load(Acquire);
        if before.generation != generation || before.size != size {
            let open = &mut self.lists.lock().open;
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
            let open = &mut self.lists.lock().open;
            if before.generation == open.number {
                self.recount(open, before.size, size);
            }
        }
    }

    fn recount(&self, open: &mut Generation, before: usize, after: usize) {
        open.item_bytes = open.item_bytes + after - before;
        self.bytes.fetch_add(after.wrapping_sub(before), Relaxed);
    }

    pub fn close(&self) -> Generation {
        let mut lists = self.lists.lock();
        let next = Generation::new(lists.open.number + 1, std::mem::take(&mut lists.spare));
        self.open.store(next.number, Release);
        std::mem::replace(&mut lists.open, next)
    }

    pub fn finish(&self, generation: Generation) {
        let Generation { number, mut arena, item_bytes, .. } = generation;
        self.bytes.fetch_sub(item_bytes, Relaxed);
        raise(&self.shipped, number);
        if arena.capacity() <= MAX_SPARE_BYTES {
            arena.clear();
            self.lists.lock().spare = arena;
        }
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
        self.bytes.load(Relaxed)
    }
}

/// Raises `number` to `to`. It reads first, so that the cache line stays shared if nothing changes.
#[inline]
fn raise(number: &AtomicU64, to: u64) {
    if number.load(Acquire) < to {
        number.fetch_max(to, AcqRel);
    }
}
