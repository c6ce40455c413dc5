//! Acknowledgements and changes to deadlines. Those that arrive together share one commit.

use tokio::sync::oneshot;

use super::{Attached, Turn};
use crate::error::Result;
use crate::message::AckId;
use crate::progress::Verdict;

pub struct Batch {
    ids: Vec<AckId>,
    verdict: Verdict,
    /// When it arrived. The wait for its turn must not cost a subscriber its lease.
    arrived_ms: u64,
    reply: oneshot::Sender<Result<Vec<AckId>>>,
}

impl Attached {
    /// Returns the ids whose deliveries no longer stood.
    pub async fn settle(&self, ids: Vec<AckId>, verdict: Verdict) -> Result<Vec<AckId>> {
        let (reply, mut replied) = oneshot::channel();
        let batch = Batch { ids, verdict, arrived_ms: self.now_ms(), reply };
        {
            let mut waiting = self.feed.verdicts.lock();
            waiting.retain(|batch| !batch.reply.is_closed());
            waiting.push(batch);
        }
        let turn = tokio::select! {
            biased;
            outcome = &mut replied => return outcome.unwrap_or_else(|_| Err(self.cut_short())),
            turn = self.feed.lock() => turn?,
        };
        let batches = std::mem::take(&mut *self.feed.verdicts.lock());
        let outcome = self.commit_all(turn, &batches).await;
        for (index, batch) in batches.into_iter().enumerate() {
            let own = outcome.as_ref().map(|stale| stale[index].clone()).map_err(Clone::clone);
            let _ = batch.reply.send(own);
        }
        self.feed.nudge.send_replace(());
        replied.await.unwrap_or_else(|_| Err(self.cut_short()))
    }

    fn cut_short(&self) -> crate::error::ApiError {
        self.feed.busy().after_an_effect()
    }

    async fn commit_all(&self, mut turn: Turn<'_>, batches: &[Batch]) -> Result<Vec<Vec<AckId>>> {
        let rules = self.rules();
        loop {
            let mut draft = turn.begin().await?;
            let apply = |it: &Batch| draft.settle(&it.ids, it.verdict, &rules, it.arrived_ms);
            let stale = batches.iter().map(apply).collect();
            if turn.commit(draft).await? {
                return Ok(stale);
            }
        }
    }
}
