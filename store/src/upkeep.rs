//! Work on a whole partition: sweeping the dead, evicting users, and `flush_all`.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::FixedState;
use roost_model::{Place, Slot};

use crate::cell::{Cell, Origin};
use crate::item::{Packed, bits, seconds};
use crate::memory::Threshold;
use crate::partition::{Partition, Tenure};
use crate::residency::Tags;
use crate::{Blocked, Store};

/// One eviction takes one in this many of a slot's users.
const EVICTED_SHARE: usize = 10;

/// What a user's items have in common.
#[derive(Default)]
struct UserSummary {
    accessed: u32,
    generation: u64,
    has_live_items: bool,
}

impl Store {
    /// The slots are partitions 0 and up; the shared keys fill the rest.
    pub fn partitions(&self) -> usize {
        self.partitions.len()
    }

    /// Drops items that died before `dead_before_ms`, where no older version can take their place.
    /// Returns how many went.
    pub fn sweep(&self, partition: usize, dead_before_ms: u64) -> usize {
        let partition = self.partitions[partition].read();
        let residency = &partition.residency;
        if residency.is_warming() {
            return 0;
        }
        let (shipped, mut dropped) = (self.shipped(), 0);
        partition.table.revise_if_any_died(dead_before_ms, |held| {
            let Some(item) = held else { return };
            let header = item.header();
            if header.death().is_none_or(|death| death >= dead_before_ms) {
                return;
            }
            let nothing_older_can_arrive = match self.tag_of(item) {
                Some(tag) => residency.is_resident(tag) && !residency.is_loading(tag),
                None => header.has(bits::MASTERED),
            };
            if nothing_older_can_arrive && header.generation <= shipped {
                *held = None;
                dropped += 1;
            } else {
                self.bury(item);
            }
        });
        dropped
    }

    pub fn wants_eviction(&self) -> bool {
        self.memory.is_over(Threshold::Evict)
    }

    /// If memory is short, evicts a slot's least recently used users whose writes are all shipped,
    /// and the shipped items of users who are not resident. Returns the bytes freed.
    pub fn evict(&self, partition: usize, now_ms: u64) -> usize {
        if !self.wants_eviction() {
            return 0;
        }
        self.last_eviction.store(seconds(now_ms), Relaxed);
        let partition = &mut *self.partitions[partition].write();
        if !partition.is_open() || partition.residency.is_warming() {
            return 0;
        }
        let (shipped, before) = (self.shipped(), partition.table.bytes());
        let mut emptied = Tags::default();
        for (tag, user) in self.least_recently_used(partition, shipped, now_ms) {
            // A user with only dead items would load as empty, so need not be remembered.
            if user.has_live_items {
                partition.residency.evict(tag);
            } else {
                emptied.insert(tag);
            }
        }
        let residency = &partition.residency;
        let goes = |tag| {
            (residency.is_evicted(tag) || emptied.contains(&tag)) && !residency.is_loading(tag)
        };
        partition.table.revise(|held| {
            held.take_if(|item| {
                item.header().generation <= shipped && self.tag_of(item).is_some_and(goes)
            });
        });
        (before - partition.table.bytes()).max(0) as usize
    }

    /// Deletes every live item in memory. `NotLoaded` names a user who must be loaded before the
    /// next call; `NotHeld` means that the slot is still warming.
    pub fn flush_partition(&self, partition: usize, now_ms: u64) -> Result<(), Blocked> {
        let slot = Slot(partition as u16);
        let partition = &*self.partitions[partition].read();
        if !partition.is_open() && partition.tenure != Tenure::Shared {
            return Ok(());
        }
        if partition.residency.is_warming() {
            return Err(Blocked::NotHeld(slot));
        }
        let (mut key, mut outcome) = (Vec::new(), Ok(()));
        partition.table.revise(|held| {
            let Some(item) = held else { return };
            if item.live(now_ms).is_none() {
                return self.bury(item);
            }
            item.key().clone_into(&mut key);
            let mut cell = Cell::new(self, partition, &key, held, Origin::Flush, now_ms);
            outcome = outcome.and(cell.delete().map(drop));
        });
        match partition.residency.any_evicted() {
            Some(tag) => Err(Blocked::NotLoaded(Place { slot, tag })),
            None => outcome,
        }
    }

    fn least_recently_used(
        &self,
        partition: &Partition,
        shipped: u64,
        now_ms: u64,
    ) -> Vec<(u32, UserSummary)> {
        let residency = &partition.residency;
        let mut users = HashMap::<u32, UserSummary, FixedState>::default();
        partition.table.for_each(|item| {
            let Some(tag) = self.tag_of(item).filter(|&tag| residency.is_resident(tag)) else {
                return;
            };
            let (user, header) = (users.entry(tag).or_default(), item.header());
            user.accessed = user.accessed.max(header.accessed);
            user.generation = user.generation.max(header.generation);
            user.has_live_items |= item.live(now_ms).is_some();
        });
        let wanted = users.len().div_ceil(EVICTED_SHARE);
        let mut chosen: Vec<_> = (users.into_iter())
            .filter(|(tag, user)| user.generation <= shipped && !residency.is_loading(*tag))
            .collect();
        if chosen.len() > wanted {
            chosen.select_nth_unstable_by_key(wanted, |(tag, user)| (user.accessed, *tag));
            chosen.truncate(wanted);
        }
        chosen
    }

    fn tag_of(&self, item: &Packed) -> Option<u32> {
        self.layout().place_of_key(item.key()).map(|place| place.tag)
    }
}
