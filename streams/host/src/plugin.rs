//! Starts the host's parts, and answers calls away from the serving threads.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use hyper::{Response, StatusCode};
use roost_client::ClusterClient;
use roost_config::Source;
use roost_failure::{Failure, LogLimiter};
use roost_http::{
    Body, empty_response, json_response, response, spawn_background_runtime, spawn_runtime,
    spawn_waiting_runtime,
};
use roost_jsflow::TaskSet;
use roost_metrics::Exposition;
use roost_model::wire::{KeyValue, Rpc};
use roost_model::{Slot, Stored};
use roost_plugin::{NodeHandle, Plugin};
use roost_sandbox::Sandbox;
use roost_streams_model::StreamsCall;
use roost_streams_model::tap::TapRead;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::context::Context;
use crate::deploy::Deployer;
use crate::erasures;
use crate::follower::Follower;
use crate::immediate::{Eraser, TaskHost};
use crate::placements::PlacementCache;
use crate::placing::{StatsProbe, keep_placing};
use crate::registry::TaskRegistry;
use crate::sources::{RowStore, Sources};
use crate::workers::WorkerHost;

const POLL_EVERY: Duration = Duration::from_millis(100);
/// A task's growth counts from one or two of these ago.
const AGE_MEMORY_EVERY: Duration = Duration::from_secs(30);
/// So many queries may work for other nodes' workers at one time.
const STAGE_THREADS: usize = 16;

/// Gets the names of all features, and of those that have no keys, whenever the tasks change.
pub type OnFeatures = Box<dyn Fn(Vec<String>, Vec<String>) + Send + Sync>;

pub struct StreamsOptions {
    pub tasks: TaskSet,
    pub sources: Vec<Source>,
    pub sandbox: Arc<Sandbox>,
}

pub struct Streams {
    context: Arc<Context>,
    deployer: Arc<Deployer>,
    workers: Arc<WorkerHost>,
    sources: Sources,
    rows: RowStore,
    eraser: Eraser,
    stats: StatsProbe,
    /// Its tasks have caught up once since it started.
    has_been_ready: AtomicBool,
    /// These are apart from the threads that filter, as a query waits for other nodes' filters.
    stage_threads: OnceLock<Handle>,
}

impl Streams {
    /// Returns once it has the catalog, so that no slot is rebuilt with outdated tasks.
    pub fn start(
        node: &Arc<NodeHandle>,
        cluster: Arc<ClusterClient>,
        options: StreamsOptions,
        on_features: OnFeatures,
    ) -> BoxFuture<'_, io::Result<Arc<Self>>> {
        Box::pin(async move {
            let (host, keeper, eraser) = TaskHost::new(node.clone(), options.tasks);
            let backend = node.backend().lane();
            let context = Arc::new(Context {
                node: node.clone(),
                registry: host.registry(),
                placements: PlacementCache::new(node.clone(), backend.clone()),
                cluster,
                sandbox: options.sandbox,
                backend,
                runtime: spawn_background_runtime("flows")?,
                threads: OnceLock::new(),
            });
            let deployer = Deployer::start(context.clone(), on_features).await;
            deployer.check_file_tasks().await.map_err(|it| io::Error::other(it.message))?;
            spawn_runtime("tasks")?.spawn(host.run());
            spawn_runtime("state")?.spawn(keeper.run());
            Follower::start(context.clone())?;
            let workers = WorkerHost::new(context.clone());
            context.runtime.spawn(keep_placing(context.clone()));
            context.runtime.spawn(follow_placements(context.clone(), workers.clone()));
            context.runtime.spawn(age_memory(context.registry.clone()));
            let sources = Sources::start(&context, &options.sources)?;
            let (stats, stage_threads) = (StatsProbe::new(node), OnceLock::new());
            Ok(Arc::new(Self {
                rows: RowStore::new(context.clone()),
                context,
                deployer,
                workers,
                sources,
                eraser,
                stats,
                has_been_ready: false.into(),
                stage_threads,
            }))
        })
    }

    async fn answer(self: Arc<Self>, call: StreamsCall) -> Result<Response<Body>, Failure> {
        let (Context { node, registry, placements, .. }, deployer) =
            (&*self.context, &self.deployer);
        let reply: Value = match call {
            StreamsCall::Submit { only, files, start } => {
                json!(deployer.submit(only, (files, start), true).await?)
            }
            StreamsCall::Check { files, start } => {
                json!(deployer.submit(None, (files, start), false).await?)
            }
            StreamsCall::CheckForFlink { files } => json!(deployer.check_for_flink(files).await?),
            StreamsCall::ReportTasks => {
                json!(registry.report(node.settings().flow.thread_count(), &placements.current()))
            }
            StreamsCall::ReportKeys => json!(deployer.task_keys()),
            StreamsCall::Review(change) => json!(deployer.review(change).await?),
            StreamsCall::ReportTopics => json!(registry.topic_uses()),
            StreamsCall::DeployWorker { name, file, text, pin } => {
                json!(deployer.deploy_worker(name, file, text, pin).await?)
            }
            StreamsCall::ReportWorkers => json!(self.workers.report()),
            StreamsCall::WorkerLog { name } => json!(self.workers.log(&name)),
            StreamsCall::NodeStats { is_for_people } => {
                json!(self.stats.stats(&self.context, is_for_people).await)
            }
            StreamsCall::ReadTap(request) => {
                let request = TapRead::decode(&request).map_err(Failure::bad_request)?;
                let read = move || self.context.read_tap(&request).encode();
                return Ok(encoded(spawn_blocking(read).await?));
            }
            StreamsCall::Pull(request) => {
                let pull = move || self.workers.stages.pull(&self.context, &request);
                return Ok(encoded(spawn_blocking(pull).await??.encode()));
            }
            StreamsCall::StoreResults { keys, erasures_seen } => {
                return self.store_results(&keys, erasures_seen).await;
            }
            StreamsCall::ReportSources => json!(self.sources.kafka.ids()),
            StreamsCall::ReadRows(keys) => {
                return Ok(encoded(self.rows.read(&keys).await?.encode()));
            }
            StreamsCall::StoreRows { bookmarks, batch, rows } => {
                self.rows.store(bookmarks, batch, rows).await?;
                return Ok(empty_response(StatusCode::NO_CONTENT));
            }
            StreamsCall::Erase { user } => {
                let since = node.since();
                self.eraser.erase(user.clone()).await?;
                node.sync(since, &user).await?;
                return Ok(empty_response(StatusCode::NO_CONTENT));
            }
        };
        Ok(json_response(&reply))
    }

    /// Leaves out the users who were erased past the `seen` offsets of their slots' notes, and all
    /// who are erased meanwhile.
    async fn store_results(
        &self,
        keys: &[KeyValue],
        seen: Vec<(Slot, u64)>,
    ) -> Result<Response<Body>, Failure> {
        let (context, node) = (self.context.clone(), &self.context.node);
        // The slots stay here, so that no other node erases one of their users unnoticed.
        let _tickets =
            seen.iter().map(|(slot, _)| node.hold_slot(*slot)).collect::<Result<Vec<_>, _>>()?;
        let erased = context.registry.erasures.watch(None);
        let reading = async move { erasures::erased_since(&*context.backend, &seen).await };
        let earlier = self.context.runtime.spawn(reading).await??;
        erased.lock().extend(earlier);
        node.import(keys, &erased).await.map(|()| empty_response(StatusCode::NO_CONTENT))
    }

    fn stage_threads(&self) -> Result<&Handle, Failure> {
        if let Some(threads) = self.stage_threads.get() {
            return Ok(threads);
        }
        let threads = spawn_waiting_runtime("stages", STAGE_THREADS);
        let threads = threads.map_err(|error| Failure::unavailable(error.to_string()))?;
        Ok(self.stage_threads.get_or_init(|| threads))
    }
}

