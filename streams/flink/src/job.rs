//! Starting, watching and stopping one job.

use std::time::Duration;

use hyper::Method;
use roost_model::{Clock, SystemClock, random_u64};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::rest::root_cause;
use crate::{Flink, FlinkError, Result};

const MAIN_CLASS: &str = "roost.flink.Main";
const SAVEPOINT_TIME: Duration = Duration::from_secs(600);
const POLL_EVERY: Duration = Duration::from_millis(100);
/// A job that keeps failing is caught running now and then.
const FAILURE_SHOWN_MS: u64 = 10_000;

/// Roost names a job, so that it can still find one whose start got no answer.
pub fn new_job_id() -> String {
    format!("{:016x}{:016x}", random_u64(), random_u64())
}

pub struct Launch<'l> {
    pub id: &'l str,
    pub jar: &'l str,
    pub plan: Value,
    /// `None` leaves it to the cluster's default.
    pub parallelism: Option<usize>,
    /// Holds Flink's own settings, as strings.
    pub settings: Value,
    pub savepoint: Option<&'l str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It does not run yet, and may be waiting for slots.
    Starting,
    Running,
    /// It has failed with this cause, and Flink tries again.
    Restarting(String),
    Finished,
    /// It has ended for good. The text completes a sentence that starts with "the job".
    Ended(String),
}

#[derive(Clone, Debug)]
pub struct JobStatus {
    pub phase: Phase,
    /// Both counts start again when the job does.
    pub events: u64,
    pub results: u64,
}

#[derive(Deserialize)]
struct Details {
    state: String,
    vertices: Vec<Vertex>,
}

#[derive(Deserialize)]
struct Vertex {
    name: String,
    status: String,
    metrics: Value,
}

impl Flink {
    pub async fn start(&self, launch: Launch<'_>) -> Result<()> {
        let request = json!({
            "jobId": launch.id,
            "entryClass": MAIN_CLASS,
            "programArgsList": [launch.plan.to_string()],
            "parallelism": launch.parallelism,
            "flinkConfiguration": launch.settings,
            "savepointPath": launch.savepoint,
        });
        self.post::<Value>(&format!("/jars/{}/run", launch.jar), &request).await.map(drop)
    }

    pub async fn status(&self, id: &str) -> Result<JobStatus> {
        let Details { state, vertices } = match self.get(&format!("/jobs/{id}")).await {
            Err(FlinkError::NotFound { .. }) => {
                Details { state: "UNKNOWN".into(), vertices: vec![] }
            }
            details => details?,
        };
        let is_running = vertices.iter().any(|it| it.status == "RUNNING");
        let is_recent = |at_ms| SystemClock.wall_ms() < at_ms + FAILURE_SHOWN_MS;
        let phase = match state.as_str() {
            "UNKNOWN" => Phase::Ended("is unknown to Flink, which may have restarted".into()),
            "FINISHED" => Phase::Finished,
            "CANCELED" | "CANCELLING" => Phase::Ended("was cancelled".into()),
            _ => match (self.last_failure(id).await?, state.as_str()) {
                (Some((_, cause)), "FAILED") => Phase::Ended(format!("has failed: {cause}")),
                (None, "FAILED") => Phase::Ended("has failed: Flink gives no cause".into()),
                (Some((at_ms, cause)), "RUNNING") if is_recent(at_ms) => Phase::Restarting(cause),
                (Some((_, cause)), state) if state != "RUNNING" => Phase::Restarting(cause),
                (_, "RUNNING") if is_running => Phase::Running,
                _ => Phase::Starting,
            },
        };
        let total = |start: &str, metric: &str| {
            let own = vertices.iter().filter(|vertex| vertex.name.starts_with(start));
            own.filter_map(|vertex| vertex.metrics[metric].as_u64()).sum()
        };
        let events = total("Source: ", "write-records");
        Ok(JobStatus { phase, events, results: total("to Roost", "read-records") })
    }

    /// Returns the failure's time and cause.
    async fn last_failure(&self, id: &str) -> Result<Option<(u64, String)>> {
        let failures: Value = self.get(&format!("/jobs/{id}/exceptions?maxExceptions=1")).await?;
        let last = &failures["exceptionHistory"]["entries"][0];
        Ok(last["timestamp"].as_u64().zip(last["stacktrace"].as_str().map(root_cause)))
    }

    /// How many slots the task managers have, and how many of them are free.
    pub async fn slots(&self) -> Result<(u64, u64)> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Overview {
            slots_total: u64,
            slots_available: u64,
        }
        self.get("/overview").await.map(|it: Overview| (it.slots_total, it.slots_available))
    }

    /// A job that has ended already is no failure.
    pub async fn cancel(&self, id: &str) -> Result<()> {
        let path = format!("/jobs/{id}?mode=cancel");
        match self.send::<Value>(Method::PATCH, &path, "application/json", "".into()).await {
            Err(error @ FlinkError::Unreachable { .. }) => Err(error),
            _ => Ok(()),
        }
    }

    /// Returns the savepoint's path. If this fails, the job runs on.
    pub async fn stop_with_savepoint(&self, id: &str) -> Result<String> {
        // The ForSt backend cannot write the canonical format.
        let request = json!({ "drain": false, "formatType": "NATIVE" });
        let asked: Value = self.post(&format!("/jobs/{id}/stop"), &request).await?;
        let path =
            format!("/jobs/{id}/savepoints/{}", asked["request-id"].as_str().unwrap_or_default());
        let failed = |cause| FlinkError::Job {
            id: id.into(),
            cause: format!("has made no savepoint: {cause}"),
        };
        let deadline = Instant::now() + SAVEPOINT_TIME;
        while Instant::now() < deadline {
            let operation = match self.get::<Value>(&path).await {
                // The job stops all the same, so its savepoint is worth waiting for.
                Err(FlinkError::Unreachable { .. }) => Value::Null,
                reply => reply?["operation"].take(),
            };
            let trace = operation["failure-cause"]["stack-trace"].as_str();
            match (operation["location"].as_str(), trace) {
                (Some(location), _) => return Ok(location.into()),
                (_, Some(trace)) => return Err(failed(root_cause(trace))),
                _ => sleep(POLL_EVERY).await,
            }
        }
        Err(failed(format!("it takes over {} s", SAVEPOINT_TIME.as_secs())))
    }
}
