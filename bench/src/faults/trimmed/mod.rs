//! Events on a topic that retains them for seconds, counted by each kind of task.
//!
//! The log drops a repeated id only while it retains the first, so no event here is sent twice.

mod client;
mod ledger;

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::JoinSet;

use self::client::Client;
use super::cluster::Cluster;
use super::load::Shared;
use crate::launch::{POLL, STEP_TIMEOUT, retry, until};

const TOPIC: &str = "brief";
/// Each task keeps the feature of its name, and must run in this scope.
const FEATURES: [(&str, &str); 3] =
    [("at_once", "per user"), ("by_interval", "per user"), ("on_one_node", "one node")];
/// The last task computes its user, which keeps it on one node.
pub const TASKS: &str = r#"register task at_once {
  window("brief", range 30 hours, every event)
  -> group by u = $.user, r = $.run into {user: u, key: r, value: [count($), sum($.n)]}
  -> tofeature("at_once");
}
register task by_interval {
  window("brief", range 30 hours, 1 second, delay 100 ms)
  -> group by u = $.user, r = $.run into {user: u, key: r, value: [count($), sum($.n)]}
  -> tofeature("by_interval");
}
register task on_one_node {
  window("brief", range 30 hours, every event)
  -> group by u = concat($.user), r = $.run into {user: u, key: r, value: [count($), sum($.n)]}
  -> tofeature("on_one_node");
}
"#;

#[derive(Debug, Default, Serialize)]
pub struct Counts {
    acknowledged: u64,
    unknown: u64,
    reads: u64,
    /// Events that the log had dropped by the end.
    trimmed: u64,
    /// Faults before which it had dropped some.
    faults_after_a_trim: u64,
}

#[derive(Deserialize)]
struct TopicSize {
    name: String,
    published: u64,
    retained: u64,
    retention_ms: u64,
}

impl TopicSize {
    async fn read(cluster: &Cluster<'_>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Listing {
            topics: Vec<TopicSize>,
        }
        let Listing { topics } = cluster.admin().get("/v1/topics").await?;
        topics.into_iter().find(|topic| topic.name == TOPIC).context("it is not listed")
    }

    async fn of(cluster: &Cluster<'_>) -> Result<Self> {
        retry("the topic's size", async || Self::read(cluster).await).await
    }

    fn trimmed(&self) -> u64 {
        self.published.saturating_sub(self.retained)
    }
}

pub struct TrimmedLog {
    shared: Arc<Shared>,
    started: Instant,
    published_before_last_fault: u64,
    _clients: JoinSet<()>,
}

impl TrimmedLog {
    pub async fn start(
        clients: usize,
        cluster: &Cluster<'_>,
        shared: Arc<Shared>,
        mut random: Rng,
    ) -> Result<Self> {
        let retention_ms = cluster.options.retention.as_millis() as u64;
        let topic = json!({"messageRetentionDuration": format!("{}s", retention_ms as f64 / 1e3)});
        // An attempt with an unknown outcome may have made the topic, and then the next is refused.
        retry("the topic to be made", async || {
            let path = format!("/v1/projects/harness/topics/{TOPIC}");
            let made = cluster.admin().put(&path, topic.to_string()).await;
            match TopicSize::read(cluster).await {
                Ok(size) if size.retention_ms == retention_ms => Ok(()),
                _ => made,
            }
        })
        .await?;
        let mut running = JoinSet::new();
        for user in shared.enrol(clients).await? {
            running.spawn(Client::new(user, shared.clone(), random.fork()).run());
        }
        Ok(Self {
            shared,
            started: Instant::now(),
            published_before_last_fault: 0,
            _clients: running,
        })
    }

    pub async fn before_fault(&mut self, cluster: &Cluster<'_>) -> Result<()> {
        let size = until("the log to be trimmed", POLL, async || {
            let size = TopicSize::of(cluster).await?;
            let is_due = size.trimmed() > self.published_before_last_fault;
            Ok((is_due || !cluster.options.await_trim).then_some(size))
        })
        .await?;
        self.published_before_last_fault = size.published;
        self.shared.tally.lock().trimmed_log.faults_after_a_trim += u64::from(size.trimmed() > 0);
        Ok(())
    }

    /// Checks that the run tested what it was meant to.
    pub async fn finish(self, cluster: &Cluster<'_>) -> Result<()> {
        retry("each task to run in its scope", async || {
            let tasks = cluster.admin().tasks().await?;
            let runs = |&(name, scope): &(&str, &str)| {
                tasks.iter().any(|task| task.name == name && task.scope.as_deref() == Some(scope))
            };
            ensure!(FEATURES.iter().all(runs), "the tasks are {tasks:?}");
            Ok(())
        })
        .await?;
        let (trimmed, age) = (TopicSize::of(cluster).await?.trimmed(), self.started.elapsed());
        self.shared.tally.lock().trimmed_log.trimmed += trimmed;
        // Tasks hold events until their next checkpoint, so a short run may end before any trim.
        let is_overdue = age > cluster.options.retention + STEP_TIMEOUT;
        ensure!(trimmed > 0 || !is_overdue, "in {age:.0?}, no event left the topic {TOPIC}");
        Ok(())
    }
}
