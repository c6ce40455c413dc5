//! Deploying, listing and removing workers, and what they print.

use std::collections::BTreeMap;

use hyper::StatusCode;
use roost_model::limits::{MAX_NAME_BYTES, MAX_TASK_TEXT_BYTES};
use roost_model::tasks::Receipt;
use roost_model::wire::Call;
use roost_model::workers::{LogLine, NodeWorkers, Worker, WorkerCall, WorkerReport, WorkerState};
use roost_net::{Failure, Upload, json_response};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::ask::{REPORT_PATIENCE, poll_until};
use crate::graph::Vertex;
use crate::text::{check_label, file_name, text_of};
use crate::{Answer, Console, Query};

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
    /// Of its placement. `None` until it has one.
    pub explanation: Option<String>,
    pub graph: Vec<Vertex>,
    /// Only in the reply to a deployment.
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
        if list.unreachable.len() >= self.courier.table().members.len() && list.workers.is_empty() {
            let deployed = self.backend.tasks().catalog().await?.workers;
            list.workers.extend(deployed.iter().map(Worker::idle_report));
            list.workers.sort_by(|a, b| a.name.cmp(&b.name));
        }
        Ok(json_response(&json!(list)))
    }

    pub(crate) async fn show_worker(&self, name: &str) -> Answer {
        Ok(json_response(&json!(self.detail_of(name, self.survey_workers(0).await).await?)))
    }

    pub(crate) async fn deploy_worker(
        &self,
        name: String,
        query: Query<'_>,
        body: Upload,
    ) -> Answer {
        check_label("a worker's name", &name, MAX_NAME_BYTES)?;
        let (file, pin) = (file_name(query, &format!("{name}.js"))?, query.get("node"));
        let text = text_of(&file, &body.read(MAX_TASK_TEXT_BYTES).await?)?;
        let call = Call::Workers(WorkerCall::Deploy { name: name.clone(), file, text, pin });
        let receipt: Receipt = self.ask_any(&call).await?;
        let has_started = |list: &WorkerList| {
            list.workers.iter().any(|it| {
                it.name == name && matches!(it.state, WorkerState::Running | WorkerState::Failing)
            })
        };
        let list = poll_until(|| self.survey_workers(receipt.version), has_started).await;
        Ok(json_response(&json!(WorkerDetail {
            warnings: receipt.warnings,
            ..self.detail_of(&name, list).await?
        })))
    }

    pub(crate) async fn remove_worker(&self, name: String) -> Answer {
        if self.backend.tasks().catalog().await?.workers.iter().all(|it| it.name != name) {
            return Err(missing(&name));
        }
        let removal = self.edit_catalog(|catalog| {
            catalog.workers.retain(|it| it.name != name);
            Ok(())
        });
        removal.await?;
        // If this fails, the next deployment of the name does it.
        let _ = self.backend.tasks().forget_progress(&name).await;
        poll_until(|| self.survey_workers(0), |list| list.workers.iter().all(|it| it.name != name))
            .await;
        Ok(json_response(&json!({ "worker": name, "state": "removed" })))
    }

    pub(crate) async fn worker_log(&self, name: String) -> Answer {
        let call = Call::Workers(WorkerCall::Log { name: name.clone() });
        let replies = self.ask_all::<Option<Vec<LogLine>>>(&call, REPORT_PATIENCE).await;
        let answers = Vec::from_iter(replies.into_iter().filter_map(|(_, reply)| reply));
        if answers.iter().all(Option::is_none) {
            return Err(if answers.is_empty() {
                Failure::unavailable("no node answers")
            } else {
                missing(&name)
            });
        }
        let mut lines = Vec::from_iter(answers.into_iter().flatten().flatten());
        lines.sort();
        Ok(json_response(&json!(WorkerLog { lines })))
    }

    async fn detail_of(&self, name: &str, list: WorkerList) -> Result<WorkerDetail, Failure> {
        let (catalog, mut placements) =
            tokio::try_join!(self.backend.tasks().catalog(), self.backend.tasks().placements())?;
        let stored =
            catalog.workers.into_iter().find(|it| it.name == name).ok_or_else(|| missing(name))?;
        let report = list.workers.into_iter().find(|it| it.name == name);
        Ok(WorkerDetail {
            report: report.unwrap_or_else(|| stored.idle_report()),
            graph: self.graph_of_worker(&stored, placements.units.get(name)),
            text: stored.text,
            explanation: placements.units.remove(name).map(|placed| placed.explanation),
            warnings: Vec::new(),
        })
    }

    /// Each worker as its own node reports it. Nodes with an older catalog than `version` do not count.
    pub(crate) async fn survey_workers(&self, version: u64) -> WorkerList {
        let (mut workers, mut unreachable) = (BTreeMap::new(), Vec::new());
        for (node, reply) in
            self.ask_all::<NodeWorkers>(&Call::Workers(WorkerCall::Report), REPORT_PATIENCE).await
        {
            unreachable.extend(reply.is_none().then_some(node));
            for report in reply
                .filter(|it| it.catalog_version >= version)
                .into_iter()
                .flat_map(|it| it.workers)
            {
                if report.node.is_some() || !workers.contains_key(&report.name) {
                    workers.insert(report.name.clone(), report);
                }
            }
        }
        WorkerList { workers: workers.into_values().collect(), unreachable }
    }
}

fn missing(name: &str) -> Failure {
    Failure::refused(StatusCode::NOT_FOUND, format!("no worker is named {name:?}"))
}
