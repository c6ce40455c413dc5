//! Frees what has died.

use crate::Store;
use crate::item::{PackedItem, bits};
use crate::partition::Partition;

impl Store {
    /// Returns the number of partitions. The slots come first, and the replicated keys fill the rest.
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
                partition.note_forgotten(item);
                *held = None;
                dropped += 1;
            } else {
                self.make_tombstone(partition, item);
            }
        });
        dropped
    }

    /// Drops the cache keys that are dead, and the copies that are of no more use or too many.
    pub fn sweep_unstored(&self, partition: usize, now_ms: u64) {
        self.sweep_copies(partition);
        self.trim_copies(partition, now_ms);
        if self.partitions[partition].read().cache.begin_sweep(now_ms) {
            self.update_table(
                partition,
                |it| Some(&it.cache),
                |_, held| {
                    held.take_if(|item| item.live(now_ms).is_none());
                },
            );
        }
    }

    pub(crate) fn tag_of(&self, item: &PackedItem) -> Option<u32> {
        self.layout().place_of_key(item.key()).map(|place| place.tag)
    }
}
