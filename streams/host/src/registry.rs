//! The tasks and workers that a node holds, and how each is doing.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use roost_failure::Failure;
use roost_jsflow::{Choice, Estimate, Measures, Mode, Prefilter, Task, TaskSet, explain};
use roost_memory::{Account, Budget};
use roost_metrics::Rate;
use roost_model::{Layout, Slot, TopicName, UserHash};
use roost_plugin::{AppendSender, NodeHandle, Subscription, Validator};
use roost_streams_model::placement::Placements;
use roost_streams_model::schema::Schema;
use roost_streams_model::tasks::{Life, NodeTasks, TaskReport, TopicUse};
use tokio::sync::Notify;

use crate::admission::needs_ms;
use crate::erasures::LocalErasures;
use crate::taps::Taps;
use crate::workers::DeployedWorker;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// On every node, in the path of a publish.
    Immediate,
    /// On every node, for its own slots.
    EachSlot,
    /// On the node where it is placed, for all slots.
    OneNode,
}

/// One version of a task. It is the same `Arc` until the task is edited.
pub(crate) struct Deployed {
    pub task: Arc<Task>,
    /// Part of its rows' ids. A task's versions share it, but not a removed task of the same name.
    pub identity: String,
    pub placement: Placement,
    /// `None` for one from `--tasks`.
    pub life: Option<Life>,
    /// The next version's cut-over, once there is one. It sends no later firing.
    pub end: OnceLock<i64>,
    /// The shortest retention among the topics that it reads, or 0 if it reads none.
    pub retention_ms: AtomicU64,
    pub status: Mutex<Status>,
    /// For each topic that it reads, unless it is immediate.
    pub prefilters: BTreeMap<TopicName, Arc<Prefilter>>,
    /// Of the topics that it sends to. They can change while it runs.
    pub schemas: Mutex<Vec<Arc<Schema>>>,
    pub outflow: Mutex<Outflow>,
    /// That of its latest start.
    account: Mutex<Weak<Account>>,
}

/// In bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outflow {
    pub to_users: Rate,
    /// A task's records without a user, or the rows of a worker's query.
    pub other: Rate,
}

#[derive(Clone, Default)]
pub(crate) struct Status {
    pub is_running: bool,
    pub is_caught_up: bool,
    pub measures: Measures,
    pub lag_ms: u64,
    pub error: Option<String>,
    pub choice: Option<Choice>,
}

impl Deployed {
    pub fn new(task: Arc<Task>, life: Option<Life>) -> Arc<Self> {
        Self::named(task.clone().name(), task, life)
    }

    pub fn named(name: &str, task: Arc<Task>, life: Option<Life>) -> Arc<Self> {
        let identity = format!("{name} {}", life.map_or(0, |life| life.created_ms));
        let placement = match task.needs_one_node() {
            Some(_) => Placement::OneNode,
            None if task.is_immediate() => Placement::Immediate,
            None => Placement::EachSlot,
        };
        let status = Status { is_running: placement != Placement::OneNode, ..Status::default() };
        let followed = task.topics().into_iter().filter(|_| placement != Placement::Immediate);
        let prefilters =
            followed.map(|topic| (topic.clone(), Arc::new(task.prefilter(topic)))).collect();
        let (end, retention_ms, schemas, outflow, account) = Default::default();
        let status = status.into();
        Arc::new(Self {
            task,
            identity,
            placement,
            life,
            end,
            retention_ms,
            status,
            prefilters,
            schemas,
            outflow,
            account,
        })
    }

    pub fn open_account(&self, budget: &Arc<Budget>) -> Arc<Account> {
        let account = budget.open_account();
        *self.account.lock() = Arc::downgrade(&account);
        account
    }

    pub fn submitted_ms(&self) -> Option<u64> {
        self.life.map(|life| life.submitted_ms)
    }

    /// Where a one-node task's records without a user go, wherever it runs.
    pub fn own_slot(&self, layout: &Layout) -> Slot {
        layout.place(UserHash::of(self.task.name().as_bytes())).slot
    }

    pub fn cutover(&self) -> Option<i64> {
        self.life?.cutover
    }

