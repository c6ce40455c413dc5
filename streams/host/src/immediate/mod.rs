//! The task host: appends the events that tasks read, and runs the immediate tasks over them.

mod append;
mod erase;
mod partition;
mod task;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use roost_backend::Backend;
use roost_failure::LogLimiter;
use roost_jsflow::TaskSet;
use roost_model::Claim;
use roost_plugin::{AppendQueue, NodeHandle};
use tokio::sync::mpsc;
use tokio::time::sleep;

pub use self::erase::Eraser;
use self::erase::Erasure;
use self::task::ImmediateTask;
use super::progress::RAISE_EVERY;
use super::registry::TaskRegistry;

const TICK: Duration = Duration::from_millis(25);
/// With no window open, a tick only drops the engines of lost slots.
const IDLE_TICK: Duration = Duration::from_secs(1);
const STATUS_EVERY: Duration = Duration::from_millis(200);
/// An ended task raises its watermarks this often, as its next version waits for them.
const RAISE_ENDED_EVERY: Duration = Duration::from_millis(100);

pub struct TaskHost {
    node: Arc<NodeHandle>,
    registry: Arc<TaskRegistry>,
    backend: Arc<dyn Backend>,
    publications: AppendQueue,
    erasures: mpsc::Receiver<Erasure>,
    tasks: Vec<ImmediateTask>,
    /// The open slots at the last tick.
    claims: Vec<Claim>,
    /// `None` while the registry shows how the tasks are doing.
    status_due: Option<Duration>,
    watermarks_due: Duration,
    ended_watermarks_due: Duration,
    log: LogLimiter,
}

impl TaskHost {
    /// `from_files` are the tasks of `--tasks`.
    pub fn new(node: Arc<NodeHandle>, from_files: TaskSet) -> (Self, Eraser) {
        let (sender, publications) = AppendQueue::new();
        let (eraser, erasures) = Eraser::new(node.clone());
        let host = Self {
            registry: TaskRegistry::new(node.clone(), sender, from_files),
            backend: node.backend().lane(),
            node,
            publications,
            erasures,
            tasks: Vec::new(),
            claims: Vec::new(),
            status_due: None,
            watermarks_due: Duration::ZERO,
            ended_watermarks_due: Duration::ZERO,
            log: LogLimiter::new("keep up with the topics"),
        };
        (host, eraser)
    }

    pub(crate) fn registry(&self) -> Arc<TaskRegistry> {
        self.registry.clone()
    }

    /// Runs for ever.
    pub async fn run(mut self) {
        self.follow_registry();
        let mut next_tick = Duration::ZERO;
        let mut is_catching_up = false;
        loop {
            let until_tick = next_tick.saturating_sub(self.node.clock().elapsed());
            let (mut published, mut erasure) = (None, None);
            if !is_catching_up {
                tokio::select! {
                    biased;
                    next = self.publications.next() => published = Some(next),
                    Some(next) = self.erasures.recv() => erasure = Some(next),
                    () = self.node.slots_gained() => next_tick = Duration::ZERO,
                    () = self.registry.changed.notified() => next_tick = Duration::ZERO,
                    () = sleep(until_tick) => next_tick = Duration::ZERO,
                }
            }
            // Each kind gets its turn, so that neither starves the other.
            if let Some(erasure) = erasure.or_else(|| self.erasures.try_recv().ok()) {
                self.erase(erasure).await;
                next_tick = next_tick.min(self.node.clock().elapsed() + TICK);
            }
            if let Some((appends, waiting)) = published.or_else(|| self.publications.try_next()) {
                waiting.answer(self.append_and_feed(appends).await);
                next_tick = next_tick.min(self.node.clock().elapsed() + TICK);
            }
            if self.node.clock().elapsed() >= next_tick {
                let is_idle = self.tick();
                next_tick = self.node.clock().elapsed() + if is_idle { IDLE_TICK } else { TICK };
                is_catching_up = true;
            }
            if self.send_streams().await {
                next_tick = next_tick.min(self.node.clock().elapsed() + TICK);
            }
            self.raise_watermarks().await;
            if is_catching_up {
                is_catching_up = self.catch_up_step().await;
                tokio::task::yield_now().await;
            }
        }
    }

