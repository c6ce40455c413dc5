//! This node's part of a `flush_all`.

use std::sync::Arc;
use std::time::Duration;

use roost_failure::Failure;
use roost_model::{Area, Claim, Slot, Span};
use roost_store::{Blocked, Flushed};
use tokio::time::{Instant, sleep};

use crate::Core;
use crate::loader::Pages;

const LOOK_EVERY: Duration = Duration::from_millis(5);

impl Core {
    /// If a slot is not served here, or moves meanwhile, the refusal has the call sent again.
    pub async fn flush_slots(
        self: &Arc<Self>,
        slots: &[Slot],
        is_cache_only: bool,
    ) -> Result<(), Failure> {
        let deadline = Instant::now() + self.settings.timeouts.hold;
        slots.iter().try_for_each(|&slot| self.check_slot(slot))?;
        let recalls = Vec::from_iter(slots.iter().map(|&slot| self.recall_slot(slot)));
        for (&slot, recall) in slots.iter().zip(recalls) {
            let claim = self.admit_to_slot(slot)?.claim();
            recall.finish_by(deadline).await?;
            self.offload(move |store, _| store.flush_cache(slot)).await?;
            let flushed = match is_cache_only {
                true => Flushed::Wholly,
                false => self.flush_part(slot.index(), deadline).await?,
            };
            if flushed == Flushed::InMemory {
                self.flush_evicted(claim).await?;
            }
            if flushed == Flushed::Interrupted || self.slots.open_claim(slot) != Some(claim) {
                return Err(self.not_serving());
            }
        }
        Ok(())
    }

    pub async fn flush_replicated(self: &Arc<Self>) -> Result<(), Failure> {
        // A node that has gone may have left keys in the backend that no other has pulled yet.
        self.merge_all_replicated(&*self.backend.lane()).await?;
        for partition in self.layout().slots.into()..self.store.partitions() {
            self.flush_part(partition, Instant::now()).await?;
        }
        Ok(())
    }

    /// Flushes what one partition of the store has in memory.
    async fn flush_part(
        self: &Arc<Self>,
        index: usize,
        until: Instant,
    ) -> Result<Flushed, Failure> {
        loop {
            let flushed =
                self.offload(move |store, now_ms| store.flush_partition(index, now_ms)).await?;
            self.note_write();
            match flushed {
                Ok(flushed) => return Ok(flushed),
                Err(_) if Instant::now() < until => sleep(LOOK_EVERY).await,
                Err(_) => return Err(Failure::unavailable("slots are still loading")),
            }
        }
    }

    async fn flush_evicted(&self, claim: Claim) -> Result<(), Failure> {
        let mut pages = Pages::of(Span::Area(Area::Slot(claim.slot)));
        while let Some(entries) = pages.next(&*self.loads.backend).await? {
            let flushed = self.store.flush_entries(claim, &entries, self.clock.wall_ms());
            self.note_write();
            flushed.map_err(|_: Blocked| self.not_serving())?;
            self.pace_bulk_writer().await;
        }
        Ok(())
    }
}
