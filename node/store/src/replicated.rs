//! Bringing this node's copy of the replicated keys up to date.

use std::sync::atomic::Ordering::Relaxed;

use roost_model::Entry;

use crate::Store;
use crate::item::{PackedItem, bits};

impl Store {
    /// Keeps the newer version of each key. Where the master has fallen back to an older one,
    /// because that came after it had collected ours, ours is listed to be shipped again.
    pub fn merge_replicated(&self, entries: &[Entry], from_master: bool) {
        for entry in entries {
            let (key, record) = (self.hashed(entry.address().key()), entry.record());
            self.sequences.hybrid_clock.fetch_max(record.version.major, Relaxed);
            let position = self.locate(key.bytes);
            // A key that has become another kind leaves a tombstone behind.
            if position.place.is_some() {
                continue;
            }
            let partition = &*self.partition_of(position).read();
            partition.table.modify(key, |held| {
                let accessed = held.as_ref().map_or(0, |item| item.header().accessed);
                self.merge(held, key.bytes, &record, accessed);
                let Some(item) = held else { return };
                if item.header().version == record.version {
                    item.edit_header(|header| {
                        header.bits &= !bits::UNCONFIRMED;
                        header.bits |= if from_master { bits::IN_MASTER } else { 0 };
                    });
                } else if from_master && item.header().has(bits::IN_MASTER | bits::UNCONFIRMED) {
                    self.relist(partition, item);
                    item.edit_header(|header| header.bits &= !bits::IN_MASTER);
                }
            });
        }
    }

    /// Call this before merging all of the queue's and then all of the master's replicated keys.
    pub fn begin_replicated_reload(&self) {
        let shipped = self.shipped_in(self.replicated_partitions().start);
        self.update_each_replicated(|held| {
            if let Some(item) = held.as_mut().filter(|item| item.header().generation <= shipped) {
                item.edit_header(|header| header.bits |= bits::UNCONFIRMED);
            }
        });
    }

    /// Removes the items that the backend should have held and did not: they were deleted, and
    /// their tombstones collected, while this node was not listening.
    pub fn finish_replicated_reload(&self) {
        self.update_each_replicated(|held| {
            held.take_if(|item| item.header().has(bits::UNCONFIRMED));
        });
    }

    fn update_each_replicated(&self, mut change: impl FnMut(&mut Option<PackedItem>)) {
        for partition in self.replicated_partitions() {
            self.update_each(partition, |_, held| change(held));
        }
    }
}
