//! Appends what publishers and tasks send, and feeds it to the tasks.

use std::collections::BTreeMap;

use roost_backend::{Append, Appended, BackendError, Result};
use roost_model::{Area, Claim};

use super::TaskHost;
use super::partition::MAX_OUTBOX_BYTES;

impl TaskHost {
    /// The tasks have then seen the events of every append that has not failed, but for those tasks
    /// that still backfill.
    pub(super) async fn append_and_feed(&mut self, appends: Vec<Append>) -> Result<Vec<Appended>> {
        self.note_activity();
        let claims: Vec<Claim> = appends.iter().map(|append| append.claim).collect();
        let (mut results, mut failed) = (self.append(appends).await?, BTreeMap::new());
        for (claim, result) in claims.into_iter().zip(&mut results) {
            let shard = self.node.layout().shard_of(Area::Slot(claim.slot));
            if let Appended::Failed(error) = result {
                failed.insert(shard, error.clone());
            } else if !failed.contains_key(&shard)
                && let Err(error) = self.catch_up_with(claim).await
            {
                failed.insert(shard, error);
            }
            // Each further call to a silent shard would take its whole timeout.
            if let Some(error) = failed.get(&shard) {
                *result = Appended::Failed(error.clone());
            }
        }
        Ok(results)
    }

    async fn catch_up_with(&mut self, claim: Claim) -> Result<()> {
        for task in 0..self.tasks.len() {
            while self.tasks[task].holds_up(claim) {
                if self.tasks[task].outbox.bytes >= MAX_OUTBOX_BYTES {
                    self.send_outbox(task).await?;
                }
                self.tasks[task].catch_up(&*self.backend, claim).await?;
            }
        }
        Ok(())
    }

    /// Feeds the engines that are up to date.
    async fn append(&mut self, mut appends: Vec<Append>) -> Result<Vec<Appended>> {
        let results = self.node.append(&*self.backend, &mut appends).await;
        let now_ms = self.node.clock().wall_ms();
        for (index, append) in appends.into_iter().enumerate() {
            let engines = self.tasks.iter_mut().filter_map(|task| task.partition(append.claim));
            match results.as_ref().map(|results| &results[index]) {
                Ok(Appended::Done { head, outcomes }) => {
                    for (partition, outbox) in engines {
                        partition.feed(&append, (*head, outcomes), outbox);
                    }
                    self.registry.taps.feed(append, (*head, outcomes), now_ms);
                }
                Ok(Appended::Fenced) => {}
                Ok(Appended::Full) if !append.events.is_empty() => {}
                // An empty append stands for events that the node has appended itself.
                Ok(Appended::Full | Appended::Failed(_)) | Err(_) => {
                    engines.for_each(|(it, _)| it.schedule_recheck(self.node.clock().elapsed()))
                }
            }
        }
        self.tasks.iter_mut().for_each(|task| task.follow_budget());
        results
    }

    /// Appends what reached `tostream`, which further tasks may read. Says whether there was any.
    pub(super) async fn send_streams(&mut self) -> bool {
        let mut was_any = false;
        while let Some(task) = self.tasks.iter().position(|task| !task.outbox.is_empty()) {
            was_any = true;
            let sent = self.send_outbox(task).await;
            self.log.note(sent);
        }
        was_any
    }

    async fn send_outbox(&mut self, task: usize) -> Result<()> {
        self.tasks[task].follow_budget();
        let appends = self.tasks[task].take_appends();
        let claims: Vec<Claim> = appends.iter().map(|append| append.claim).collect();
        let results = self.append(appends).await;
        let is_done =
            |at: usize| results.as_ref().is_ok_and(|all| matches!(all[at], Appended::Done { .. }));
        let failed = Vec::from_iter((0..claims.len()).filter(|at| !is_done(*at)));
        // Rather than keep records for as long as the backend is away, let a replay make them anew.
        failed.iter().for_each(|at| drop(self.tasks[task].partitions.remove(&claims[*at].slot)));
        let cause = match results? {
            _ if failed.is_empty() => return Ok(()),
            all if all.contains(&Appended::Full) => "the log is full",
            all if all.contains(&Appended::Fenced) => "a slot's fence has moved",
            _ => "a queue shard has failed",
        };
        Err(BackendError::Unavailable(cause.into()))
    }
}
