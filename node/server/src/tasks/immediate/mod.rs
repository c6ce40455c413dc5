//! The task host: appends events to their topics, and runs the immediate tasks over them.

mod append;
mod erase;
mod joining;
mod partition;
mod publisher;
mod running;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use roost_backend::{Backend, Trouble};
use roost_model::Claim;
use tokio::sync::mpsc;
use tokio::time::timeout;

use self::publisher::Publication;
pub use self::publisher::{Publisher, Terms};
use self::running::Running;
use super::board::{Board, Placement};
use super::progress::MARK_EVERY;
use crate::core::Core;

const TICK: Duration = Duration::from_millis(25);
/// With no window open, a tick only drops the engines of lost slots.
const IDLE_TICK: Duration = Duration::from_secs(1);
const STATUS_EVERY: Duration = Duration::from_millis(200);
/// While the next version of a task waits for the marks.
const MARK_ENDS_EVERY: Duration = Duration::from_millis(100);
const MAX_WAITING_PUBLICATIONS: usize = 4096;
/// Publications are gathered into one call until it holds this many events.
const EVENTS_PER_CALL: usize = 2000;

pub struct TaskHost {
    core: Arc<Core>,
    board: Arc<Board>,
    backend: Arc<dyn Backend>,
    publications: mpsc::Receiver<Publication>,
    running: Vec<Running>,
    /// The open slots at the last tick.
    claims: Vec<Claim>,
    /// `None` while the board shows how the tasks are doing.
    status_due: Option<Duration>,
    marks_due: Duration,
    end_marks_due: Duration,
    trouble: Trouble,
}

impl TaskHost {
    pub fn new(core: Arc<Core>, board: Arc<Board>) -> (Self, Publisher) {
        let (sender, publications) = mpsc::channel(MAX_WAITING_PUBLICATIONS);
        let publisher = Publisher::new(core.clone(), sender);
        let (backend, trouble) = (core.backend.lane(), Trouble::new("keep up with the topics"));
        let (running, claims, status_due, marks_due, end_marks_due) = Default::default();
        let mut host = Self {
            core,
            board,
            backend,
            publications,
            running,
            claims,
            status_due,
            marks_due,
            end_marks_due,
            trouble,
        };
        host.follow_board();
        (host, publisher)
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
                let (publications, erasures) = self.erase_users_of(publications).await;
                self.publish(publications).await;
                drop(erasures);
                next_tick = next_tick.min(self.core.clock.elapsed() + TICK);
            }
            if self.core.clock.elapsed() >= next_tick {
                let is_idle = self.tick();
                next_tick = self.core.clock.elapsed() + if is_idle { IDLE_TICK } else { TICK };
                is_catching_up = true;
            }
            if self.send_streams().await {
                next_tick = next_tick.min(self.core.clock.elapsed() + TICK);
            }
            self.mark_progress().await;
            if is_catching_up {
                is_catching_up = self.catch_up_a_little().await;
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

    /// Follows the tasks and slots that the node holds, and lets time pass in their windows. Says
    /// whether there is nothing to do until the next event.
    fn tick(&mut self) -> bool {
        self.follow_board();
        self.claims = self.core.slots.claims_where(|state| state.is_open());
        let (now, now_ms) = (self.core.clock.elapsed(), self.core.clock.wall_ms());
        let posts = self.status_due.take_if(|due| *due <= now).is_some();
        let mut is_idle = self.status_due.is_none();
        for running in &mut self.running {
            running.keep_only(&self.claims);
            running.end_stop_if_over(&self.core, &self.claims);
            is_idle &= !running.lacks_engines(&self.claims);
            for partition in running.partitions.values_mut() {
                partition.advance(&self.core, now_ms, &mut running.outbox);
                is_idle &= partition.is_idle();
            }
            running.follow_budget(&self.core);
            if posts || self.claims.is_empty() {
                running.post_status(&self.claims);
            }
        }
        if !is_idle && self.status_due.is_none() {
            self.note_activity();
        }
        self.finish_rebuilding();
        is_idle
    }

    fn note_activity(&mut self) {
        self.status_due.get_or_insert(self.core.clock.elapsed() + STATUS_EVERY);
    }

    /// An edited task's features stay until its new version has caught up. A removed one's go.
    fn follow_board(&mut self) {
        let deployment = self.board.current();
        let gone = self.running.extract_if(.., |running| !deployment.holds(&running.deployed));
        let mut retired: BTreeMap<_, _> =
            gone.map(|old| (old.deployed.task.name().to_owned(), old.retire(&self.core))).collect();
        for deployed in deployment.tasks.values().filter(|it| it.placement == Placement::Immediate)
        {
            if self.running.iter().all(|running| !Arc::ptr_eq(&running.deployed, deployed)) {
                let mut inherited = retired.remove(deployed.task.name()).unwrap_or_default();
                self.claims.iter().for_each(|claim| _ = inherited.entry(*claim).or_default());
                self.running.push(Running::new(
                    deployed.clone(),
                    inherited,
                    self.board.memory.clone(),
                ));
            }
        }
        for (claim, mut removals) in deployment.only_removed(retired) {
            removals.store_own(&self.core, claim);
        }
    }

    /// Tells the core of the slots whose features are up to date.
    fn finish_rebuilding(&self) {
        for claim in self.core.slots.claims_where(|state| state.is_rebuilding) {
            let is_done = |running: &Running| {
                running.is_backfill(claim) || !running.is_behind(&self.core, claim)
            };
            if self.running.iter().all(is_done) {
                self.core.finish_rebuilding(claim);
            }
        }
    }

    /// Slots that have just come go before a new task's backfill. Returns whether to go on.
    async fn catch_up_a_little(&mut self) -> bool {
        let pairs =
            self.claims.iter().flat_map(|claim| (0..self.running.len()).map(|task| (task, *claim)));
        let mut behind =
            pairs.filter(|(task, claim)| self.running[*task].is_behind(&self.core, *claim));
        let urgent = behind.clone().find(|(task, claim)| !self.running[*task].is_backfill(*claim));
        let Some((task, claim)) = urgent.or_else(|| behind.next()) else {
            self.finish_rebuilding();
            return false;
        };
        self.note_activity();
        let stepped = self.running[task].catch_up(&self.core, &*self.backend, claim).await;
        self.trouble.note(stepped).is_some()
    }

    async fn mark_progress(&mut self) {
        if self.running.iter().any(|running| !running.outbox.is_empty()) {
            return;
        }
        let (now, now_ms) = (self.core.clock.elapsed(), self.core.clock.wall_ms());
        let is_due = self.marks_due <= now;
        if is_due {
            self.marks_due = now + MARK_EVERY;
        }
        let ends_due = self.end_marks_due <= now;
        for running in &mut self.running {
            if ends_due && running.has_ended(now_ms) {
                self.end_marks_due = now + MARK_ENDS_EVERY;
            } else if !is_due {
                continue;
            }
            // Without a mark, the next owner only repeats more.
            let _ = running.mark_progress(&self.core, &*self.backend).await;
        }
    }
}
