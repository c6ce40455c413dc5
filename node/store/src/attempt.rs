//! Lets a write whose owner has died be sent to the next one, and still take effect only once.
//!
//! Each attempt runs under one epoch or not at all. So once a later epoch is open, the earlier
//! attempt has either reached the backend or never will, and the key shows which.

use std::sync::atomic::Ordering::Relaxed;

use roost_model::wire::Attempt;
use roost_model::{Slot, Version};

use crate::item::{Item, PackedItem};
use crate::partition::Partition;
use crate::{Blocked, Store};

/// A write is sent again well within this time. By default, the sweep drops no younger tombstone.
const RESENT_WITHIN_MS: u64 = 100_000;

impl Store {
    /// Every later write in the slot has a higher version than this.
    pub fn latest_version(&self, slot: Slot) -> Option<Version> {
        let partition = self.slot(slot).read();
        Some(Version { major: partition.epoch()?, minor: partition.writes.load(Relaxed) })
    }
}

impl Partition {
    /// Call this for a dead item that is dropped while its key stays resident.
    pub fn note_forgotten(&self, item: &PackedItem) {
        self.forgotten_at.fetch_max(item.header().dead_at().unwrap_or(0), Relaxed);
    }

    /// `is_no_change` says whether the write would leave that item as it is.
    pub fn admit_attempt(
        &self,
        (attempt, slot): (Attempt, Slot),
        held: Option<&PackedItem>,
        now_ms: u64,
        is_no_change: impl FnOnce(Item<'_>) -> bool,
    ) -> Result<(), Blocked> {
        if self.epoch() != Some(attempt.epoch) || attempt.lost_in >= Some(attempt.epoch) {
            return Err(Blocked::NotHeld(slot));
        }
        let is_safe = match held {
            _ if attempt.lost_in.is_none() => true,
            None => self.forgotten_at.load(Relaxed) + RESENT_WITHIN_MS < now_ms,
            Some(item) if item.header().version <= attempt.sent_after => true,
            Some(item) => item.live(now_ms).is_some_and(is_no_change),
        };
        if is_safe { Ok(()) } else { Err(Blocked::InDoubt) }
    }
}
