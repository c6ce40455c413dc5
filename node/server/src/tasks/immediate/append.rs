//! Appends what publishers and tasks send, and feeds it to the tasks.

use roost_backend::{Append, Appended, BackendError, Result};
use roost_model::Claim;
use roost_net::Failure;

use super::TaskHost;
use super::joining::join;
use super::partition::MAX_OUTBOX_BYTES;
use super::publisher::Publication;

impl TaskHost {
    pub(super) async fn publish(&mut self, mut publications: Vec<Publication>) {
        let (appends, shares) = join(publications.iter_mut().flat_map(|it| it.appends.drain(..)));
        let answers = self.append_and_feed(appends).await;
        let appended = answers.map(|all| shares.into_iter().map(move |share| share.of(&all)));
        let mut appended = appended.map_err(|error| Failure::from(error).after_an_effect());
        for Publication { tickets, reply, .. } in publications {
            let own = appended.as_mut().map(|all| all.take(tickets.len()).collect());
            let _ = reply.send(own.map_err(|failure| failure.clone()));
        }
    }

    /// When this succeeds, the tasks have seen every event that the appends hold, but for those
    /// that still backfill.
    async fn append_and_feed(&mut self, appends: Vec<Append>) -> Result<Vec<Appended>> {
        self.note_activity();
        let mut claims: Vec<Claim> = appends.iter().map(|append| append.claim).collect();
        let results = self.append(appends).await?;
        claims.dedup();
        for (claim, task) in claims
            .into_iter()
            .flat_map(|claim| (0..self.running.len()).map(move |task| (claim, task)))
            .collect::<Vec<_>>()
        {
            while self.running[task].is_behind(&self.core, claim)
                && !self.running[task].is_backfill(claim)
            {
                if self.running[task].outbox.bytes >= MAX_OUTBOX_BYTES {
                    self.send_outbox(task).await?;
                }
                self.running[task].catch_up(&self.core, &*self.backend, claim).await?;
            }
        }
        Ok(results)
    }

    /// Feeds the engines that are up to date.
    async fn append(&mut self, mut appends: Vec<Append>) -> Result<Vec<Appended>> {
        let claims: Vec<Claim> = appends.iter().map(|append| append.claim).collect();
        let now_ms = self.core.clock.wall_ms();
        for append in &mut appends {
            append.claim.epoch = self.core.fence_epoch(append.claim.epoch);
            append.events.set_received_ms(now_ms);
        }
        let results = self.backend.topics().append(&appends).await;
        for (index, (append, claim)) in appends.into_iter().zip(claims).enumerate() {
            for (partition, outbox) in
                self.running.iter_mut().filter_map(|running| running.partition(claim))
            {
                match results.as_ref().map(|results| &results[index]) {
                    Ok(Appended::Done { head, fates }) => {
                        partition.feed(&self.core, &append, (*head, fates), outbox)
                    }
                    Ok(Appended::Fenced | Appended::Full) => {}
                    Err(_) => partition.doubt_the_log(self.core.clock.elapsed()),
                }
            }
            if let Ok(Appended::Done { head, fates }) = results.as_ref().map(|all| &all[index]) {
                self.board.taps.feed(append, claim, (*head, fates), now_ms);
            }
        }
        self.running.iter_mut().for_each(|running| running.follow_budget(&self.core));
        let results = results?;
        if results.contains(&Appended::Fenced) {
            // A node that ships nothing has no other way to learn that its fences were lost.
            self.trouble.note(self.core.restore_fences(&*self.backend).await);
        }
        Ok(results)
    }

    /// Appends what reached `tostream`, which further tasks may read. Says whether there was any.
    pub(super) async fn send_streams(&mut self) -> bool {
        let mut was_any = false;
        while let Some(task) = self.running.iter().position(|running| !running.outbox.is_empty()) {
            was_any = true;
            let sent = self.send_outbox(task).await;
            self.trouble.note(sent);
        }
        was_any
    }

    async fn send_outbox(&mut self, task: usize) -> Result<()> {
        self.running[task].follow_budget(&self.core);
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
