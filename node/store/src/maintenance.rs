//! Work on a whole partition: sweeping the dead, evicting users, and `flush_all`.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::FixedState;
use roost_model::{Place, Slot};

use crate::item::{PackedItem, bits, seconds};
use crate::locked_key::{LockedKey, Origin};
use crate::memory::{Threshold, allocated};
use crate::partition::{Ownership, Partition};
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
    /// Returns the number of partitions. The slots come first, and the shared keys fill the rest.
    pub fn partitions(&self) -> usize {
        self.partitions.len()
    }

    /// Drops items that died before `dead_before_ms`, where no older version can take their place.
    /// Returns how many went.
    pub fn sweep(&self, partition: usize, dead_before_ms: u64) -> usize {
        let is_due = |partition: &Partition| {
            !partition.residency.is_warming() && partition.table.begin_sweep(dead_before_ms)
        };
        if !is_due(&self.partitions[partition].read()) {
            return 0;
        }
        let (shipped, mut dropped) = (self.shipped_in(partition), 0);
        self.update_each(partition, |partition @ Partition { residency, .. }, held| {
            let Some(item) = held else { return };
            let header = item.header();
            if header.dead_at().is_none_or(|dead_at| dead_at >= dead_before_ms) {
                return;
            }
            let nothing_older_can_arrive = match self.tag_of(item) {
                Some(_) if residency.is_warming() => false,
                Some(tag) => residency.is_resident(tag) && !residency.is_loading(tag),
                None => header.has(bits::IN_MASTER),
            };
            if nothing_older_can_arrive && header.generation <= shipped {
                *held = None;
                dropped += 1;
            } else {
                self.make_tombstone(partition, item);
            }
        });
        dropped
    }

    /// Whether it is so far past its cap that it refuses to grow.
    pub fn is_overfull(&self) -> bool {
        self.memory.is_over(Threshold::RefuseGrowth)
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
        let shipped = self.shipped_in(partition);
        let Some((ownership, chosen)) = self.least_recently_used(partition, shipped, now_ms) else {
            return 0;
        };
        // A user who has written since may be marked too: unshipped items stay, and a load merges.
        let mut emptied = Tags::default();
        let mut locked = self.partitions[partition].write();
        for (tag, user) in chosen {
            if locked.ownership != ownership || locked.residency.is_loading(tag) {
                continue;
            }
            // A user with only dead items would load as empty, so need not be remembered.
            if user.has_live_items {
                locked.residency.evict(tag);
            } else {
                emptied.insert(tag);
            }
        }
        drop(locked);
        let mut freed = 0;
        self.update_each(partition, |partition, held| {
            let residency = &partition.residency;
            let is_evictable = |item: &mut PackedItem| {
                let Some(tag) = self.tag_of(item) else { return false };
                let is_emptied = || emptied.contains(&tag) && item.live(now_ms).is_none();
                partition.ownership == ownership
                    && item.header().generation <= shipped
                    && (residency.is_evicted(tag) || is_emptied())
                    && !residency.is_loading(tag)
            };
            freed += held.take_if(is_evictable).map_or(0, |item| allocated(item.size()));
        });
        freed
    }

    /// Deletes every live item in memory. `NotLoaded` names a user who must be loaded before the
    /// next call; `NotHeld` means that the slot is still warming. False if the slot changed hands
    /// meanwhile, and may have kept some.
    pub fn flush_partition(&self, partition: usize, now_ms: u64) -> Result<bool, Blocked> {
        let (slot, mut key, mut outcome) = (Slot(partition as u16), Vec::new(), Ok(()));
        let (mut first_ownership, mut is_whole) = (None, true);
        self.scan(partition, |partition, scan| {
            is_whole &= *first_ownership.get_or_insert(partition.ownership) == partition.ownership;
            if partition.is_open() && partition.residency.is_warming() {
                return Err(Blocked::NotHeld(slot));
            }
            let is_writable = partition.is_open() || partition.ownership == Ownership::Shared;
            partition.table.update_each(scan, |held| {
                let Some(item) = held.as_mut().filter(|_| is_writable) else { return };
                if item.live(now_ms).is_none() {
                    return self.make_tombstone(partition, item);
                }
                item.key().clone_into(&mut key);
                let mut locked = LockedKey::new(self, partition, &key, held, Origin::Flush, now_ms);
                outcome = outcome.and(locked.delete().map(drop));
            });
            // At each step, as an evicted user may be back in a part that the scan has left.
            if let Some(tag) = partition.residency.any_evicted().filter(|_| is_writable) {
                outcome = Err(Blocked::NotLoaded(Place { slot, tag }));
            }
            Ok(())
        })?;
        if is_whole { outcome.map(|()| true) } else { Ok(false) }
    }

    /// Chooses users to evict, under the returned ownership. The slot must be open and warm.
    fn least_recently_used(
        &self,
        partition: usize,
        shipped: u64,
        now_ms: u64,
    ) -> Option<(Ownership, Vec<(u32, UserSummary)>)> {
        let mut users = HashMap::<u32, UserSummary, FixedState>::default();
        let ownership = self.partitions[partition].read().ownership;
        let scanned = self.scan(partition, |partition, scan| {
            let residency = &partition.residency;
            if partition.ownership != ownership || !partition.is_open() || residency.is_warming() {
                return Err(());
            }
            partition.table.index.visit(scan, |item| {
                let Some(tag) = self.tag_of(item).filter(|&tag| residency.is_resident(tag)) else {
                    return;
                };
                let (user, header) = (users.entry(tag).or_default(), item.header());
                user.accessed = user.accessed.max(header.accessed);
                user.generation = user.generation.max(header.generation);
                user.has_live_items |= item.live(now_ms).is_some();
            });
            Ok(())
        });
        scanned.ok()?;
        let wanted = users.len().div_ceil(EVICTED_SHARE);
        let mut chosen: Vec<_> =
            users.into_iter().filter(|(_, user)| user.generation <= shipped).collect();
        if chosen.len() > wanted {
            chosen.select_nth_unstable_by_key(wanted, |(tag, user)| (user.accessed, *tag));
            chosen.truncate(wanted);
        }
        Some((ownership, chosen))
    }

    fn tag_of(&self, item: &PackedItem) -> Option<u32> {
        self.layout().place_of_key(item.key()).map(|place| place.tag)
    }
}
