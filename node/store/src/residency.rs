//! Which of a slot's users are wholly in memory.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use foldhash::fast::FixedState;

use crate::memory::Memory;

/// A tag and a control byte, in a table that is between 7/16 and 7/8 full.
const EVICTED_TAG_BYTES: i64 = 8;

pub(crate) type Tags = HashSet<u32, FixedState>;

pub(crate) struct Residency {
    /// While the slot warms: the users loaded on demand, who are its only residents.
    warming: Option<Tags>,
    evicted: Tags,
    /// The number of loads under way for each user.
    loads: BTreeMap<u32, u32>,
    memory: Arc<Memory>,
}

impl Residency {
    pub fn new(memory: Arc<Memory>) -> Self {
        Self { warming: None, evicted: Tags::default(), loads: BTreeMap::new(), memory }
    }

    pub fn clear(&mut self) {
        self.account(-(self.evicted.len() as i64));
        *self = Self::new(Arc::clone(&self.memory));
    }

    pub fn start_warming(&mut self) {
        self.warming = Some(Tags::default());
    }

    pub fn finish_warming(&mut self) {
        self.warming = None;
    }

    pub fn is_warming(&self) -> bool {
        self.warming.is_some()
    }

    #[inline]
    pub fn is_resident(&self, tag: u32) -> bool {
        match &self.warming {
            Some(loaded) => loaded.contains(&tag),
            None => !self.is_evicted(tag),
        }
    }

    #[inline]
    pub fn is_evicted(&self, tag: u32) -> bool {
        self.evicted.contains(&tag)
    }

    pub fn any_evicted(&self) -> Option<u32> {
        self.evicted.iter().next().copied()
    }

    pub fn evict(&mut self, tag: u32) {
        if self.evicted.insert(tag) {
            self.account(1);
        }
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
        if let Some(loaded) = &mut self.warming {
            loaded.insert(tag);
        }
        if self.evicted.remove(&tag) {
            self.account(-1);
            if self.evicted.len() < self.evicted.capacity() / 4 {
                self.evicted.shrink_to_fit();
            }
        }
    }

    fn account(&self, users: i64) {
        self.memory.evicted_users.add(users);
        self.memory.bytes.add(users * EVICTED_TAG_BYTES);
    }
}
