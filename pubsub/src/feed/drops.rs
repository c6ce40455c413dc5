//! The account of what retention took before it was acknowledged.

use roost_model::{Clock, Slot, SystemClock};

use super::Attached;
use crate::error::Result;
use crate::progress::Progress;

const LOG_DROPS_EVERY_MS: u64 = 10_000;

impl Attached {
    pub async fn count_drops(&self) -> Result<()> {
        let tails = self.feed.backend.topics().tails(&self.topic).await?;
        let (rules, now_ms) = (self.rules(), SystemClock.wall_ms());
        let unlogged = self.feed.change(|draft| {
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

impl Progress {
    /// The drops that the caller must log once this is committed.
    pub fn claim_unlogged_drops(&mut self, now_ms: u64) -> u64 {
        let unlogged = self.summary().dropped - self.summary().logged_drops;
        if unlogged == 0 || now_ms < self.summary().logged_ms + LOG_DROPS_EVERY_MS {
            return 0;
        }
        let summary = self.summary_mut();
        (summary.logged_drops, summary.logged_ms) = (summary.dropped, now_ms);
        unlogged
    }
}
