//! The tasks and workers of one version of the catalog, and how each is doing.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use roost_catalog::origin_of;
use roost_jsflow::{Choice, Estimate, Measures, Mode, Prefilter, Task, explain};
use roost_memory::{Account, Budget};
use roost_metrics::{ProcessUsage, Rate};
use roost_model::{Layout, Slot, TopicName, UserHash};
use roost_streams_model::placement::Placements;
use roost_streams_model::schema::Schema;
use roost_streams_model::tasks::{Catalog, Life, Origin, TaskReport};
use roost_streams_model::workers::{Worker, WorkerReport};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::health::Health;

/// Where a task runs, and whose events each of its engines sees.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// It runs on every node, in the path of a publish.
    Immediate,
    /// It follows the log on every node, for that node's own slots.
    EachSlot,
    /// It follows the log on the node where it is placed, for all slots.
    OneNode,
}

/// One version of a task. It is the same `Arc` until the task is edited.
pub(crate) struct Deployed {
    pub task: Arc<Task>,
    /// Part of its rows' ids. A task's versions share it, but not a removed task of the same name.
    pub identity: String,
    pub scope: Scope,
    /// `None` for a task from `--tasks`.
    pub life: Option<Life>,
    pub origin: Origin,
    /// Tells the versions apart that share one state.
    pub version: u32,
    /// The topics that it reads.
    pub topics: Vec<TopicName>,
    pub health: Health,
    /// Its windows may hold events that retention has dropped.
    pub is_beyond_retention: AtomicBool,
    /// The next version's cut-over, once there is one. It sends no later firing.
    pub end: OnceLock<i64>,
    /// The shortest retention among the topics that it reads, or 0 if it reads none.
    pub retention_ms: AtomicU64,
    pub status: Mutex<Status>,
    /// It has one for each topic that it reads, unless it is immediate.
    pub prefilters: BTreeMap<TopicName, Arc<Prefilter>>,
    /// Holds the schemas of the topics that it sends to, which can change while it runs.
    pub schemas: Mutex<Vec<Arc<Schema>>>,
    pub outflow: Mutex<Outflow>,
    /// This is the account of its latest start.
    account: Mutex<Weak<Account>>,
}

/// The bytes that a task sends, by which it is placed.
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
    /// What it is seen to hold, while it runs as stream.
    pub held_bytes: Option<usize>,
    pub lag_ms: u64,
    pub error: Option<String>,
    pub choice: Option<Choice>,
}

impl Deployed {
    pub fn new(task: Arc<Task>, life: Option<Life>) -> Arc<Self> {
        Self::in_catalog(&Catalog::default(), task, life)
    }

    pub fn in_catalog(catalog: &Catalog, task: Arc<Task>, life: Option<Life>) -> Arc<Self> {
        Self::named(task.clone().name(), catalog, task, life)
    }

    fn named(name: &str, catalog: &Catalog, task: Arc<Task>, life: Option<Life>) -> Arc<Self> {
        let identity = format!("{name} {}", life.map_or(0, |life| life.created_ms));
        let scope = match task.needs_one_node() {
            Some(_) => Scope::OneNode,
            None if task.is_immediate() => Scope::Immediate,
            None => Scope::EachSlot,
        };
        let status = Status { is_running: scope != Scope::OneNode, ..Status::default() };
        let followed = task.topics().into_iter().filter(|_| scope != Scope::Immediate);
        let prefilters =
            followed.map(|topic| (topic.clone(), Arc::new(task.prefilter(topic)))).collect();
        let submitted_ms = life.map_or(0, |life| life.submitted_ms);
        Arc::new(Self {
            origin: origin_of(catalog, &task, life),
            version: xxh3_64_with_seed(task.source().1.as_bytes(), submitted_ms) as u32,
            topics: task.topics().into_iter().cloned().collect(),
            health: Health::new(&task),
            is_beyond_retention: task.is_unbounded().into(),
            task,
            identity,
            scope,
            life,
            end: OnceLock::new(),
            retention_ms: AtomicU64::new(0),
            status: status.into(),
            prefilters,
            schemas: Mutex::default(),
            outflow: Mutex::default(),
            account: Mutex::default(),
        })
    }

    pub fn open_account(&self, budget: &Arc<Budget>) -> Arc<Account> {
        let account = budget.open_account();
        *self.account.lock() = Arc::downgrade(&account);
        account
    }

    /// Stops its engines, as a thread that is deep in their work would not see that it has gone.
    pub fn close_account(&self) {
        self.account.lock().upgrade().inspect(|account| account.close());
    }

    pub fn is_immediate(&self) -> bool {
        self.scope == Scope::Immediate
    }