    /// Follows the tasks and slots that the node holds, and lets time pass in their windows. Says
    /// whether there is nothing to do until the next event.
    fn tick(&mut self) -> bool {
        self.follow_registry();
        self.claims = self.node.open_slots();
        let (now, now_ms) = (self.node.clock().elapsed(), self.node.clock().wall_ms());
        let posts = self.status_due.take_if(|due| *due <= now).is_some();
        let mut is_idle = self.status_due.is_none();
        for task in &mut self.tasks {
            task.keep_only(&self.claims);
            task.resume_if_due(now, &self.claims);
            is_idle &= !task.lacks_engines(&self.claims);
            for partition in task.partitions.values_mut() {
                partition.advance(now_ms, &mut task.outbox);
                is_idle &= partition.is_idle();
            }
            task.follow_budget();
            if posts || self.claims.is_empty() {
                task.post_status(&self.claims);
            }
        }
        if !is_idle && self.status_due.is_none() {
            self.note_activity();
        }
        self.finish_rebuilding();
        is_idle
    }

    fn note_activity(&mut self) {
        self.status_due.get_or_insert(self.node.clock().elapsed() + STATUS_EVERY);
    }

    /// An edited task's features stay until its new version has caught up. A removed one's go.
    fn follow_registry(&mut self) {
        let deployment = self.registry.current();
        let gone = self.tasks.extract_if(.., |task| !deployment.holds(&task.deployed));
        let retire = |old: ImmediateTask| (old.deployed.task.name().into(), old.retire());
        let mut retired = BTreeMap::from_iter(gone.map(retire));
        for deployed in deployment.tasks.values().filter(|it| it.is_immediate()) {
            if self.tasks.iter().all(|task| !Arc::ptr_eq(&task.deployed, deployed)) {
                let mut inherited = retired.remove(deployed.task.name()).unwrap_or_default();
                self.claims.iter().for_each(|claim| _ = inherited.entry(*claim).or_default());
                self.tasks.push(ImmediateTask::new(deployed, inherited, &self.registry));
            }
        }
        for (claim, mut removals) in deployment.only_removed(retired) {
            removals.store_own(&self.node, claim);
        }
    }

    /// Tells the node of the slots whose features are up to date.
    fn finish_rebuilding(&self) {
        for claim in self.node.rebuilding_slots() {
            if !self.tasks.iter().any(|task| task.holds_up(claim)) {
                self.node.finish_rebuilding(claim);
            }
        }
    }

    /// Slots that have just come go before a new task's backfill. Returns whether to go on.
    async fn catch_up_step(&mut self) -> bool {
        let claims = self.claims.iter().filter(|claim| !self.node.is_stalled(claim.slot));
        let pairs = claims.flat_map(|claim| (0..self.tasks.len()).map(|task| (task, *claim)));
        let mut behind = pairs.filter(|(task, claim)| self.tasks[*task].is_behind(*claim));
        let urgent = behind.clone().find(|(task, claim)| !self.tasks[*task].is_backfill(*claim));
        let Some((task, claim)) = urgent.or_else(|| behind.next()) else {
            self.finish_rebuilding();
            return false;
        };
        self.note_activity();
        let stepped = self.tasks[task].catch_up(&*self.backend, claim).await;
        self.log.note(stepped).is_some()
    }

    async fn raise_watermarks(&mut self) {
        if self.tasks.iter().any(|task| !task.outbox.is_empty()) {
            return;
        }
        let (now, now_ms) = (self.node.clock().elapsed(), self.node.clock().wall_ms());
        let is_due = self.watermarks_due <= now;
        if is_due {
            self.watermarks_due = now + RAISE_EVERY;
        }
        let ends_due = self.ended_watermarks_due <= now;
        for task in &mut self.tasks {
            if ends_due && task.has_ended(now_ms) {
                self.ended_watermarks_due = now + RAISE_ENDED_EVERY;
            } else if !is_due {
                continue;
            }
            // Without a watermark, the next owner only repeats more. Publishers wait meanwhile, so
            // a silent backend is not asked again for each task.
            if task.raise_watermarks(&*self.backend).await.is_err() {
                self.ended_watermarks_due = self.node.clock().elapsed() + RAISE_EVERY;
                return;
            }
        }
    }
}
