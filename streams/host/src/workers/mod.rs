//! Runs the workers that are placed on this node, each on a thread and in a process of its own.
//!
//! A worker's `feed` pulls rows from the `stages` that run its queries, here or on other nodes. Its
//! `run` hands them to JavaScript, publishes what that emits, and only then marks them as handled.

mod deployed;
mod feed;
mod journal;

mod overlap;
mod run;
mod script;
mod stages;
mod waiting;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use roost_streams_model::workers::{LogLine, NodeWorkers};

pub(super) use self::deployed::DeployedWorker;
use self::journal::Journal;
use self::run::Run;
pub(super) use self::script::limits;
pub(super) use self::stages::Stages;
pub(super) use self::waiting::{PAGE_BYTES, WaitingRows};
use super::context::Context;

const LOOK_EVERY: Duration = Duration::from_millis(5);

pub(super) struct WorkerHost {
    context: Arc<Context>,
    pub stages: Stages,
    threads: Mutex<BTreeMap<String, JoinHandle<()>>>,
    journal: Journal,
    is_stopping: AtomicBool,
}

impl WorkerHost {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        let (stages, threads, is_stopping) = Default::default();
        Arc::new(Self {
            journal: Journal::new(context.node.clone()),
            context,
            stages,
            threads,
            is_stopping,
        })
    }

    /// Starts those that should run here. Each one ends by itself.
    pub fn follow_registry(self: &Arc<Self>) {
        let (deployment, mut threads) = (self.context.registry.current(), self.threads.lock());
        threads.retain(|_, thread| !thread.is_finished());
        self.journal.keep_only(&deployment);
        self.stages.sweep(&self.context, &deployment);
        for (name, worker) in deployment.workers.iter().filter(|_| !self.is_stopping()) {
            let placement_guard = (!threads.contains_key(name))
                .then(|| self.context.placements.enter(name))
                .flatten();
            // An edited worker is placed anew, maybe elsewhere.
            let Some(placement_guard) = placement_guard
                .filter(|it| it.read(|it| it.revision) == Some(worker.spec.revision))
            else {
                continue;
            };
            let run = Run { host: self.clone(), worker: worker.clone(), placement_guard };
            match thread::Builder::new().name("worker".into()).spawn(|| run.until_it_must_stop()) {
                Ok(thread) => drop(threads.insert(name.clone(), thread)),
                Err(error) => {
                    worker.status.lock().error = Some(format!("cannot start a thread: {error}"))
                }
            }
        }
    }

    fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    /// Lets each one finish its call, run `stop` and mark its place.
    pub async fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        let settings = self.context.node.settings();
        let ended = async {
            while self.threads.lock().values().any(|thread| !thread.is_finished()) {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        let _ = tokio::time::timeout(settings.flow.worker_time * 2 + settings.timeouts.hold, ended)
            .await;
    }

    pub fn report(&self) -> NodeWorkers {
        let deployment = self.context.registry.current();
        let workers = deployment.workers.values().map(|worker| worker.report());
        NodeWorkers { catalog_version: deployment.catalog_version, workers: workers.collect() }
    }

    pub fn log(&self, name: &str) -> Option<Vec<LogLine>> {
        self.context.registry.current().workers.contains_key(name).then(|| self.journal.lines(name))
    }
}