    /// Says why its windows cannot be read again from the log, if so.
    pub fn outlives_log(&self) -> Option<&'static str> {
        match self.is_beyond_retention.load(Ordering::Relaxed) {
            _ if !self.origin.history.is_empty() => Some("its history is not in the log"),
            true => Some("the log may not cover its windows"),
            false => None,
        }
    }

    /// An immediate task keeps its state in the store, and needs none of `flow.memory` for that.
    pub fn estimate(&self, measures: &Measures, threads: usize) -> Estimate {
        let mut estimate = Estimate::of(&self.task, measures, threads);
        estimate.needs_stream = estimate.needs_stream.or(self.outlives_log());
        let held_bytes = self.status.lock().held_bytes;
        match held_bytes {
            _ if self.is_immediate() => estimate.with_held_bytes(0),
            // A task that has a choice is judged by its full windows, however full they are now.
            Some(bytes) if estimate.needs_stream.is_some() && measures.counts.events > 0 => {
                estimate.with_held_bytes(bytes)
            }
            _ => estimate,
        }
    }

    pub fn submitted_ms(&self) -> Option<u64> {
        self.life.map(|life| life.submitted_ms)
    }

    /// Where a one-node task's records without a user go, wherever it runs.
    pub fn own_slot(&self, layout: &Layout) -> Slot {
        layout.place(UserHash::of(self.task.name().as_bytes())).slot
    }

    /// A task that starts from a history sends nothing of what happened before it existed.
    pub fn first_sent(&self) -> i64 {
        if self.origin.history.is_empty() { i64::MIN } else { self.time_at(self.origin.begun_ms) }
    }

    /// Its engines' time when the clock shows `wall_ms`.
    pub fn time_at(&self, wall_ms: u64) -> i64 {
        wall_ms as i64 - if self.is_immediate() { 0 } else { self.task.delay_ms() }
    }

    pub fn cutover(&self) -> Option<i64> {
        self.life?.cutover
    }

    pub fn report(
        &self,
        text: usize,
        threads: usize,
        placements: &Placements,
        now_ms: u64,
    ) -> TaskReport {
        let Status { is_running, is_caught_up, measures, held_bytes, lag_ms, error, choice } =
            self.status.lock().clone();
        let estimate = Estimate::of(&self.task, &measures, threads);
        let choice = choice.unwrap_or_else(|| match self.task.needs_stream() {
            Some(reason) => Choice { mode: Mode::Stream, reason: reason.into() },
            None => Choice { mode: Mode::Batch, reason: "it has not started".into() },
        });
        let mut explanation = explain(&self.task, &estimate, &choice, &measures);
        let placed = placements.units.get(self.task.name());
        if let Some(placed) = placed.filter(|_| self.scope == Scope::OneNode) {
            explanation = format!("{}\n\n{}", explanation.trim_end(), placed.explanation);
        }
        TaskReport {
            operators: self.task.outline(),
            name: self.task.name().into(),
            submitted: self.life.is_some(),
            per_user: self.scope != Scope::OneNode,
            text,
            warning: self.health.warning(),
            features: self.health.report(&self.task, now_ms),
            running: is_running,
            caught_up: is_caught_up,
            memory_bytes: held_bytes
                .map_or(estimate.cost(choice.mode).memory_bytes as u64, |it| it as u64),
            explanation,
            mode: choice.mode.to_string(),
            reason: choice.reason,
            events: measures.counts.events,
            firings: measures.counts.firings,
            records: measures.counts.records,
            late: measures.counts.late,
            failed: measures.counts.failed + self.health.unused(),
            lag_ms,
            error,
        }
    }
}

/// One revision of a worker, with its queries compiled.
pub(crate) struct DeployedWorker {
    pub spec: Worker,
    pub queries: Vec<Arc<Deployed>>,
    pub status: Mutex<WorkerReport>,
    pub process_id: Mutex<Option<u32>>,
}

impl DeployedWorker {
    pub fn new(spec: Worker, queries: Vec<Arc<Task>>) -> Arc<Self> {
        let life = Life { created_ms: spec.created_ms, submitted_ms: spec.revision, cutover: None };
        let deploy = |((id, _), task): (&(String, _), _)| {
            Deployed::named(&format!("{} {id}", spec.name), &Catalog::default(), task, Some(life))
        };
        let queries = spec.queries.iter().zip(queries).map(deploy).collect();
        let status = spec.idle_report().into();
        Arc::new(Self { spec, queries, status, process_id: Mutex::default() })
    }

    /// Call it when the worker no longer runs here.
    pub fn clear_status(&self) {
        *self.status.lock() = self.spec.idle_report();
        *self.process_id.lock() = None;
    }

    pub fn report(&self) -> WorkerReport {
        let usage = self.process_id.lock().and_then(|id| ProcessUsage::of(id).ok());
        let memory_bytes = usage.map_or(0, |usage| usage.resident_bytes);
        WorkerReport { memory_bytes, ..self.status.lock().clone() }
    }

    pub fn sent_topics(&self) -> impl Iterator<Item = &TopicName> {
        self.spec.outputs.iter().map(|output| &output.schema.topic)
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
        self.tasks.values().filter(|it| it.scope == Scope::OneNode)
    }

    pub fn has_units(&self) -> bool {
        !self.workers.is_empty() || self.placed_tasks().next().is_some()
    }

    pub fn all_tasks(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.tasks.values().map(|deployed| &deployed.task).chain(&self.on_flink)
    }

    /// Keeps the removals of those `retired` tasks that are gone. One that now runs elsewhere may
    /// have stored new values already, so its old ones are left to expire.
    pub fn only_removed<T: IntoIterator>(&self, mut retired: BTreeMap<String, T>) -> Vec<T::Item> {
        retired.retain(|name, _| self.all_tasks().all(|task| task.name() != name));
        retired.into_values().flatten().collect()
    }

    pub fn holds(&self, deployed: &Arc<Deployed>) -> bool {
        self.tasks.get(deployed.task.name()).is_some_and(|own| Arc::ptr_eq(own, deployed))
    }
}
