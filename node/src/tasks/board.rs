//! The tasks that a node holds, and how each is doing.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use roost_jsflow::{Choice, Estimate, Measures, Mode, Task, TaskSet, explain};
use roost_model::tasks::{Life, NodeTasks, TaskReport, TopicUse};

use super::admission::needs_ms;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Placement {
    /// On every node, in the path of a publish.
    Immediate,
    /// On every node, for its own slots.
    EachSlot,
    /// On the owner of one slot, for all.
    OneNode,
}

/// One version of a task. It is the same `Arc` until the task is edited.
pub(super) struct Deployed {
    pub task: Arc<Task>,
    pub placement: Placement,
    /// `None` for one from `--tasks`.
    pub life: Option<Life>,
    /// The next version's cut-over, once there is one. It sends no later firing.
    pub end: OnceLock<i64>,
    /// The shortest of its topics'. 0 if it reads none.
    pub retention_ms: AtomicU64,
    pub status: Mutex<Status>,
}

#[derive(Clone, Default)]
pub(super) struct Status {
    pub is_running: bool,
    pub is_caught_up: bool,
    pub measures: Measures,
    pub lag_ms: u64,
    pub error: Option<String>,
    pub choice: Option<Choice>,
}

impl Deployed {
    pub fn new(task: Arc<Task>, life: Option<Life>) -> Arc<Self> {
        let placement = match task.needs_one_node() {
            Some(_) => Placement::OneNode,
            None if task.is_immediate() => Placement::Immediate,
            None => Placement::EachSlot,
        };
        let status = Status { is_running: placement != Placement::OneNode, ..Status::default() };
        let (end, retention_ms) = Default::default();
        Arc::new(Self { task, placement, life, end, retention_ms, status: status.into() })
    }

    pub fn submitted_ms(&self) -> Option<u64> {
        self.life.map(|life| life.submitted_ms)
    }

    pub fn cutover(&self) -> Option<i64> {
        self.life?.cutover
    }

    /// Shared by a task's versions, but not with a removed task of the same name.
    pub fn identity(&self) -> String {
        format!("{} {}", self.task.name(), self.life.map_or(0, |life| life.created_ms))
    }

    fn report(&self, threads: usize) -> TaskReport {
        let Status { is_running, is_caught_up, measures, lag_ms, error, choice } =
            self.status.lock().clone();
        let estimate = Estimate::of(&self.task, &measures, threads);
        let choice = choice.unwrap_or_else(|| match self.task.needs_stream() {
            Some(reason) => Choice { mode: Mode::Stream, reason: reason.into() },
            None => Choice { mode: Mode::Batch, reason: "it has not started".into() },
        });
        TaskReport {
            name: self.task.name().into(),
            submitted: self.life.is_some(),
            per_user: self.placement != Placement::OneNode,
            text: self.task.source().1.into(),
            running: is_running,
            caught_up: is_caught_up,
            memory_bytes: estimate.cost(choice.mode).memory_bytes as u64,
            explanation: explain(&self.task, &estimate, &choice, &measures),
            mode: choice.mode.to_string(),
            reason: choice.reason,
            events: measures.counts.events,
            firings: measures.counts.firings,
            records: measures.counts.records,
            late: measures.counts.late,
            failed: measures.counts.failed,
            lag_ms,
            error,
        }
    }
}

#[derive(Default)]
pub(super) struct Deployment {
    pub catalog_version: u64,
    pub tasks: BTreeMap<String, Arc<Deployed>>,
    /// A node only keeps others from their names, features and topics.
    pub on_flink: Vec<Arc<Task>>,
}

impl Deployment {
    pub fn all_tasks(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.tasks.values().map(|deployed| &deployed.task).chain(&self.on_flink)
    }

    /// Of what retired tasks would remove, by name, the part of those that are gone. One that now
    /// runs elsewhere may have stored new values already, so its old ones are left to expire.
    pub fn only_removed<T: IntoIterator>(
        &self,
        retired: BTreeMap<String, T>,
    ) -> impl Iterator<Item = T::Item> {
        retired
            .into_iter()
            .filter(|(name, _)| self.all_tasks().all(|task| task.name() != name))
            .flat_map(|(_, removals)| removals)
    }

    pub fn holds(&self, deployed: &Arc<Deployed>) -> bool {
        self.tasks.get(deployed.task.name()).is_some_and(|own| Arc::ptr_eq(own, deployed))
    }
}

pub struct Board {
    /// Those of `--tasks`.
    pub(super) from_files: TaskSet,
    current: Mutex<Arc<Deployment>>,
}

impl Board {
    pub fn new(from_files: TaskSet) -> Arc<Self> {
        let tasks = from_files
            .tasks()
            .iter()
            .map(|task| (task.name().into(), Deployed::new(task.clone(), None)));
        let current =
            Arc::new(Deployment { tasks: tasks.collect(), ..Deployment::default() }).into();
        Arc::new(Self { from_files, current })
    }

    pub(super) fn current(&self) -> Arc<Deployment> {
        self.current.lock().clone()
    }

    pub(super) fn deploy(&self, deployment: Deployment) {
        *self.current.lock() = Arc::new(deployment);
    }

    pub(super) fn report(&self, threads: usize) -> NodeTasks {
        let current = self.current();
        let tasks = current.tasks.values().map(|deployed| deployed.report(threads)).collect();
        NodeTasks { catalog_version: current.catalog_version, tasks }
    }

    pub(super) fn topic_uses(&self) -> Vec<TopicUse> {
        let mut uses = Vec::new();
        for task in self.current().all_tasks() {
            let read = task.topics().into_iter().map(|topic| (topic, needs_ms(task)));
            uses.extend(read.chain(task.sent_topics().map(|topic| (topic, 0))).map(
                |(topic, needs_ms)| TopicUse {
                    topic: topic.clone(),
                    task: task.name().into(),
                    needs_ms,
                },
            ));
        }
        uses
    }
}
