//! This node's part of a `flush_all`.

use std::sync::Arc;
use std::time::Duration;

use roost_failure::Failure;
use roost_model::Slot;
use roost_store::Blocked;

use crate::Core;

const LOOK_EVERY: Duration = Duration::from_millis(5);

impl Core {
    /// If a slot is not served here, or moves meanwhile, the refusal has the call sent again.
    pub async fn flush_slots(self: &Arc<Self>, slots: &[Slot]) -> Result<(), Failure> {
        let give_up_at = self.clock.elapsed() + self.settings.timeouts.hold;
        for &slot in slots {
            let claim = self.admit_to_slot(slot)?.claim();
            let is_whole = self.flush_part(slot.index(), give_up_at).await?;
            if !is_whole || self.slots.open_claim(slot) != Some(claim) {
                return Err(self.not_serving());
            }
        }
        Ok(())
    }

    pub async fn flush_shared(self: &Arc<Self>) -> Result<(), Failure> {
        // A node that has gone may have left keys in the backend that no other has pulled yet.
        self.merge_all_shared(&*self.backend.lane()).await?;
        for partition in self.layout().slots.into()..self.store.partitions() {
            self.flush_part(partition, Duration::ZERO).await?;
        }
        Ok(())
    }

    /// Flushes one partition of the store. Returns false if its slot changed hands meanwhile.
    async fn flush_part(self: &Arc<Self>, index: usize, until: Duration) -> Result<bool, Failure> {
        loop {
            let flushed =
                self.offload(move |store, now_ms| store.flush_partition(index, now_ms)).await?;
            self.note_write();
            match flushed {
                Ok(is_whole) => return Ok(is_whole),
                Err(Blocked::NotLoaded(place)) => {
                    self.operate(Some(place), |_| self.store.admit(place)).await?;
                }
                Err(_) if self.clock.elapsed() < until => tokio::time::sleep(LOOK_EVERY).await,
                Err(_) => return Err(Failure::unavailable("slots are still loading")),
            }
        }
    }
}
