//! Follows the submitted tasks that the backend keeps, and deploys them on this node.

mod edits;
mod rules;
mod workers;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use roost_backend::{Backend, BackendError, DirectoryCopy, Trouble};
use roost_bidder::Bidder;
use roost_jsflow::{Diagnostic, TaskSet};
use roost_model::TopicName;
use roost_model::schema::Schema;
use roost_model::tasks::{Catalog, Submitted};
use roost_model::workers::Worker;
use roost_sandbox::Sandbox;
use tokio::runtime::Handle;

use super::admission::{check_retention, retention_of};
use super::board::{Board, Deployed, Deployment};
use super::cutover;
use super::workers::DeployedWorker;
use crate::core::Core;

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// All its work is on a runtime that serves no requests, so it may block that for a moment.
pub(super) struct Desk {
    core: Arc<Core>,
    board: Arc<Board>,
    bidder: Arc<Bidder>,
    sandbox: Arc<Sandbox>,
    backend: Arc<dyn Backend>,
    directory: DirectoryCopy,
    /// One edit or refresh at a time, so that an older catalog never replaces a newer.
    turn: tokio::sync::Mutex<()>,
}

impl Desk {
    /// Returns once it has the catalog.
    pub async fn start(
        core: &Arc<Core>,
        board: Arc<Board>,
        bidder: Arc<Bidder>,
        sandbox: Arc<Sandbox>,
        runtime: &Handle,
    ) -> Arc<Self> {
        let (core, backend) = (core.clone(), core.backend.lane());
        let desk = Arc::new(Self {
            core,
            board,
            bidder,
            sandbox,
            backend,
            directory: DirectoryCopy::default(),
            turn: Default::default(),
        });
        let (loaded, has_loaded) = tokio::sync::oneshot::channel();
        let follower = desk.clone();
        runtime.spawn(async move {
            let (mut trouble, mut loaded) =
                (Trouble::new("read the submitted tasks"), Some(loaded));
            loop {
                if trouble.note(follower.refresh().await) == Some(true) {
                    loaded.take().map(|loaded| loaded.send(()));
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
        });
        let _ = has_loaded.await;
        desk
    }

    /// Says whether the node has the stored catalog now.
    async fn refresh(&self) -> Result<bool, BackendError> {
        let _turn = self.turn.lock().await;
        // It also goes down, if the backend has lost its data.
        if self.backend.tasks().catalog_version().await? == self.board.current().catalog_version {
            self.note_retention(&self.board.current()).await?;
            return Ok(true);
        }
        self.deploy(&self.backend.tasks().catalog().await?).await
    }

    /// False while an edited task has yet to reach its cut-over. The whole catalog waits for that,
    /// as one edit may move a feature or a file from one task to another.
    async fn deploy(&self, catalog: &Catalog) -> Result<bool, BackendError> {
        let (deployment, conflicts) = self.plan(catalog, &[]);
        if !cutover::prepare(&self.core, &*self.backend, &self.board.current(), &deployment).await?
        {
            // An idle task host would take a second to mark the cut-over.
            self.core.slot_to_rebuild.notify_one();
            return Ok(false);
        }
        for conflict in conflicts {
            tracing::warn!("a task is left out: {}", conflict.message());
        }
        self.note_retention(&deployment).await?;
        let features = deployment.all_tasks().flat_map(|task| task.features());
        self.bidder.set_known_features(features.map(String::from).collect());
        let unkeyed = deployment.all_tasks().flat_map(|task| task.unkeyed_features());
        self.bidder.set_unkeyed_features(unkeyed.map(String::from).collect());
        self.board.deploy(deployment);
        self.core.slot_to_rebuild.notify_one();
        Ok(true)
    }

    async fn note_retention(&self, deployment: &Deployment) -> Result<(), BackendError> {
        if deployment.tasks.is_empty() {
            return Ok(());
        }
        let (settings, directory) =
            (&self.core.settings, self.directory.current(&*self.backend).await?);
        for Deployed { task, retention_ms, .. } in deployment.tasks.values().map(Arc::as_ref) {
            let Some((now_ms, _)) = retention_of(task, settings, &directory) else { continue };
            // A task from a file, or one whose topic lost the subscription that kept it longer.
            if retention_ms.swap(now_ms, Ordering::Relaxed) != now_ms
                && let Err(unfit) = check_retention(task, settings, &directory)
            {
                tracing::warn!("{unfit}");
            }
        }
        Ok(())
    }

    /// The catalog's tasks, then the files' that it does not replace, then `new` ones, which
    /// replace either. One that is in conflict with an earlier is left out.
    fn plan(&self, catalog: &Catalog, new: &[Arc<Deployed>]) -> (Deployment, Vec<Diagnostic>) {
        let (current, mut conflicts) = (self.board.current(), Vec::new());
        let known = |name: &str, life| {
            current.tasks.get(name).filter(|it| it.life == life && it.end.get().is_none()).cloned()
        };
        let mut wanted = Vec::new();
        for Submitted { name, file, text, life } in &catalog.tasks {
            let life = Some(*life);
            match known(name, life).filter(|it| it.task.source().1 == text) {
                Some(unchanged) => wanted.push(unchanged),
                None => match TaskSet::parse(&[(file.clone(), text.clone())]) {
                    Ok(set) => {
                        wanted.extend(set.get(name).map(|task| Deployed::new(task.clone(), life)))
                    }
                    Err(mistake) => conflicts.push(mistake),
                },
            }
        }
        let from_files = self.board.from_files.tasks().iter();
        for task in from_files.filter(|task| catalog.tasks.iter().all(|it| it.name != task.name()))
        {
            wanted.push(
                known(task.name(), None).unwrap_or_else(|| Deployed::new(task.clone(), None)),
            );
        }
        let is_replaced = |name: &str| new.iter().any(|it| it.task.name() == name);
        let (mut set, mut tasks) = (TaskSet::default(), BTreeMap::new());
        for Submitted { name, file, text, .. } in catalog.on_flink.iter().map(|it| &it.task) {
            let parsed =
                TaskSet::parse(&[(file.clone(), text.clone())]).map(|it| it.get(name).cloned());
            let added = parsed
                .and_then(|it| it.filter(|_| !is_replaced(name)).map_or(Ok(()), |it| set.add(it)));
            conflicts.extend(added.err());
        }
        let on_flink = set.tasks().to_vec();
        wanted.retain(|old| !is_replaced(old.task.name()) && set.get(old.task.name()).is_none());
        for (is_new, deployed) in
            wanted.iter().map(|it| (false, it)).chain(new.iter().map(|it| (true, it)))
        {
            match set.add(deployed.task.clone()) {
                Ok(()) => drop(tasks.insert(deployed.task.name().into(), deployed.clone())),
                Err(conflict) if is_new => return (Deployment::default(), vec![conflict]),
                Err(conflict) => conflicts.push(conflict),
            }
        }
        let conflicts = if new.is_empty() { conflicts } else { Vec::new() };
        let (workers, schemas) = (self.workers_in(catalog), self.schemas_in(catalog));
        (
            Deployment { catalog_version: catalog.version, tasks, on_flink, workers, schemas },
            conflicts,
        )
    }

    fn workers_in(&self, catalog: &Catalog) -> BTreeMap<String, Arc<DeployedWorker>> {
        let current = self.board.current();
        let deploy =
            |spec: &Worker| match current.workers.get(&spec.name).filter(|it| it.spec == *spec) {
                Some(unchanged) => Some(unchanged.clone()),
                None => DeployedWorker::new(spec.clone())
                    .inspect_err(|_| {
                        tracing::warn!(worker = spec.name, "it is left out: a query is not valid")
                    })
                    .ok(),
            };
        catalog.workers.iter().filter_map(|spec| Some((spec.name.clone(), deploy(spec)?))).collect()
    }

    /// The catalog's replace the files'.
    fn schemas_in(&self, catalog: &Catalog) -> BTreeMap<TopicName, Arc<Schema>> {
        let all = self.board.from_files.streams().iter().chain(catalog.schemas());
        all.map(|schema| (schema.topic.clone(), Arc::new(schema.clone()))).collect()
    }
}
