//! Keeps the users' states: rebuilds the slots that come, lets time pass, and makes checkpoints.

mod checkpoints;
mod refresh;
mod replay;
mod status;
mod sweep;
mod tasks;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use roost_backend::Backend;
use roost_failure::{Failure, LogLimiter};
use roost_model::{Claim, Stored};
use tokio::time::sleep;

use self::checkpoints::Checkpointer;
use self::tasks::Tasks;
use super::record::SlotRecord;
use super::slot::SlotTasks;
use super::slots::Slots;
use crate::registry::TaskRegistry;

/// Time passes in the windows at most this often.
const TICK: Duration = Duration::from_millis(20);
/// With no timer set, a tick only drops the lanes of lost slots, and posts the tasks' status.
const IDLE_TICK: Duration = Duration::from_secs(1);
/// The status takes a pass over every lane, which is too much for the end of each job.
const POST_DURING_JOBS: Duration = Duration::from_millis(50);
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// Work that can wait gives the shipper and the eviction this long to make room.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(1);

pub struct Keeper {
    slots: Arc<Slots>,
    registry: Arc<TaskRegistry>,
}

/// Work on one slot that calls the backend.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    /// A replay that publishers wait for.
    Recovery,
    Backfill,
    Sweep,
}

impl Job {
    /// A recovery mostly waits for the backend, where more at once would only delay other users.
    fn most_at_once(self) -> usize {
        if self == Self::Recovery { 8 } else { 4 }
    }

    fn is_needed(self, slot: &SlotTasks, now_ms: u64) -> bool {
        match self {
            Self::Sweep => sweep::next(slot, now_ms).is_some(),
            _ => slot.lanes.iter().any(|lane| replay::is_wanted(lane, self == Self::Backfill)),
        }
    }
}

type Finished = ((Job, Claim), Result<(), Failure>);

impl Keeper {
    pub(super) fn new(slots: Arc<Slots>, registry: Arc<TaskRegistry>) -> Self {
        Self { slots, registry }
    }

    /// Runs for ever, on a thread that no publisher needs.
    pub async fn run(self) {
        let checkpointer = Checkpointer::new(&self.slots);
        tokio::join!(checkpointer.run(), self.keep(&checkpointer));
    }

    async fn keep(&self, checkpointer: &Checkpointer<'_>) {
        let (Self { slots, registry }, node) = (self, &self.slots.node);
        let (backend, mut log) =
            (node.backend().lane(), LogLimiter::new("keep up with the topics"));
        let (mut tasks, mut jobs, mut busy) =
            (Tasks::default(), FuturesUnordered::new(), BTreeSet::new());
        let (mut reading, mut next_post, mut has_hurried) =
            (Fuse::terminated(), Duration::ZERO, false);
        loop {
            slots.close_lost();
            let (running, claims) = (tasks.follow(registry, slots), node.open_slots());
            let (mut unread, mut wanted, mut pause) = (Vec::new(), Vec::new(), IDLE_TICK);
            for &claim in &claims {
                if let Some(mut slot) = slots.open(claim) {
                    unread.extend(slot.record.is_none().then_some(claim));
                    if slot.running.as_ref().is_none_or(|own| !Arc::ptr_eq(own, &running)) {
                        slot.follow(&running, slots.now_ms());
                        checkpointer.hurry();
                    }
                    if slot.recheck_at.take_if(|at| *at <= node.clock().elapsed()).is_some() {
                        slot.lanes.iter_mut().for_each(|lane| lane.fall_behind(slots.now_ms()));
                    }
                }
                pause = pause.min(refresh::let_time_pass(slots, claim));
                let Some(slot) = slots.lock(claim).filter(|_| !node.is_stalled(claim.slot)) else {
                    continue;
                };
                let needed = [Job::Recovery, Job::Backfill, Job::Sweep].into_iter();
                let needed = needed.filter(|job| job.is_needed(&slot, slots.now_ms()));
                wanted.extend(needed.map(|job| (!slot.is_awaited, job, claim)));
            }
            wanted.sort_unstable();
            for (_, job, claim) in wanted {
                let at_work = busy.iter().filter(|(own, _)| *own == job).count();
                if at_work < job.most_at_once() && busy.insert((job, claim)) {
                    jobs.push(self.work(&*backend, job, claim));
                }
            }
            if reading.is_terminated() && !unread.is_empty() {
                reading = self.read_records(&*backend, unread).boxed().fuse();
            }
            let until_post = next_post.saturating_sub(node.clock().elapsed());
            if jobs.is_empty() || until_post.is_zero() {
                let posted = status::post(slots, registry, &running, &claims);
                // Only once, as each failed round wakes the keeper and would be hurried again.
                if posted.awaits_checkpoint && !has_hurried {
                    checkpointer.hurry();
                }
                (pause, has_hurried) = (pause.min(posted.next_in), posted.awaits_checkpoint);
                next_post = node.clock().elapsed() + POST_DURING_JOBS;
            } else {
                pause = pause.min(until_post);
            }
            slots.progress.notify_waiters();
            tokio::task::yield_now().await;
            let mut finish = |(job, outcome): Finished| {
                busy.remove(&job);
                log.note(outcome);
            };
            tokio::select! {
                biased;
                Some(finished) = jobs.next() => {
                    finish(finished);
                    std::iter::from_fn(|| jobs.next().now_or_never()?).for_each(finish);
                }
                read = &mut reading => drop(log.note(read)),
                () = slots.wake_keeper.notified() => {}
                () = node.slots_gained() => {}
                () = registry.changed.notified() => {}
                () = sleep(pause) => {}
            }
        }
    }

    fn work<'k>(
        &'k self,
        backend: &'k dyn Backend,
        job: Job,
        claim: Claim,
    ) -> BoxFuture<'k, Finished> {
        Box::pin(async move {
            let outcome = match job {
                Job::Sweep => sweep::run(&self.slots, backend, claim).await,
                _ => replay::run(&self.slots, backend, claim, job == Job::Backfill).await,
            };
            if outcome.is_err() {
                sleep(RETRY_AFTER).await;
            }
            ((job, claim), outcome)
        })
    }

    async fn read_records(&self, backend: &dyn Backend, claims: Vec<Claim>) -> Result<(), Failure> {
        let keys = Vec::from_iter(claims.iter().map(|claim| SlotRecord::key(claim.slot)));
        let read = async {
            let stored = backend.checkpoints().get_all(&keys).await?;
            for (claim, bytes) in claims.into_iter().zip(stored) {
                let record = bytes.map(|bytes| SlotRecord::decode(&bytes)).transpose();
                let record = record.map_err(roost_backend::BackendError::from)?.unwrap_or_default();
                if let Some(mut slot) = self.slots.lock(claim).filter(|slot| slot.record.is_none())
                {
                    (slot.home.sequence, slot.record) = (record.sequence, Some(record));
                }
            }
            Ok(())
        };
        let outcome: Result<(), Failure> = read.await;
        if outcome.is_err() {
            sleep(RETRY_AFTER).await;
        }
        outcome
    }
}

/// Lets the store's unshipped writes and its memory come down, up to a limit.
async fn wait_for_room(slots: &Slots) {
    let room = async {
        while slots.node.is_short_of_room() {
            sleep(Duration::from_millis(2)).await;
        }
    };
    let _ = tokio::time::timeout(WAIT_FOR_ROOM, room).await;
}
