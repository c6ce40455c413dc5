//! The task host: appends events to their topics, and runs the tasks over them, an engine a slot.

mod partition;
mod publisher;
mod replay;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use roost_backend::{Append, Appended, Backend, Result};
use roost_jsflow::TaskSet;
use roost_model::wire::Published;
use roost_model::{Claim, Slot};
use roost_net::Failure;
use tokio::sync::mpsc;
use tokio::time::timeout;

use self::partition::Partition;
use self::publisher::Publication;
pub use self::publisher::Publisher;
use crate::core::{Core, Trouble};

const TICK: Duration = Duration::from_millis(25);
/// With no window open, a tick only drops the engines of lost slots.
const IDLE_TICK: Duration = Duration::from_secs(1);
const MAX_WAITING_PUBLICATIONS: usize = 4096;
/// Publications are gathered into one call until it holds this many events.
const EVENTS_PER_CALL: usize = 1000;

pub struct TaskHost {
    core: Arc<Core>,
    tasks: Arc<TaskSet>,
    backend: Arc<dyn Backend>,
    publications: mpsc::Receiver<Publication>,
    partitions: BTreeMap<Slot, Partition>,
    trouble: Trouble,
}

impl TaskHost {
    pub fn new(core: Arc<Core>, tasks: Arc<TaskSet>) -> (Self, Publisher) {
        let (sender, publications) = mpsc::channel(MAX_WAITING_PUBLICATIONS);
        let publisher = Publisher::new(core.clone(), sender);
        let (backend, trouble) = (core.backend.lane(), Trouble::new("keep up with the topics"));
        (
            Self { core, tasks, backend, publications, partitions: BTreeMap::new(), trouble },
            publisher,
        )
    }

    /// Runs until the publishers are gone.
    pub async fn run(mut self) {
        let mut next_tick = Duration::ZERO;
        let mut is_catching_up = false;
        loop {
            let until_tick = next_tick.saturating_sub(self.core.clock.elapsed());
            let first = match is_catching_up {
                true => self.publications.try_recv().ok(),
                false => tokio::select! {
                    biased;
                    first = self.publications.recv() => match first {
                        None => return,
                        first => first,
                    },
                    _ = timeout(until_tick, self.core.slot_to_rebuild.notified()) => {
                        next_tick = Duration::ZERO;
                        None
                    }
                },
            };
            if let Some(first) = first {
                let publications = self.gather(first);
                self.publish(publications).await;
                next_tick = next_tick.min(self.core.clock.elapsed() + TICK);
            }
            if self.core.clock.elapsed() >= next_tick {
                self.tick();
                let is_idle = self.partitions.values().all(Partition::is_idle);
                next_tick = self.core.clock.elapsed() + if is_idle { IDLE_TICK } else { TICK };
                is_catching_up = true;
            }
            if self.send_streams().await {
                next_tick = next_tick.min(self.core.clock.elapsed() + TICK);
            }
            if is_catching_up {
                is_catching_up = self.catch_up_one().await;
                tokio::task::yield_now().await;
            }
        }
    }

    fn gather(&mut self, first: Publication) -> Vec<Publication> {
        let mut events = first.events();
        let mut gathered = vec![first];
        while events < EVENTS_PER_CALL
            && let Ok(next) = self.publications.try_recv()
        {
            events += next.events();
            gathered.push(next);
        }
        // A caller who has given up was told that the outcome is unknown; spare the backend.
        gathered.retain(|publication| !publication.reply.is_closed());
        gathered
    }

    /// Follows the slots that the node holds, and lets time pass in their windows.
    fn tick(&mut self) {
        let claims = self.core.slots.claims_where(|state| state.is_open());
        self.partitions.retain(|_, partition| claims.binary_search(&partition.claim).is_ok());
        let now_ms = self.core.clock.wall_ms();
        for claim in claims {
            self.partition(claim).advance(now_ms);
        }
    }

