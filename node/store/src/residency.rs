//! Which of a slot's users are wholly in memory. A plain key counts as a user of its own.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use foldhash::fast::FixedState;

use crate::memory::Memory;

/// A tag and a control byte, in a table that is between 7/16 and 7/8 full.
const TAG_BYTES: usize = 8;
/// The tags of evicted users may take one part in this many of the memory cap.
const SHARE_FOR_TAGS: usize = 4;

pub(crate) type Tags = HashSet<u32, FixedState>;

pub(crate) struct Residency {
    /// While the slot warms, and once it is sparse, these are its only residents.
    listed: Option<Tags>,
    evicted: Tags,
    is_warming: bool,
    /// Too many users are evicted to remember them, so even a new one is looked for in the backend.
    is_sparse: bool,
    /// The number of loads under way for each user.
    loads: BTreeMap<u32, u32>,
    memory: Arc<Memory>,
}

impl Residency {
    pub fn new(memory: Arc<Memory>) -> Self {
        let (listed, evicted, is_warming, is_sparse, loads) = Default::default();
        Self { listed, evicted, is_warming, is_sparse, loads, memory }
    }

    pub fn clear(&mut self) {
        self.change(|it| *it = Self::new(Arc::clone(&it.memory)));
    }

    /// Only the users who are loaded on demand are resident from now on. The slot must be empty.
    pub fn start_warming(&mut self) {
        (self.listed, self.is_warming) = (Some(Tags::default()), true);
    }

    pub fn finish_warming(&mut self) {
        self.is_warming = false;
        self.change(|it| drop(it.listed.take_if(|_| !it.is_sparse)));
    }

    pub fn is_warming(&self) -> bool {
        self.is_warming
    }

    #[inline]
    pub fn is_resident(&self, tag: u32) -> bool {
        match &self.listed {
            Some(listed) => listed.contains(&tag),
            None => !self.evicted.contains(&tag),
        }
    }

    /// Whether the user stays in the backend until asked for.
    pub fn is_evicted(&self, tag: u32) -> bool {
        if self.is_sparse { !self.is_resident(tag) } else { self.evicted.contains(&tag) }
    }

    pub fn has_evicted(&self) -> bool {
        self.is_sparse || !self.evicted.is_empty()
    }

    pub fn is_sparse(&self) -> bool {
        self.is_sparse
    }

    pub fn evict(&mut self, tag: u32) {
        self.change(|it| match &mut it.listed {
            Some(listed) if it.is_sparse => listed.remove(&tag),
            _ => it.evicted.insert(tag),
        });
    }

    /// Whether evicted users take so much memory that this slot should forget its own.
    pub fn should_be_sparse(&self) -> bool {
        let bytes = self.memory.evicted_users.get() * TAG_BYTES as i64;
        !self.evicted.is_empty() && self.memory.passes_share(bytes, SHARE_FOR_TAGS)
    }

    /// Evicts all residents but `kept`, and forgets who is evicted.
    pub fn make_sparse(&mut self, kept: impl Iterator<Item = u32>) {
        let kept = kept.filter(|&tag| self.is_resident(tag)).collect();
        self.change(|it| {
            (it.listed, it.evicted, it.is_sparse) = (Some(kept), Tags::default(), true)
        });
    }

    pub fn is_loading(&self, tag: u32) -> bool {
        self.loads.contains_key(&tag)
    }

    pub fn begin_load(&mut self, tag: u32) {
        *self.loads.entry(tag).or_default() += 1;
    }

    pub fn end_load(&mut self, tag: u32, complete: bool) {
        let Some(loads) = self.loads.get_mut(&tag) else { return };
        *loads -= 1;
        if *loads == 0 {
            self.loads.remove(&tag);
        }
        if !complete {
            return;
        }
        self.change(|it| {
            if let Some(listed) = &mut it.listed {
                listed.insert(tag);
            }
            if it.evicted.remove(&tag) && it.evicted.len() < it.evicted.capacity() / 4 {
                it.evicted.shrink_to_fit();
            }
        });
    }

    /// The memory that its tags take.
    pub fn bytes(&self) -> usize {
        (self.evicted.len() + self.listed.as_ref().map_or(0, Tags::len)) * TAG_BYTES
    }

    fn change<R>(&mut self, change: impl FnOnce(&mut Self) -> R) {
        let (evicted, bytes) = (self.evicted.len() as i64, self.bytes() as i64);
        change(self);
        self.memory.evicted_users.add(self.evicted.len() as i64 - evicted);
        self.memory.bytes.add(self.bytes() as i64 - bytes);
    }
}
