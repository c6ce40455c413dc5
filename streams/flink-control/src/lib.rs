//! The control plane of tasks that run live on Flink. All that is known of them is in the catalog,
//! so any admin address can serve their jobs.

mod change;
mod edits;
mod job;
mod results;
mod routes;
mod status;

use std::collections::BTreeMap;
use std::sync::Arc;

use roost_backend::{Backend, Document};
use roost_catalog::CatalogEditor;
use roost_client::{CallTimeouts, ClusterClient};
use roost_config::Settings;
use roost_failure::Failure;
use roost_model::Clock;
use roost_model::directory::Directory;
use roost_pubsub::PubSub;
use roost_sandbox::Sandbox;
use tokio::sync::Mutex;

pub use crate::edits::FlinkSubmission;
use crate::job::Job;
pub use crate::status::{JobState, JobStatus};

type Jobs = BTreeMap<String, Arc<Job>>;

pub struct FlinkControl {
    backend: Arc<dyn Backend>,
    clock: Arc<dyn Clock>,
    catalog: CatalogEditor,
    directory: Document<Directory>,
    cluster: Arc<ClusterClient>,
    pubsub: Arc<PubSub>,
    settings: Settings,
    sandbox: Arc<Sandbox>,
    /// The jobs are compiled once for each version of the catalog.
    jobs: Mutex<(u64, Arc<Jobs>)>,
    /// It is held through a submission or a removal.
    editing: Mutex<()>,
}

impl FlinkControl {
    pub fn new(
        backend: &dyn Backend,
        clock: Arc<dyn Clock>,
        cluster: Arc<ClusterClient>,
        pubsub: Arc<PubSub>,
        settings: &Settings,
        sandbox: Sandbox,
    ) -> Arc<Self> {
        let backend = backend.lane();
        Arc::new(Self {
            catalog: CatalogEditor::new(backend.clone(), clock.clone(), Default::default()),
            directory: Document::new(backend.clone(), clock.clone()),
            backend,
            clock,
            cluster,
            pubsub,
            settings: settings.clone(),
            sandbox: sandbox.into(),
            jobs: Mutex::default(),
            editing: Mutex::default(),
        })
    }

    async fn jobs(&self) -> Result<Arc<Jobs>, Failure> {
        let (catalog, mut known) = (self.catalog.read().await?, self.jobs.lock().await);
        if known.0 != catalog.version {
            let schemas = Arc::from_iter(catalog.schemas().cloned());
            let jobs = catalog.on_flink.iter().cloned().filter_map(Job::of);
            let jobs = jobs.map(|job| {
                (job.task.name().into(), Job { schemas: schemas.clone(), ..job }.into())
            });
            *known = (catalog.version, Arc::new(jobs.collect()));
        }
        Ok(known.1.clone())
    }

    fn timeouts(&self) -> CallTimeouts {
        CallTimeouts::for_calls(&self.settings.timeouts)
    }
}
