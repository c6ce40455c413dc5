//! Follows the catalog, and deploys its tasks and workers on this node.

mod gaps;
mod review;
mod submit;
mod task_keys;
mod workers;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use roost_backend::{BackendError, Document};
use roost_catalog::{CatalogEditor, ParsedWorker};
use roost_failure::LogLimiter;
use roost_model::directory::Directory;
use roost_streams_model::tasks::Catalog;

use crate::admission::{may_outlive_log, retention_of};
use crate::context::Context;
use crate::deployment::{Deployed, DeployedWorker, Deployment};
use crate::{OnFeatures, cutover};

const POLL_EVERY: Duration = Duration::from_millis(250);

/// All its work is on a runtime that serves no requests, so it may block that for a moment.
pub(crate) struct Deployer {
    context: Arc<Context>,
    catalog: CatalogEditor,
    directory: Document<Directory>,
    on_features: OnFeatures,
    /// One submission or deployment runs at a time, so that an older catalog never replaces a newer.
    turn: tokio::sync::Mutex<()>,
}

impl Deployer {
    /// Returns once it has the catalog.
    pub async fn start(context: Arc<Context>, on_features: OnFeatures) -> Arc<Self> {
        let (backend, clock) = (context.node.backend().lane(), context.node.clock().clone());
        let deployer = Arc::new(Self {
            directory: Document::new(backend.clone(), clock.clone()),
            catalog: CatalogEditor::new(backend, clock, context.registry.from_files.clone()),
            context,
            on_features,
            turn: Default::default(),
        });
        // Without a catalog nothing is deployed, and the tasks of `--tasks` are all there are.
        deployer.announce_features(&deployer.context.registry.current());
        let ((loaded, has_loaded), follower) = (tokio::sync::oneshot::channel(), deployer.clone());
        deployer.context.runtime.spawn(async move {
            let (mut log, mut loaded) = (LogLimiter::new("deploy the tasks"), Some(loaded));
            let mut catalog = follower.catalog.watch(POLL_EVERY);
            loop {
                catalog.next().await;
                let _turn = follower.turn.lock().await;
                if log.note(follower.deploy(&follower.catalog.cached()).await) == Some(true) {
                    loaded.take().map(|loaded| loaded.send(()));
                }
            }
        });
        let _ = has_loaded.await;
        deployer
    }

    /// Puts an edit in force here at once. If that fails, the next look at the catalog does it.
    async fn deploy_edit(&self) {
        if let Ok(catalog) = self.catalog.read().await {
            let _ = self.deploy(&catalog).await;
        }
    }

    /// False while an edited task has yet to reach its cut-over. The whole catalog waits for that,
    /// as one edit may move a feature or a file from one task to another.
    async fn deploy(&self, catalog: &Catalog) -> Result<bool, BackendError> {
        let Context { node, registry, backend, .. } = &*self.context;
        let current = registry.current();
        if catalog.version == current.catalog_version {
            return self.note_retention(&current).await.map(|()| true);
        }
        let (deployment, conflicts) = self.plan(catalog, &current);
        if !cutover::prepare(node, &**backend, &current, &deployment).await? {
            // An idle task host would take a second to reach the cut-over.
            registry.changed.notify_one();
            return Ok(false);
        }
        conflicts.iter().for_each(|conflict| tracing::warn!("a task is left out: {conflict}"));
        self.note_retention(&deployment).await?;
        self.announce_features(&deployment);
        registry.deploy(deployment);
        Ok(true)
    }

    fn announce_features(&self, deployment: &Deployment) {
        let all = deployment.all_tasks().flat_map(|task| task.features());
        let unkeyed = deployment.all_tasks().flat_map(|task| task.unkeyed_features());
        (self.on_features)(all.map(String::from).collect(), unkeyed.map(String::from).collect());
    }

    async fn note_retention(&self, deployment: &Deployment) -> Result<(), BackendError> {
        if deployment.tasks.is_empty() {
            return Ok(());
        }
        let (settings, directory) = (self.context.node.settings(), self.directory.read().await?);
        for deployed in deployment.tasks.values() {
            let (task, mut topics) = (&deployed.task, deployed.topics.iter());
            let Some((retention_ms, _)) = retention_of(task, settings, &directory) else {
                continue;
            };
            let is_beyond = topics.any(|it| may_outlive_log(task, it, settings, &directory));
            deployed.retention_ms.store(retention_ms, Ordering::Relaxed);
            deployed.is_beyond_retention.store(is_beyond, Ordering::Relaxed);
        }
        Ok(())
    }

    /// What has not changed is taken over from `current`, and runs on. It also says why tasks are
    /// left out.
    fn plan(&self, catalog: &Catalog, current: &Deployment) -> (Deployment, Vec<String>) {
        let parsed = self.catalog.parse(catalog);
        let tasks = parsed.tasks.into_iter().map(|(task, life)| {
            let unchanged = current.tasks.get(task.name()).filter(|it| {
                let is_same = Arc::ptr_eq(&it.task, &task) || it.task.source().1 == task.source().1;
                it.life == life && it.end.get().is_none() && is_same
            });
            (
                task.name().into(),
                unchanged.cloned().unwrap_or_else(|| Deployed::in_catalog(catalog, task, life)),
            )
        });
        let workers = parsed.workers.into_iter().map(|ParsedWorker { spec, queries }| {
            let unchanged = current.workers.get(&spec.name).filter(|it| it.spec == spec).cloned();
            (spec.name.clone(), unchanged.unwrap_or_else(|| DeployedWorker::new(spec, queries)))
        });
        // The catalog's declarations replace those of the files.
        let schemas = self.context.registry.from_files.streams().iter().chain(catalog.schemas());
        let deployment = Deployment {
            catalog_version: catalog.version,
            tasks: tasks.collect(),
            on_flink: parsed.on_flink,
            workers: workers.collect(),
            schemas: schemas.map(|it| (it.topic.clone(), Arc::new(it.clone()))).collect(),
        };
        (deployment, parsed.left_out.values().map(|it| it.message().to_string()).collect())
    }
}
