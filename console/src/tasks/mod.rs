//! Submitting, removing and listing tasks. Nodes check them: they know their files, budget and rates.

mod flink;
mod survey;
#[cfg(test)]
mod tests;
mod warnings;

use roost_failure::Failure;
use roost_http::Upload;
use roost_model::limits::{MAX_NAME_BYTES, MAX_TASK_FILES_BYTES, MAX_TASK_TEXT_BYTES};
use roost_streams_model::StreamsCall;
use roost_streams_model::tasks::{Receipt, Start};
use serde_json::json;

use self::survey::Survey;
pub use self::survey::{Explanation, FeatureView, State, TaskDetail, TaskList, TaskView};
use self::warnings::ok_with;
use crate::ask::{REPORT_TIMEOUTS, poll_until};
use crate::graph::slot_owners;
use crate::text::{MAX_FILE_NAME_BYTES, check_label, file_name, text_of};
use crate::{Answer, Console, Query, ok_json};

impl Console {
    pub(crate) async fn task_list(&self) -> Result<TaskList, Failure> {
        let (survey, on_flink) = tokio::join!(self.survey(), self.tasks_on_flink());
        // Nodes can still report while the backend is away.
        let (mut list, on_flink) = (survey.list(), on_flink.unwrap_or_default());
        if survey.is_silent() {
            let catalog = self.catalog.read().await?;
            list.tasks.extend(catalog.tasks.iter().map(|task| TaskView::waiting(&task.name)));
        }
        list.tasks.retain(|local| on_flink.iter().all(|it| it.name != local.name));
        list.tasks.extend(on_flink);
        list.tasks.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(list)
    }

    pub(crate) async fn show_task(&self, name: &str) -> Answer {
        if let Some(detail) = self.task_on_flink(name).await {
            return ok_json(detail);
        }
        let survey = self.survey().await;
        if survey.is_silent()
            && let Some(task) = self.catalog.read().await?.tasks.iter().find(|it| it.name == name)
        {
            let (view, text) = (TaskView::waiting(name), task.text.clone());
            return ok_json(TaskDetail { view, text, explanations: Vec::new(), graph: Vec::new() });
        }
        ok_json(survey.detail(name, &slot_owners(&self.cluster.table()))?)
    }

    pub(crate) async fn put_task(&self, name: String, query: Query<'_>, body: Upload) -> Answer {
        check_label("a task's name", &name, MAX_NAME_BYTES)?;
        let file = one_file(format!("{name}.jsflow"), body).await?;
        self.submit(Some(name), file, start_of(query)?).await
    }

    pub(crate) async fn post_tasks(&self, query: Query<'_>, body: Upload) -> Answer {
        let files = match query.get("files") {
            Some(_) => several_files(body).await?,
            None => one_file(file_name(query, "tasks.jsflow")?, body).await?,
        };
        let start = start_of(query)?;
        if query.get("check").is_none() {
            return self.submit(None, files, start).await;
        }
        let warnings = self.warn_of_submission(None, &files, &start.history).await?;
        let Receipt { tasks, streams, warnings: gaps, .. } =
            self.ask_any(&StreamsCall::Check { files, start }).await?;
        ok_with([warnings, gaps].concat(), json!({ "valid": tasks, "streams": streams }))
    }

    pub(crate) async fn remove_task(&self, name: String) -> Answer {
        let warnings = self.warn_of_removal(&name).await;
        if !self.flink.remove(&name).await? {
            self.remove_from_nodes(&name).await?;
        }
        ok_with(warnings, json!({ "task": name, "state": "removed" }))
    }

    /// Removes a task, or else a declared stream.
    async fn remove_from_nodes(&self, name: &str) -> Result<(), Failure> {
        let Some(version) = self.catalog.remove_task(name).await? else {
            let is_worker = self.catalog.cached().workers.iter().any(|it| it.name == name);
            return Err(self.survey().await.refuse_removal(name, is_worker));
        };
        poll_until(|| self.survey(), |survey| survey.has_swept(version)).await;
        Ok(())
    }

    async fn submit(
        &self,
        only: Option<String>,
        files: Vec<(String, String)>,
        start: Start,
    ) -> Answer {
        let warnings = self.warn_of_submission(only.as_deref(), &files, &start.history).await?;
        let receipt: Receipt = self.ask_any(&StreamsCall::Submit { only, files, start }).await?;
        let has_settled = |survey: &Survey| match receipt.tasks.is_empty() {
            true => survey.has_reached(receipt.version),
            false => receipt.tasks.iter().all(|name| survey.has_settled(name, &receipt)),
        };
        let survey = poll_until(|| self.survey(), has_settled).await;
        let mut reply = json!({ "tasks": survey.outcome(&receipt) });
        if !receipt.streams.is_empty() {
            reply["streams"] = json!(receipt.streams);
        }
        ok_with([warnings, receipt.warnings].concat(), reply)
    }

    async fn survey(&self) -> Survey {
        self.ask_all(&StreamsCall::ReportTasks, REPORT_TIMEOUTS).await.sorted_by_node()
    }
}

/// `history` is what `roost flow submit --history` has uploaded, as JSON.
fn start_of(query: Query<'_>) -> Result<Start, Failure> {
    let history = query.get("history").map(|json| serde_json::from_str(&json)).transpose();
    let history =
        history.map_err(|it| Failure::bad_request(format_args!("`history` is not valid: {it}")))?;
    Ok(Start {
        history: history.unwrap_or_default(),
        allows_gaps: query.get("allow_gaps").is_some(),
    })
}

async fn one_file(name: String, body: Upload) -> Result<Vec<(String, String)>, Failure> {
    let text = text_of(&name, &body.read(MAX_TASK_TEXT_BYTES).await?)?;
    Ok(vec![(name, text)])
}

async fn several_files(body: Upload) -> Result<Vec<(String, String)>, Failure> {
    let json = text_of("the body", &body.read(MAX_TASK_FILES_BYTES).await?)?;
    let files: Vec<(String, String)> = serde_json::from_str(&json).map_err(|error| {
        Failure::bad_request(format_args!("the body must be [[NAME, TEXT], ...]: {error}"))
    })?;
    for (name, _) in &files {
        check_label("a file's name", name, MAX_FILE_NAME_BYTES)?;
    }
    Ok(files)
}
