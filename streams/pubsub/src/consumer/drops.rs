//! The account of what retention took before it was acknowledged.

use roost_model::Slot;

use super::Consumer;
use crate::error::Result;

impl Consumer {
    pub async fn count_drops(&self) -> Result<()> {
        let tails = self.store.backend.topics().tails(&self.topic).await?;
        let (rules, now_ms) = (self.rules(), self.now_ms());
        let unlogged = self.store.change(|draft| {
            for (slot, &tail) in (0..).map(Slot).zip(&tails) {
                draft.drop_through(slot, tail, &rules, now_ms);
            }
            draft.claim_unlogged_drops(now_ms)
        });
        self.log_drops(unlogged.await?);
        Ok(())
    }

    pub fn log_drops(&self, messages: u64) {
        if messages > 0 {
            let (subscription, topic) = (&self.name, &self.topic);
            tracing::warn!(subscription, %topic, messages, "retention dropped unread messages");
        }
    }
}
