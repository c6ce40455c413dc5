//! Runs the workers that are placed on this node, each on a thread and in a process of its own.
//!
//! A worker's `merge` pulls rows from the `stages` that run its queries, here or on other nodes. Its
//! `run` hands them to JavaScript, publishes what that emits, and only then raises its watermark.

mod instance;
mod logs;
mod merge;
mod overlap;
mod run;
mod script;
mod stages;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use roost_streams_model::workers::{LogLine, NodeWorkers};

use self::instance::Instance;
use self::logs::WorkerLogs;
pub(super) use self::script::limits;
pub(super) use self::stages::Stages;
use super::context::Context;

const POLL_EVERY: Duration = Duration::from_millis(5);

pub(super) struct WorkerHost {
    context: Arc<Context>,
    pub stages: Stages,
    threads: Mutex<BTreeMap<String, JoinHandle<()>>>,
    logs: WorkerLogs,
    is_stopping: AtomicBool,
}

impl WorkerHost {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        let (stages, threads, is_stopping) = Default::default();
        let logs = WorkerLogs::new(context.node.clone());
        Arc::new(Self { context, stages, threads, logs, is_stopping })
    }

    /// Starts those that should run here. Each one ends by itself.
    pub fn follow_registry(self: &Arc<Self>) {
        let (deployment, mut threads) = (self.context.registry.current(), self.threads.lock());
        threads.retain(|_, thread| !thread.is_finished());
        self.logs.keep_only(&deployment);
        self.stages.sweep(&self.context, &deployment);
        for (name, worker) in deployment.workers.iter().filter(|_| !self.is_stopping()) {
            if threads.contains_key(name) {
                continue;
            }
            // An edited worker is placed anew, maybe elsewhere.
            let guard = self.context.placements.enter(name);
            let guard = guard.filter(|it| it.read(|it| it.revision) == Some(worker.spec.revision));
            let Some(guard) = guard else { continue };
            let instance = Instance { host: self.clone(), worker: worker.clone(), guard };
            match thread::Builder::new().name("worker".into()).spawn(|| instance.run()) {
                Ok(thread) => drop(threads.insert(name.clone(), thread)),
                Err(it) => {
                    worker.status.lock().error = Some(format!("cannot start a thread: {it}"))
                }
            }
        }
    }

    fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    /// Lets each one finish its call, run `stop` and raise its watermark.
    pub async fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        let settings = self.context.node.settings();
        let ended = async {
            while self.threads.lock().values().any(|thread| !thread.is_finished()) {
                tokio::time::sleep(POLL_EVERY).await;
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
        self.context.registry.current().workers.contains_key(name).then(|| self.logs.lines(name))
    }
}
