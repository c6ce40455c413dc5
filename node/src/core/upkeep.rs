//! Work over the whole store, a partition at a time: sweeping, evicting and shipping anew.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::sleep;

use super::Core;

const TICK: Duration = Duration::from_millis(100);
const PARTITIONS_SWEPT_PER_TICK: usize = 8;
const LOOK_AT_MEMORY_EVERY: Duration = Duration::from_millis(5);

impl Core {
    /// Runs for ever.
    pub async fn keep_tidy(&self) {
        tokio::join!(biased; self.sweep(), self.evict(), self.reship());
    }

    async fn sweep(&self) {
        // Until the master has a tombstone, ours is needed if the queue loses its own.
        let keep_dead_ms = self.settings.flush_every.as_millis() as u64 * 2;
        let mut partitions = (0..self.store.partitions()).cycle();
        loop {
            sleep(TICK).await;
            let dropped = std::mem::take(&mut *self.loads.dropped.lock());
            for slot in dropped {
                drop(slot);
                yield_now().await;
            }
            let dead_before = self.clock.wall_ms().saturating_sub(keep_dead_ms);
            for partition in partitions.by_ref().take(PARTITIONS_SWEPT_PER_TICK) {
                self.store.sweep(partition, dead_before);
                yield_now().await;
            }
        }
    }

    async fn evict(&self) {
        if self.settings.memory.is_none() {
            return;
        }
        let mut partitions = (0..self.store.partitions()).cycle();
        loop {
            let mut fruitless = 0;
            while self.store.wants_eviction() && fruitless < self.store.partitions() {
                let Some(partition) = partitions.next() else { return };
                if self.store.evict(partition, self.clock.wall_ms()) == 0 {
                    fruitless += 1;
                } else {
                    fruitless = 0;
                    yield_now().await;
                }
            }
            sleep(if fruitless == 0 { LOOK_AT_MEMORY_EVERY } else { LOOK_AT_MEMORY_EVERY * 4 })
                .await;
        }
    }

    /// Paced by the shipper, so that it neither fills the cap nor keeps gates waiting long.
    async fn reship(&self) {
        loop {
            sleep(TICK).await;
            let slots = usize::from(self.layout().slots);
            let partitions = if self.must_reship_slots.swap(false, Ordering::Relaxed) {
                0..slots
            } else if self.must_reship_shared.swap(false, Ordering::Relaxed) {
                slots..self.store.partitions()
            } else {
                continue;
            };
            for partition in partitions {
                self.store.mark_dirty(partition);
                self.shipped(self.store.full_mark()).await;
            }
        }
    }
}
