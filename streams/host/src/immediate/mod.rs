//! Runs the immediate tasks, whose state lies among each user's keys.
//!
//! The task host appends the events that tasks read, and gives each to its user's engines before the
//! publisher has a reply. All that could keep a publisher waiting is left to the `keeper`: replays,
//! timers, checkpoints and sweeps.

mod append;
mod erase;
mod keeper;
mod lane;
mod record;
mod slot;
mod slots;
mod stored;
mod task;
mod timers;
mod user;
mod watermarks;

use std::collections::BTreeSet;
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
pub use self::keeper::Keeper;
pub(crate) use self::record::SlotRecord;
use self::slots::{Hooks, Slots};
use self::watermarks::Watermarks;
use super::registry::TaskRegistry;

/// Records that could not be sent are tried again this often.
const TICK: Duration = Duration::from_millis(100);
const IDLE_TICK: Duration = Duration::from_secs(1);
/// A single event, such as a billing notice, waits for the engines of about so many slots of a batch.
const SLOTS_PER_PART: usize = 16;

pub struct TaskHost {
    node: Arc<NodeHandle>,
    registry: Arc<TaskRegistry>,
    backend: Arc<dyn Backend>,
    slots: Arc<Slots>,
    publications: AppendQueue,
    erasures: mpsc::Receiver<Erasure>,
    /// These slots have records to send, and those have failed to.
    senders: BTreeSet<Claim>,
    failed_senders: BTreeSet<Claim>,
    watermarks: Watermarks,
    log: LogLimiter,
}

impl TaskHost {
    /// `from_files` are the tasks of `--tasks`. The host and the keeper must both run.
    pub fn new(node: Arc<NodeHandle>, from_files: TaskSet) -> (Self, Keeper, Eraser) {
        let (sender, publications) = AppendQueue::new(SLOTS_PER_PART);
        let (eraser, erasures) = Eraser::new(node.clone());
        let slots = Slots::new(&node);
        let hooks = Arc::new(Hooks(Arc::downgrade(&slots)));
        let registry = TaskRegistry::new(node.clone(), (sender, hooks), from_files);
        let keeper = Keeper::new(slots.clone(), registry.clone());
        let host = Self {
            registry,
            backend: node.backend().lane(),
            node,
            slots,
            publications,
            erasures,
            senders: BTreeSet::new(),
            failed_senders: BTreeSet::new(),
            watermarks: Watermarks::default(),
            log: LogLimiter::new("send the tasks' records"),
        };
        (host, keeper, eraser)
    }

    pub(crate) fn registry(&self) -> Arc<TaskRegistry> {
        self.registry.clone()
    }

    /// Runs for ever.
    pub async fn run(mut self) {
        let mut next_tick = Duration::ZERO;
        loop {
            let until_tick = next_tick.saturating_sub(self.node.clock().elapsed());
            let (mut published, mut erasure) = (None, None);
            if self.senders.is_empty() {
                tokio::select! {
                    biased;
                    next = self.publications.next() => published = Some(next),
                    Some(next) = self.erasures.recv() => erasure = Some(next),
                    () = self.slots.wake_host.notified() => {}
                    () = sleep(until_tick) => next_tick = Duration::ZERO,
                }
            } else {
                tokio::task::yield_now().await;
            }
            // Each kind gets its turn, so that neither starves the other.
            if let Some(erasure) = erasure.or_else(|| self.erasures.try_recv().ok()) {
                self.erase(erasure).await;
            }
            if let Some((appends, turn)) = published.or_else(|| self.publications.try_next()) {
                let answers = self.append(appends).await;
                self.publications.answer(turn, answers);
                self.node.ship_gathered();
            }
            self.send_records().await;
            let now = self.node.clock().elapsed();
            if now >= next_tick {
                self.senders.append(&mut self.failed_senders);
                let has_senders = self.watermarks.raise(&self.slots, &*self.backend).await;
                next_tick = now + if has_senders { TICK } else { IDLE_TICK };
            } else if !self.failed_senders.is_empty() {
                next_tick = next_tick.min(now + TICK);
            }
        }
    }
}
