//! One task's job on Flink: its names, and how it is launched.

use std::sync::Arc;

use roost_failure::{Failure, Kind};
use roost_flink::{Flink, FlinkError, Launch};
use roost_jsflow::{PLAN_FORMAT, Task, TaskSet};
use roost_model::TopicName;
use roost_pubsub::READER_LEASE;
use roost_streams_model::schema::Schema;
use roost_streams_model::tasks::{OnFlink, Submitted};
use serde_json::{Value, json};

use crate::FlinkControl;

/// A savepoint cannot be spread wider than this.
pub(crate) const MAX_PARALLELISM: u16 = 1024;

#[derive(Clone)]
pub(crate) struct Job {
    pub entry: OnFlink,
    pub task: Arc<Task>,
    /// These are the catalog's declared streams, once the job is in it.
    pub schemas: Arc<[Schema]>,
}

impl Job {
    pub(crate) fn of(entry: OnFlink) -> Option<Self> {
        let Submitted { name, file, text, .. } = &entry.task;
        let task = TaskSet::parse(&[(file.clone(), text.clone())]).ok()?.get(name)?.clone();
        Some(Self { entry, task, schemas: Arc::default() })
    }

    /// It changes whenever the job starts without its state.
    pub(crate) fn version(&self) -> u64 {
        self.entry.task.life.submitted_ms
    }

    pub(crate) fn subscription(&self, topic: &TopicName) -> String {
        format!("flink.{}.{}.{topic}", self.task.name(), self.version())
    }

    /// Whether this is the subscription of an earlier job of the same task.
    pub(crate) fn supersedes(&self, subscription: &str) -> bool {
        let rest = subscription.strip_prefix(&format!("flink.{}.", self.task.name()));
        let version = rest.and_then(|rest| rest.split_once('.')?.0.parse::<u64>().ok());
        version.is_some_and(|version| version < self.version())
    }

    /// Under it, the backend has the time through which the job has sent all its firings.
    pub(crate) fn progress_name(&self) -> String {
        format!("{}.flink.{}", self.task.name(), self.version())
    }

    pub(crate) fn flink(&self) -> Result<Flink, Failure> {
        Flink::new(&self.entry.terms.url).map_err(Failure::bad_request)
    }

    pub(crate) async fn start(
        &self,
        control: &FlinkControl,
        savepoint: Option<&str>,
    ) -> Result<(), Failure> {
        let (task, terms) = (&self.task, &self.entry.terms);
        let (name, version) = (task.name(), self.version().to_string());
        let signature = control.backend.cluster().secret.sign(&signed_for_job(name, &version));
        let scheme = if control.settings.admin_tls { "https" } else { "http" };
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
pub(crate) fn signed_for_job<'a>(task: &'a str, version: &'a str) -> [&'a [u8]; 3] {
    [b"flink job", task.as_bytes(), version.as_bytes()]
}

pub(crate) fn from_flink(error: FlinkError) -> Failure {
    Failure::refused(Kind::BadGateway, error.to_string())
}
