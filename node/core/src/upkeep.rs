//! Work over the whole store, a partition at a time: sweeping, evicting and shipping anew.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::sleep;

use crate::Core;
use crate::shipper::PROBE_EVERY;

const TICK: Duration = Duration::from_millis(100);
const PARTITIONS_SWEPT_PER_TICK: usize = 8;
const LOOK_AT_MEMORY_EVERY: Duration = Duration::from_millis(5);

impl Core {
    /// Sweeps, evicts and ships anew, for ever.
    pub async fn run_upkeep(&self) {
        tokio::join!(
            biased;
            self.sweep(),
            self.evict(),
            self.reship(),
            self.follow_flushes(),
            self.finish_slow_loads(),
        );
    }

    async fn sweep(&self) {
        let keep_dead_ms = self.settings.flush_every.as_millis() as u64 * 2;
        let mut partitions = (0..self.store.partitions()).cycle();
        loop {
            sleep(TICK).await;
            let dropped = std::mem::take(&mut *self.loads.dropped.lock());
            for slot in dropped {
                drop(slot);
                yield_now().await;
            }
            self.loans().tidy(self.clock.elapsed());
            // Until the master has a tombstone, ours is needed if the queue loses its own.
            let flushed_before = self.flushed_before_ms.load(Ordering::Relaxed);
            let dead_before = self.clock.wall_ms().saturating_sub(keep_dead_ms).min(flushed_before);
            for partition in partitions.by_ref().take(PARTITIONS_SWEPT_PER_TICK) {
                self.store.sweep(partition, dead_before);
                self.store.sweep_unstored(partition, self.clock.wall_ms());
                yield_now().await;
            }
        }
    }

    async fn follow_flushes(&self) {
        let backend = self.backend.lane();
        loop {
            let started_ms = self.clock.wall_ms();
            let repaired = self.data_losses_repaired.load(Ordering::Relaxed);
            self.shipped(&self.all_writes()).await;
            // A pass under way may be past our keys; the one after it is not.
            let (mut last_pass, mut passes_seen) = (None, 0);
            while passes_seen < 3 {
                if let Ok(report) = backend.control().flush_report().await {
                    let pass = Some(report.map(|report| report.number));
                    passes_seen += u32::from(std::mem::replace(&mut last_pass, pass) != pass);
                }
                sleep(self.settings.flush_every / 4).await;
            }
            // Once each shard has taken a further batch, any loss has shown as a gap.
            sleep(PROBE_EVERY).await;
            if self.shipping.has_left.load(Ordering::Relaxed) {
                return;
            }
            self.shipped(&Vec::from_iter(self.shards().map(|it| self.store.open_generation(it))))
                .await;
            if self.data_losses.load(Ordering::Relaxed) == repaired {
                self.flushed_before_ms.store(started_ms, Ordering::Relaxed);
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
            sleep(LOOK_AT_MEMORY_EVERY * if fruitless == 0 { 1 } else { 4 }).await;
        }
    }

    /// Paced by the shipper, so that it neither fills the cap nor keeps gates waiting long.
    async fn reship(&self) {
        loop {
            sleep(TICK).await;
            let slots = usize::from(self.layout().slots);
            let losses = self.data_losses.load(Ordering::Relaxed);
            if losses > self.data_losses_repaired.load(Ordering::Relaxed) {
                self.ship_again(0..slots).await;
                self.data_losses_repaired.store(losses, Ordering::Relaxed);
            }
            if self.must_reship_replicated.swap(false, Ordering::Relaxed) {
                self.ship_again(slots..self.store.partitions()).await;
            }
        }
    }

    async fn ship_again(&self, partitions: Range<usize>) {
        for partition in partitions {
            self.store.relist_partition(partition);
            self.shipped(&self.all_writes()).await;
        }
    }
}
