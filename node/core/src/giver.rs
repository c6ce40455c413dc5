//! The old owner's side of a warm move.

use roost_failure::Failure;
use roost_model::wire::MoveStep;
use roost_model::{Claim, Entry, Session};

use crate::Core;
use crate::slots::Phase;

impl Core {
    /// Answers a slot's taker. Only the last step has entries.
    pub async fn answer_taker(&self, claim: Claim, step: MoveStep) -> Result<Vec<Entry>, Failure> {
        self.check_slot(claim.slot)?;
        let answered = match step {
            MoveStep::Prepare { taker } => self.prepare(claim, taker).await.map(|()| Vec::new()),
            MoveStep::Release => {
                let mut state = self.slots.lock(claim.slot);
                if state.epoch == claim.epoch {
                    state.leaves_at = Some(self.clock.elapsed());
                }
                Ok(Vec::new())
            }
            MoveStep::HandOver => self.hand_over_slot(claim),
        };
        self.slots_changed.notify_one();
        answered
    }

    async fn prepare(&self, claim: Claim, taker: Session) -> Result<(), Failure> {
        let since = self.since();
        {
            let mut state = self.slots.lock(claim.slot);
            if !self.store.keep_changes(claim) {
                return Err(not_kept());
            }
            if state.taker.replace(taker).is_none() {
                state.leaves_at = Some(self.clock.elapsed() + self.settings.timeouts.drain);
            }
        }
        self.confirm(since, &[self.store.all_writes(self.shard_of_slot(claim.slot))]).await
    }

    fn hand_over_slot(&self, claim: Claim) -> Result<Vec<Entry>, Failure> {
        let mut state = self.slots.lock(claim.slot);
        let is_released = matches!(state.phase, Phase::Released | Phase::Yielded { .. });
        if !is_released || state.epoch != claim.epoch {
            return Err(not_kept());
        }
        let changes = self.store.take_changes(claim);
        self.drop_slot(claim.slot, &mut state);
        changes.ok_or_else(not_kept)
    }
}

fn not_kept() -> Failure {
    Failure::conflict("its giver has not kept its changes")
}
