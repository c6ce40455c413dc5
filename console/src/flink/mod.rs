//! Tasks that run live on Flink. All that is known of them is in the catalog, so any admin address
//! can serve their jobs.

mod change;
mod edits;
mod feed;
mod results;
mod status;

use std::collections::BTreeMap;
use std::sync::Arc;

use hyper::StatusCode;
use roost_flink::{Flink, FlinkError, Launch};
use roost_jsflow::{PLAN_FORMAT, Task, TaskSet};
use roost_model::TopicName;
use roost_model::schema::Schema;
use roost_model::tasks::{OnFlink, Submitted};
use roost_net::Failure;
use roost_pubsub::READER_LEASE;
use roost_sandbox::Sandbox;
use serde_json::{Value, json};
use tokio::sync::Mutex;

pub use self::edits::FlinkSubmission;
use crate::Console;

/// A savepoint cannot be spread wider than this.
const MAX_PARALLELISM: u16 = 1024;

type Jobs = BTreeMap<String, Arc<Job>>;

pub struct FlinkDesk {
    sandbox: Arc<Sandbox>,
    /// With the version of the catalog that they are from.
    jobs: Mutex<(u64, Arc<Jobs>)>,
    /// Held through a submission or a removal.
    editing: Mutex<()>,
}

impl FlinkDesk {
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox: sandbox.into(), jobs: Mutex::default(), editing: Mutex::default() }
    }
}

#[derive(Clone)]
struct Job {
    entry: OnFlink,
    task: Arc<Task>,
    /// The catalog's, for a job that is in it.
    schemas: Arc<[Schema]>,
}

impl Job {
    fn of(entry: OnFlink) -> Option<Self> {
        let Submitted { name, file, text, .. } = &entry.task;
        let task = TaskSet::parse(&[(file.clone(), text.clone())]).ok()?.get(name)?.clone();
        Some(Self { entry, task, schemas: Arc::default() })
    }

    /// It changes whenever the job starts without its state.
    fn version(&self) -> u64 {
        self.entry.task.life.submitted_ms
    }

    fn subscription(&self, topic: &TopicName) -> String {
        format!("flink.{}.{}.{topic}", self.task.name(), self.version())
    }

    /// Whether this is the subscription of an earlier job of the same task.
    fn supersedes(&self, subscription: &str) -> bool {
        let rest = subscription.strip_prefix(&format!("flink.{}.", self.task.name()));
        let version = rest.and_then(|rest| rest.split_once('.')?.0.parse::<u64>().ok());
        version.is_some_and(|version| version < self.version())
    }

    /// Under it, the backend has the time through which the job has sent all its firings.
    fn progress_name(&self) -> String {
        format!("{}.flink.{}", self.task.name(), self.version())
    }

    fn flink(&self) -> Result<Flink, Failure> {
        Flink::new(&self.entry.terms.url).map_err(Failure::bad_request)
    }

    async fn start(&self, console: &Console, savepoint: Option<&str>) -> Result<(), Failure> {
        let (task, terms) = (&self.task, &self.entry.terms);
        let (name, version) = (task.name(), self.version().to_string());
        let signature = console.backend.cluster().secret.sign(&signed_for_job(name, &version));
        let scheme = if console.settings.admin_tls { "https" } else { "http" };
        let url =
            format!("{scheme}://{}/v1/flink/jobs/{name}/{version}/{signature}", terms.callback);
        let source = |topic| json!({ "name": topic, "url": format!("{url}/topics/{topic}") });
        let sources = task.live_flink_sources().map_err(Failure::bad_request)?;
        let plan = json!({
            "format": PLAN_FORMAT,
            "name": format!("roost: {}", task.name()),
            "live": {
                "submitted_ms": self.version(),
                "delay_ms": task.delay_ms(),
                "by_event_time": task.is_by_event_time(),
                "lease_ms": READER_LEASE.as_millis() as u64,
            },
            "sources": Value::from_iter(task.topics().into_iter().map(source)),
            "tasks": [task.flink_plan(&url, &sources, None)],
        });
        let settings = json!({
            "execution.runtime-mode": "STREAMING",
            "execution.checkpointing.interval": format!("{} ms", terms.checkpoint_ms),
            "execution.checkpointing.mode": "EXACTLY_ONCE",
            "pipeline.max-parallelism": MAX_PARALLELISM.to_string(),
        });
        let parallelism = terms.parallelism.map(Into::into);
        let launch =
            Launch { id: &self.entry.job, jar: &terms.jar, plan, parallelism, settings, savepoint };
        self.flink()?.start(launch).await.map_err(|error| match error {
            FlinkError::Unreachable { .. } => from_flink(error).after_an_effect(),
            _ => from_flink(error),
        })
    }
}

/// A job's URL lets it do its own work and nothing else, so Flink never holds the admin token.
fn signed_for_job<'a>(task: &'a str, version: &'a str) -> [&'a [u8]; 3] {
    [b"flink job", task.as_bytes(), version.as_bytes()]
}

fn from_flink(error: FlinkError) -> Failure {
    Failure::refused(StatusCode::BAD_GATEWAY, error.to_string())
}

impl Console {
    async fn flink_jobs(&self) -> Result<Arc<Jobs>, Failure> {
        let (version, mut known) =
            (self.backend.tasks().catalog_version().await?, self.flink.jobs.lock().await);
        if known.0 != version {
            let catalog = self.backend.tasks().catalog().await?;
            let schemas = Arc::from_iter(catalog.schemas().cloned());
            let jobs = catalog.on_flink.into_iter().filter_map(Job::of);
            let jobs = jobs.map(|job| Job { schemas: schemas.clone(), ..job });
            *known = (
                catalog.version,
                Arc::new(jobs.map(|job| (job.task.name().into(), job.into())).collect()),
            );
        }
        Ok(known.1.clone())
    }
}
