//! Appends what publishers and tasks send, and feeds it to the tasks.

use roost_backend::{Append, Appended, BackendError, Result};
use roost_model::Claim;

use super::TaskHost;
use super::partition::MAX_OUTBOX_BYTES;

impl TaskHost {
    /// When this succeeds, the tasks have seen every event that the appends hold, but for those
    /// that still backfill.
    pub(super) async fn append_and_feed(&mut self, appends: Vec<Append>) -> Result<Vec<Appended>> {
        self.note_activity();
        let mut claims: Vec<Claim> = appends.iter().map(|append| append.claim).collect();
        let results = self.append(appends).await?;
        claims.dedup();
        for (claim, task) in claims
            .into_iter()
            .flat_map(|claim| (0..self.running.len()).map(move |task| (claim, task)))
            .collect::<Vec<_>>()
        {
            while self.running[task].is_behind(&self.node, claim)
                && !self.running[task].is_backfill(claim)
            {
                if self.running[task].outbox.bytes >= MAX_OUTBOX_BYTES {
                    self.send_outbox(task).await?;
                }
                self.running[task].catch_up(&self.node, &*self.backend, claim).await?;
            }
        }
        Ok(results)
    }

    /// Feeds the engines that are up to date.
    async fn append(&mut self, mut appends: Vec<Append>) -> Result<Vec<Appended>> {
        let results = self.node.append(&*self.backend, &mut appends).await;
        let now_ms = self.node.clock().wall_ms();
        for (index, append) in appends.into_iter().enumerate() {
            for (partition, outbox) in
                self.running.iter_mut().filter_map(|running| running.partition(append.claim))
            {
                match results.as_ref().map(|results| &results[index]) {
                    Ok(Appended::Done { head, fates }) => {
                        partition.feed(&self.node, &append, (*head, fates), outbox)
                    }
                    Ok(Appended::Fenced | Appended::Full) => {}
                    Err(_) => partition.doubt_the_log(self.node.clock().elapsed()),
                }
            }
            if let Ok(Appended::Done { head, fates }) = results.as_ref().map(|all| &all[index]) {
                self.registry.taps.feed(append, (*head, fates), now_ms);
            }
        }
        self.running.iter_mut().for_each(|running| running.follow_budget(&self.node));
        results
    }

    /// Appends what reached `tostream`, which further tasks may read. Says whether there was any.
    pub(super) async fn send_streams(&mut self) -> bool {
        let mut was_any = false;
        while let Some(task) = self.running.iter().position(|running| !running.outbox.is_empty()) {
            was_any = true;
            let sent = self.send_outbox(task).await;
            self.log.note(sent);
        }
        was_any
    }

    async fn send_outbox(&mut self, task: usize) -> Result<()> {
        self.running[task].follow_budget(&self.node);
        let appends = self.running[task].take_appends();
        let claims: Vec<Claim> = appends.iter().map(|append| append.claim).collect();
        let results = self.append(appends).await;
        let has_failed = |index: usize| {
            !results.as_ref().is_ok_and(|all| matches!(all[index], Appended::Done { .. }))
        };
        let failed = Vec::from_iter((0..claims.len()).filter(|index| has_failed(*index)));
        // Rather than keep records for as long as the backend is away, let a replay make them anew.
        failed
            .iter()
            .for_each(|index| drop(self.running[task].partitions.remove(&claims[*index].slot)));
        match results? {
            _ if failed.is_empty() => Ok(()),
            all if all.contains(&Appended::Full) => {
                Err(BackendError::Unavailable("the log is full".into()))
            }
            _ => Err(BackendError::Unavailable("a slot's fence has moved".into())),
        }
    }
}