    fn report(&self, threads: usize, placements: &Placements) -> TaskReport {
        let Status { is_running, is_caught_up, measures, lag_ms, error, choice } =
            self.status.lock().clone();
        let estimate = Estimate::of(&self.task, &measures, threads);
        let choice = choice.unwrap_or_else(|| match self.task.needs_stream() {
            Some(reason) => Choice { mode: Mode::Stream, reason: reason.into() },
            None => Choice { mode: Mode::Batch, reason: "it has not started".into() },
        });
        let mut explanation = explain(&self.task, &estimate, &choice, &measures);
        if let Some(placed) =
            placements.units.get(self.task.name()).filter(|_| self.placement == Placement::OneNode)
        {
            explanation = format!("{}\n\n{}", explanation.trim_end(), placed.explanation);
        }
        TaskReport {
            operators: self.task.outline(),
            name: self.task.name().into(),
            submitted: self.life.is_some(),
            per_user: self.placement != Placement::OneNode,
            text: self.task.source().1.into(),
            running: is_running,
            caught_up: is_caught_up,
            memory_bytes: estimate.cost(choice.mode).memory_bytes as u64,
            explanation,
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
pub(crate) struct Deployment {
    pub catalog_version: u64,
    pub tasks: BTreeMap<String, Arc<Deployed>>,
    /// A node only keeps others from their names, features and topics.
    pub on_flink: Vec<Arc<Task>>,
    pub workers: BTreeMap<String, Arc<DeployedWorker>>,
    pub schemas: BTreeMap<TopicName, Arc<Schema>>,
}

impl Deployment {
    /// The tasks that it places on one node.
    pub fn placed_tasks(&self) -> impl Iterator<Item = &Arc<Deployed>> {
        self.tasks.values().filter(|it| it.placement == Placement::OneNode)
    }

    pub fn has_units(&self) -> bool {
        !self.workers.is_empty() || self.placed_tasks().next().is_some()
    }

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

pub struct TaskRegistry {
    node: Arc<NodeHandle>,
    /// The events that tasks and workers read go to the task host through this.
    host: AppendSender,
    /// Wakes the task host before its next tick.
    pub(crate) changed: Notify,
    /// These come from `--tasks`.
    pub(crate) from_files: TaskSet,
    current: Mutex<Arc<Deployment>>,
    pub(crate) memory: Arc<Budget>,
    pub(crate) taps: Taps,
    pub(crate) erasures: LocalErasures,
}

impl TaskRegistry {
    pub(crate) fn new(node: Arc<NodeHandle>, host: AppendSender, from_files: TaskSet) -> Arc<Self> {
        let tasks = from_files
            .tasks()
            .iter()
            .map(|task| (task.name().into(), Deployed::new(task.clone(), None)));
        let schemas =
            from_files.streams().iter().map(|it| (it.topic.clone(), Arc::new(it.clone())));
        let deployment = Deployment {
            tasks: tasks.collect(),
            schemas: schemas.collect(),
            ..Deployment::default()
        };
        let (current, taps, erasures, changed) = Default::default();
        let memory = Budget::new(node.settings().flow.memory);
        let registry = Self { node, host, changed, from_files, current, memory, taps, erasures };
        registry.deploy(deployment);
        Arc::new(registry)
    }

    pub(crate) fn current(&self) -> Arc<Deployment> {
        self.current.lock().clone()
    }

    pub(crate) fn deploy(&self, deployment: Deployment) {
        for deployed in deployment.tasks.values() {
            let own = deployed.task.sent_topics().filter_map(|topic| deployment.schemas.get(topic));
            *deployed.schemas.lock() = own.cloned().collect();
        }
        let queries = deployment.workers.values().flat_map(|worker| &worker.queries);
        let readers = deployment.tasks.values().chain(queries);
        self.taps.serve(readers.clone().flat_map(|it| &it.prefilters));
        // This comes before any engine starts, so that none misses an event.
        self.node.subscribe(Subscription {
            topics: readers.flat_map(|it| it.task.topics()).cloned().collect(),
            queue: self.host.clone(),
            validators: deployment
                .schemas
                .iter()
                .map(|(topic, it)| (topic.clone(), validator(it.clone())))
                .collect(),
        });
        let deployment = Arc::new(deployment);
        let before = std::mem::replace(&mut *self.current.lock(), deployment.clone());
        // A thread that is deep in such a task's work would not look up to see that it has gone.
        let tasks = before.tasks.iter().filter(|(name, _)| !deployment.tasks.contains_key(*name));
        let workers =
            before.workers.iter().filter(|(name, _)| !deployment.workers.contains_key(*name));
        let removed = tasks.map(|(_, task)| task).chain(workers.flat_map(|(_, it)| &it.queries));
        removed.filter_map(|it| it.account.lock().upgrade()).for_each(|account| account.close());
        self.changed.notify_one();
    }

    pub(crate) fn schema_of(&self, topic: &TopicName) -> Option<Arc<Schema>> {
        self.current.lock().schemas.get(topic).cloned()
    }

    pub(crate) fn report(&self, threads: usize, placements: &Placements) -> NodeTasks {
        let current = self.current();
        let tasks =
            current.tasks.values().map(|deployed| deployed.report(threads, placements)).collect();
        let streams = self.from_files.streams().iter().map(|it| it.topic.clone()).collect();
        NodeTasks { catalog_version: current.catalog_version, tasks, streams }
    }

    pub(crate) fn topic_uses(&self) -> Vec<TopicUse> {
        let (current, mut uses) = (self.current(), Vec::new());
        let mut add = |task: &str, topic: &TopicName, needs_ms| {
            uses.push(TopicUse { topic: topic.clone(), task: task.into(), needs_ms });
        };
        for task in current.all_tasks() {
            task.topics().into_iter().for_each(|topic| add(task.name(), topic, needs_ms(task)));
            task.sent_topics().for_each(|topic| add(task.name(), topic, 0));
        }
        for (name, worker) in &current.workers {
            for Deployed { task, .. } in worker.queries.iter().map(Arc::as_ref) {
                task.topics().into_iter().for_each(|topic| add(name, topic, needs_ms(task)));
            }
            worker.sent_topics().for_each(|topic| add(name, topic, 0));
        }
        let is_workers =
            |topic| current.workers.values().flat_map(|it| it.sent_topics()).any(|it| it == topic);
        current.schemas.keys().filter(|it| !is_workers(*it)).for_each(|it| add(it.as_str(), it, 0));
        uses
    }
}

fn validator(schema: Arc<Schema>) -> Validator {
    Arc::new(move |json| schema.check(json).map_err(Failure::bad_request))
}
