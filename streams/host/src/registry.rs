//! Holds the deployment that is in force on a node, and what its tasks share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use roost_failure::Failure;
use roost_jsflow::TaskSet;
use roost_memory::Budget;
use roost_model::TopicName;
use roost_plugin::{AppendSender, NodeHandle, Subscriber, Subscription, Validator};
use roost_streams_model::placement::Placements;
use roost_streams_model::schema::Schema;
use roost_streams_model::tasks::{NodeTasks, TopicUse};
use tokio::sync::Notify;

use crate::admission::needs_ms;
use crate::deployment::{Deployed, Deployment};
use crate::erasures::LocalErasures;
use crate::taps::Taps;

pub(crate) struct TaskRegistry {
    pub node: Arc<NodeHandle>,
    /// The events that tasks and workers read go to the task host through this.
    host: (AppendSender, Arc<dyn Subscriber>),
    /// The tasks that this version of the catalog lacks have left no feature here.
    pub swept_version: AtomicU64,
    /// Wakes the keeper before its next tick.
    pub changed: Notify,
    /// These come from `--tasks`.
    pub from_files: TaskSet,
    current: Mutex<Arc<Deployment>>,
    pub memory: Arc<Budget>,
    pub taps: Taps,
    pub erasures: LocalErasures,
}

impl TaskRegistry {
    pub fn new(
        node: Arc<NodeHandle>,
        host: (AppendSender, Arc<dyn Subscriber>),
        from_files: TaskSet,
    ) -> Arc<Self> {
        let tasks = from_files.tasks().iter().map(|task| Deployed::new(task.clone(), None));
        let tasks = tasks.map(|it| (it.task.name().into(), it)).collect();
        let schemas = from_files.streams().iter().map(|it| (it.topic.clone(), it.clone().into()));
        let deployment = Deployment { tasks, schemas: schemas.collect(), ..Deployment::default() };
        let (current, taps, erasures, changed, swept_version) = Default::default();
        let memory = Budget::new(node.settings().flow.memory);
        let registry = Self {
            node,
            host,
            swept_version,
            changed,
            from_files,
            current,
            memory,
            taps,
            erasures,
        };
        registry.deploy(deployment);
        Arc::new(registry)
    }

    pub fn current(&self) -> Arc<Deployment> {
        self.current.lock().clone()
    }

    pub fn deploy(&self, deployment: Deployment) {
        for deployed in deployment.tasks.values() {
            let own = deployed.task.sent_topics().filter_map(|topic| deployment.schemas.get(topic));
            *deployed.schemas.lock() = own.cloned().collect();
        }
        let queries = deployment.workers.values().flat_map(|worker| &worker.queries);
        let readers = deployment.tasks.values().chain(queries);
        self.taps.serve(readers.clone().flat_map(|it| &it.prefilters));
        let topics = readers.flat_map(|it| it.task.topics()).cloned().collect();
        let validators = deployment.schemas.values().cloned().map(validator).collect();
        // This comes before any engine starts, so that none misses an event.
        let (queue, subscriber) = (self.host.0.clone(), Some(self.host.1.clone()));
        self.node.subscribe(Subscription { subscriber, topics, queue, validators });
        let deployment = Arc::new(deployment);
        let before = std::mem::replace(&mut *self.current.lock(), deployment.clone());
        let tasks = before.tasks.iter().filter(|(name, _)| !deployment.tasks.contains_key(*name));
        let workers =
            before.workers.iter().filter(|(name, _)| !deployment.workers.contains_key(*name));
        let removed = tasks.map(|(_, task)| task).chain(workers.flat_map(|(_, it)| &it.queries));
        removed.for_each(|it| it.close_account());
        self.changed.notify_one();
    }

    pub fn schema_of(&self, topic: &TopicName) -> Option<Arc<Schema>> {
        self.current.lock().schemas.get(topic).cloned()
    }

    pub fn report(&self, threads: usize, placements: &Placements) -> NodeTasks {
        let (current, now_ms) = (self.current(), self.node.clock().wall_ms());
        let is_sweeping = self.swept_version.load(Ordering::Relaxed) < current.catalog_version;
        let mut texts = Vec::<&str>::new();
        let tasks = Vec::from_iter(current.tasks.values().map(|deployed| {
            let own = deployed.task.source().1;
            // The tasks of one file share its text, so that they need not be compared.
            let place = texts.iter().position(|it| std::ptr::eq(*it, own)).unwrap_or(texts.len());
            texts.extend((place == texts.len()).then_some(own));
            deployed.report(place, threads, placements, now_ms)
        }));
        let texts = texts.into_iter().map(String::from).collect();
        let streams = self.from_files.streams().iter().map(|it| it.topic.clone()).collect();
        NodeTasks { catalog_version: current.catalog_version, tasks, texts, streams, is_sweeping }
    }

    pub fn topic_uses(&self) -> Vec<TopicUse> {
        let (current, mut uses) = (self.current(), Vec::new());
        let mut add = |task: &str, topic: &TopicName, needs_ms| {
            uses.push(TopicUse { topic: topic.clone(), task: task.into(), needs_ms });
        };
        let own = current.tasks.values().map(|deployed| (&deployed.task, 0));
        for (task, needs_ms) in own.chain(current.on_flink.iter().map(|it| (it, needs_ms(it)))) {
            task.topics().into_iter().for_each(|topic| add(task.name(), topic, needs_ms));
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

fn validator(schema: Arc<Schema>) -> (TopicName, Validator) {
    (schema.topic.clone(), Arc::new(move |json| schema.check(json).map_err(Failure::bad_request)))
}