    fn partition(&mut self, claim: Claim) -> &mut Partition {
        let fresh = || Partition::new(self.core.clone(), self.tasks.clone(), claim);
        let partition = self.partitions.entry(claim.slot).or_insert_with(fresh);
        if partition.claim.epoch < claim.epoch {
            *partition = fresh();
        }
        partition
    }

    /// Returns whether it is worth trying for another.
    async fn catch_up_one(&mut self) -> bool {
        let now = self.core.clock.elapsed();
        let Some(partition) = self.partitions.values_mut().find(|p| p.is_behind(now)) else {
            return false;
        };
        self.trouble.note(partition.catch_up(&*self.backend).await).is_some()
    }

    async fn publish(&mut self, mut publications: Vec<Publication>) {
        let appends: Vec<Append> =
            publications.iter_mut().flat_map(|p| std::mem::take(&mut p.appends)).collect();
        let appended = self.append_and_feed(appends).await;
        let mut results = match &appended {
            Ok(results) => Ok(results.iter()),
            Err(error) => Err(Failure::unknown(StatusCode::SERVICE_UNAVAILABLE, error.to_string())),
        };
        for Publication { tickets, reply, .. } in publications {
            let published = results.as_mut().map_err(|failure| failure.clone()).map(|results| {
                let mut published = Published::default();
                for (ticket, result) in tickets.iter().zip(results) {
                    match result {
                        Appended::Fenced => published.refused.push(ticket.claim().slot),
                        Appended::Done { fresh, .. } => {
                            let accepted = fresh.iter().filter(|&&is_fresh| is_fresh).count();
                            published.accepted += accepted as u64;
                            published.duplicates += (fresh.len() - accepted) as u64;
                        }
                    }
                }
                published
            });
            let _ = reply.send(published);
        }
    }

    /// When this succeeds, the tasks have seen every event that the appends hold.
    async fn append_and_feed(&mut self, mut appends: Vec<Append>) -> Result<Vec<Appended>> {
        let claims: Vec<Claim> = appends.iter().map(|append| append.claim).collect();
        let now_ms = self.core.clock.wall_ms();
        for append in &mut appends {
            append.claim.epoch = self.core.fence_epoch(append.claim.epoch);
            append.events.iter_mut().for_each(|event| event.received_ms = now_ms);
        }
        let results = match self.backend.topics().append(&appends).await {
            Ok(results) => results,
            Err(error) => {
                claims.iter().for_each(|&claim| self.partition(claim).doubt_the_log());
                return Err(error);
            }
        };
        for ((append, result), &claim) in appends.iter().zip(&results).zip(&claims) {
            if let Appended::Done { head, fresh } = result {
                self.partition(claim).feed(append, *head, fresh);
            }
        }
        let (backend, now) = (self.backend.clone(), self.core.clock.elapsed());
        if results.contains(&Appended::Fenced) {
            // A node that ships nothing has no other way to learn that its fences were lost.
            self.trouble.note(self.core.restore_fences(&*backend).await);
        }
        for claim in claims {
            let partition = self.partition(claim);
            if partition.is_behind(now) {
                partition.catch_up(&*backend).await?;
            }
        }
        Ok(results)
    }

    /// Appends what reached `tostream`, which further tasks may read. Says whether there was any.
    async fn send_streams(&mut self) -> bool {
        let appends: Vec<Append> =
            self.partitions.values_mut().flat_map(Partition::take_outbox).collect();
        if appends.is_empty() {
            return false;
        }
        let slots: Vec<Slot> = appends.iter().map(|append| append.claim.slot).collect();
        let appended = self.append_and_feed(appends).await;
        let failed = |index: usize| match &appended {
            Ok(results) => results[index] == Appended::Fenced,
            Err(_) => true,
        };
        // Rather than keep records for as long as the backend is away, let a replay make them anew.
        for (_, slot) in slots.iter().enumerate().filter(|(index, _)| failed(*index)) {
            self.partitions.remove(slot);
        }
        self.trouble.note(appended);
        true
    }
}
