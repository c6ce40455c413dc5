//! Deploying, listing and removing workers, and what they print.

use std::collections::BTreeMap;

use roost_failure::Failure;
use roost_http::Upload;
use roost_model::limits::{MAX_NAME_BYTES, MAX_TASK_TEXT_BYTES};
use roost_streams_model::StreamsCall;
use roost_streams_model::tasks::Receipt;
use roost_streams_model::workers::{LogLine, NodeWorkers, Worker, WorkerReport, WorkerState};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::ask::{REPORT_TIMEOUTS, Replies, poll_until};
use crate::graph::Vertex;
use crate::text::{check_label, file_name, text_of};
use crate::{Answer, Console, Query, ok_json};

#[derive(Serialize, Deserialize)]
pub struct WorkerList {
    pub workers: Vec<WorkerReport>,
    pub unreachable: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct WorkerDetail {
    #[serde(flatten)]
    pub report: WorkerReport,
    pub text: String,
    /// Explains its placement, once it has one.
    pub explanation: Option<String>,
    pub graph: Vec<Vertex>,
    /// Only the reply to a deployment has warnings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct WorkerLog {
    pub lines: Vec<LogLine>,
}

impl Console {
    pub(crate) async fn list_workers(&self) -> Answer {
        let mut list = self.survey_workers(0).await;
        // A node that answers lists them all, also while the backend is away.
        if list.unreachable.len() >= self.cluster.table().members.len() && list.workers.is_empty() {
            let catalog = self.catalog.read().await?;
            list.workers.extend(catalog.workers.iter().map(Worker::idle_report));
            list.workers.sort_by(|a, b| a.name.cmp(&b.name));
        }
        ok_json(list)
    }

    pub(crate) async fn show_worker(&self, name: &str) -> Answer {
        ok_json(self.detail_of(name, self.survey_workers(0).await).await?)
    }

    pub(crate) async fn put_worker(&self, name: String, query: Query<'_>, body: Upload) -> Answer {
        check_label("a worker's name", &name, MAX_NAME_BYTES)?;
        let (file, pin) = (file_name(query, &format!("{name}.js"))?, query.get("node"));
        let text = text_of(&file, &body.read(MAX_TASK_TEXT_BYTES).await?)?;
        let call = StreamsCall::DeployWorker { name: name.clone(), file, text, pin };
        let receipt: Receipt = self.ask_any(&call).await?;
        let has_started = |it: &WorkerReport| {
            it.name == name && matches!(it.state, WorkerState::Running | WorkerState::Failing)
        };
        let survey = || self.survey_workers(receipt.version);
        let list = poll_until(survey, |list| list.workers.iter().any(has_started)).await;
        ok_json(WorkerDetail { warnings: receipt.warnings, ..self.detail_of(&name, list).await? })
    }

    pub(crate) async fn remove_worker(&self, name: String) -> Answer {
        if !self.catalog.remove_worker(&name).await? {
            return Err(missing(&name));
        }
        poll_until(|| self.survey_workers(0), |list| list.workers.iter().all(|it| it.name != name))
            .await;
        ok_json(json!({ "worker": name, "state": "removed" }))
    }

    pub(crate) async fn worker_log(&self, name: String) -> Answer {
        let call = StreamsCall::WorkerLog { name: name.clone() };
        let replies = self.ask_all::<Option<Vec<LogLine>>>(&call, REPORT_TIMEOUTS).await;
        if replies.answers.is_empty() {
            return Err(Failure::unavailable("no node answers"));
        }
        let logs = replies.answers.into_iter().filter_map(|(_, log)| log);
        let mut lines =
            logs.reduce(|all, log| [all, log].concat()).ok_or_else(|| missing(&name))?;
        lines.sort();
        ok_json(WorkerLog { lines })
    }

    async fn detail_of(&self, name: &str, list: WorkerList) -> Result<WorkerDetail, Failure> {
        let (catalog, placements) = tokio::try_join!(self.catalog.read(), self.placements.read())?;
        let stored =
            catalog.workers.iter().find(|it| it.name == name).ok_or_else(|| missing(name))?;
        let report = list.workers.into_iter().find(|it| it.name == name);
        Ok(WorkerDetail {
            report: report.unwrap_or_else(|| stored.idle_report()),
            graph: self.graph_of_worker(stored, placements.units.get(name)),
            text: stored.text.clone(),
            explanation: placements.units.get(name).map(|placed| placed.explanation.clone()),
            warnings: Vec::new(),
        })
    }

    /// Each worker as its own node reports it. Nodes with an older catalog than `version` do not count.
    pub(crate) async fn survey_workers(&self, version: u64) -> WorkerList {
        let Replies { answers, unreachable } =
            self.ask_all::<NodeWorkers>(&StreamsCall::ReportWorkers, REPORT_TIMEOUTS).await;
        let current = answers.into_iter().filter(|(_, it)| it.catalog_version >= version);
        let mut workers = BTreeMap::new();
        for report in current.flat_map(|(_, it)| it.workers) {
            if report.node.is_some() || !workers.contains_key(&report.name) {
                workers.insert(report.name.clone(), report);
            }
        }
        WorkerList { workers: workers.into_values().collect(), unreachable }
    }
}

fn missing(name: &str) -> Failure {
    Failure::not_found(format!("no worker is named {name:?}"))
}
