//! Makes room: copies go first, then cache keys, and then users, who stay in the backend.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::FixedState;

use crate::Store;
use crate::copies::MAX_COPY_BYTES;
use crate::item::{PackedItem, seconds};
use crate::memory::{Threshold, allocated};
use crate::partition::{Ownership, Partition};
use crate::residency::Tags;
use crate::table::Table;

/// One eviction takes one in this many of a slot's users, cache keys or copies.
const EVICTED_SHARE: usize = 10;
/// Each keeps one part in so many of the cap while users can go. A node with more users than memory
/// is always short, and would else keep neither.
const SHARE_FOR_COPIES: usize = 32;
const SHARE_FOR_CACHE: usize = 8;

/// What a user's items have in common.
#[derive(Default)]
struct UserSummary {
    accessed: u32,
    generation: u64,
    has_live_items: bool,
}

type Users = HashMap<u32, UserSummary, FixedState>;

impl Store {
    /// Whether it is so far past its cap that it refuses to grow.
    pub fn is_overfull(&self) -> bool {
        self.memory.is_over(Threshold::RefuseGrowth)
    }

    pub fn wants_eviction(&self) -> bool {
        self.memory.is_over(Threshold::Evict)
    }

    /// If memory is short, evicts what a slot has used least recently. Returns the bytes freed.
    pub fn evict(&self, partition: usize, now_ms: u64) -> usize {
        let memory = &self.memory;
        let copies = || self.drop_oldest(partition, Partition::copy_table, now_ms).0;
        let cache = || {
            let (bytes, live_items) = self.drop_oldest(partition, |it| Some(&it.cache), now_ms);
            memory.cache_evictions.add(live_items);
            bytes
        };
        if !self.wants_eviction() {
            0
        } else if memory.is_over(Threshold::EvictAllKinds) {
            copies() + cache() + self.evict_users(partition, now_ms)
        } else if memory.passes_share(memory.copy_bytes.get(), SHARE_FOR_COPIES) {
            copies()
        } else if memory.passes_share(memory.cache_bytes.get(), SHARE_FOR_CACHE) {
            cache()
        } else {
            self.evict_users(partition, now_ms)
        }
    }

    /// Keeps room for new copies under their own limit.
    pub(crate) fn trim_copies(&self, partition: usize, now_ms: u64) {
        if self.memory.copy_bytes.get() > MAX_COPY_BYTES / 10 * 9 {
            self.drop_oldest(partition, Partition::copy_table, now_ms);
        }
    }

    /// Drops the least recently used items of a table that needs no backend, the dead ones first.
    /// Returns the bytes freed, and how many of the items were live.
    fn drop_oldest(
        &self,
        partition: usize,
        table_of: fn(&Partition) -> Option<&Table>,
        now_ms: u64,
    ) -> (usize, i64) {
        let bytes = || table_of(&self.partitions[partition].read()).map_or(0, Table::bytes);
        let (before, mut uses, mut live_items) = (bytes(), Vec::new(), 0);
        if before == 0 {
            return (0, 0);
        }
        let last_use = |item: &PackedItem| item.live(now_ms).map_or(0, |item| item.accessed);
        self.update_table(partition, table_of, |_, held| uses.extend(held.as_ref().map(last_use)));
        let wanted = uses.len().div_ceil(EVICTED_SHARE);
        if let Some(last) = wanted.checked_sub(1) {
            let (older, &mut newest, _) = uses.select_nth_unstable(last);
            let mut ties_left = wanted - older.iter().filter(|&&used| used < newest).count();
            self.update_table(partition, table_of, |_, held| {
                let dropped = held.take_if(|item| {
                    let is_tie = last_use(item) == newest && ties_left > 0;
                    ties_left -= usize::from(is_tie);
                    is_tie || last_use(item) < newest
                });
                live_items += i64::from(dropped.is_some_and(|item| item.live(now_ms).is_some()));
            });
        }
        ((before - bytes()).max(0) as usize, live_items)
    }

    /// Evicts a slot's least recently used users whose writes are all shipped, and the shipped items
    /// of users who are not resident.
    fn evict_users(&self, partition: usize, now_ms: u64) -> usize {
        self.last_eviction.store(seconds(now_ms), Relaxed);
        let shipped = self.shipped_in(partition);
        let Some((ownership, users)) = self.residents(partition, now_ms) else { return 0 };
        let chosen = least_recently_used(&users, shipped);
        // A user who has written since may be marked too: unshipped items stay, and a load merges.
        let mut emptied = Tags::default();
        let mut locked = self.partitions[partition].write();
        if locked.ownership != ownership {
            return 0;
        }
        let residency = &mut locked.residency;
        let tag_bytes = residency.bytes();
        if residency.is_sparse() || residency.should_be_sparse() {
            // That also evicts those who were looked for, and have nothing.
            residency.make_sparse(users.keys().copied());
        }
        for (tag, user) in chosen {
            if residency.is_loading(tag) {
                continue;
            }
            // A user with only dead items would load as empty, so need not be remembered.
            if user.has_live_items {
                residency.evict(tag);
            } else {
                emptied.insert(tag);
            }
        }
        let mut freed = tag_bytes.saturating_sub(residency.bytes());
        drop(locked);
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
            let Some(item) = held.take_if(is_evictable) else { return };
            freed += allocated(item.size());
            if item.live(now_ms).is_none() {
                partition.note_forgotten(&item);
            }
        });
        freed
    }

    /// Sums up the residents who have items, under the returned ownership. The slot must be open
    /// and warm.
    fn residents(&self, partition: usize, now_ms: u64) -> Option<(Ownership, Users)> {
        let mut users = Users::default();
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
        scanned.ok().map(|()| (ownership, users))
    }
}

fn least_recently_used(users: &Users, shipped: u64) -> Vec<(u32, &UserSummary)> {
    let wanted = users.len().div_ceil(EVICTED_SHARE);
    let all = users.iter().map(|(&tag, user)| (tag, user));
    let mut chosen = Vec::from_iter(all.filter(|(_, user)| user.generation <= shipped));
    if chosen.len() > wanted {
        chosen.select_nth_unstable_by_key(wanted, |(tag, user)| (user.accessed, *tag));
        chosen.truncate(wanted);
    }
    chosen
}
