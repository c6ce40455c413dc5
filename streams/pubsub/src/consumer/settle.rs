//! Acknowledgements and changes to deadlines. Those that arrive together share one commit.

use roost_model::cursor::Verdict;
use tokio::sync::oneshot;

use super::{Consumer, Transaction};
use crate::error::Result;
use crate::message::AckId;

pub struct Batch {
    ids: Vec<AckId>,
    verdict: Verdict,
    /// When it arrived. The wait for its turn must not cost a subscriber its lease.
    arrived_ms: u64,
    reply: oneshot::Sender<Result<Vec<AckId>>>,
}

impl Consumer {
    /// Returns the ids whose deliveries no longer stood.
    pub async fn settle(&self, ids: Vec<AckId>, verdict: Verdict) -> Result<Vec<AckId>> {
        let (reply, mut replied) = oneshot::channel();
        let batch = Batch { ids, verdict, arrived_ms: self.now_ms(), reply };
        {
            let mut waiting = self.store.verdicts.lock();
            waiting.retain(|batch| !batch.reply.is_closed());
            waiting.push(batch);
        }
        let transaction = tokio::select! {
            biased;
            outcome = &mut replied => return outcome.unwrap_or_else(|_| Err(self.cut_short())),
            transaction = self.store.lock() => transaction?,
        };
        let batches = std::mem::take(&mut *self.store.verdicts.lock());
        let outcome = self.commit_all(transaction, &batches).await;
        for (index, batch) in batches.into_iter().enumerate() {
            let own = outcome.as_ref().map(|stale| stale[index].clone()).map_err(Clone::clone);
            let _ = batch.reply.send(own);
        }
        self.store.wakeup.send_replace(());
        replied.await.unwrap_or_else(|_| Err(self.cut_short()))
    }

    fn cut_short(&self) -> crate::error::ApiError {
        self.store.busy().after_an_effect()
    }

    async fn commit_all(
        &self,
        mut transaction: Transaction<'_>,
        batches: &[Batch],
    ) -> Result<Vec<Vec<AckId>>> {
        let rules = self.rules();
        loop {
            let mut draft = transaction.begin().await?;
            let apply = |it: &Batch| draft.settle(&it.ids, it.verdict, &rules, it.arrived_ms);
            let stale = batches.iter().map(apply).collect();
            if transaction.commit(draft).await? {
                return Ok(stale);
            }
        }
    }
}