#[async_trait]
impl Plugin for Streams {
    fn service(&self) -> &'static str {
        StreamsCall::SERVICE
    }

    async fn call(self: Arc<Self>, encoded: Bytes) -> Result<Response<Body>, Failure> {
        let call = StreamsCall::decode(&encoded).map_err(Failure::bad_request)?;
        // A blocking thread takes the low priority of the runtime that starts it.
        let runtime = match call {
            StreamsCall::StoreResults { .. }
            | StreamsCall::ReadRows(_)
            | StreamsCall::StoreRows { .. }
            | StreamsCall::Erase { .. } => {
                return self.answer(call).await;
            }
            StreamsCall::Pull(_) => self.stage_threads()?.clone(),
            _ => self.context.runtime.clone(),
        };
        runtime.spawn(self.answer(call)).await?
    }

    fn measure(&self, metrics: &mut Exposition) {
        let (labels, bytes) =
            ([("node", self.context.node.name())], self.context.registry.memory.used());
        metrics.gauge("roost_node_task_bytes", "What its tasks hold.", &labels, bytes);
        self.sources.kafka.measure(metrics);
    }

    /// Only its start counts. A node that left its balancer at each later backfill would make an
    /// outage of every submission.
    fn obstacle(&self) -> Option<String> {
        if self.has_been_ready.load(Ordering::Relaxed) {
            return None;
        }
        let behind = self.context.first_behind();
        self.has_been_ready.store(behind.is_none(), Ordering::Relaxed);
        behind.map(|task| format!("{} is still rebuilding task {task}", self.context.node.name()))
    }

    async fn drain(&self) {
        tokio::join!(self.sources.stop(), self.workers.stop());
    }
}

fn encoded(reply: Vec<u8>) -> Response<Body> {
    response("application/octet-stream", reply)
}

async fn age_memory(registry: Arc<TaskRegistry>) {
    loop {
        tokio::time::sleep(AGE_MEMORY_EVERY).await;
        registry.memory.age();
    }
}

async fn follow_placements(context: Arc<Context>, workers: Arc<WorkerHost>) {
    let mut log = LogLimiter::new("read where workers and tasks are placed");
    loop {
        let is_any_placed = !context.placements.current().units.is_empty();
        if is_any_placed || context.registry.current().has_units() {
            log.note(context.placements.refresh().await);
        }
        workers.follow_registry();
        tokio::time::sleep(POLL_EVERY).await;
    }
}
