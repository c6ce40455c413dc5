//! Tasks on Flink, in the shape that the API gives all tasks.

use roost_failure::Failure;
use roost_flink_control::{FlinkSubmission, JobState, JobStatus};
use roost_http::Upload;
use roost_model::limits::MAX_TASK_FILES_BYTES;
use serde_json::json;

use super::warnings::ok_with;
use super::{Explanation, State, TaskDetail, TaskView};
use crate::ask::poll_until;
use crate::{Answer, Console, graph};

impl Console {
    /// Waits a while for the tasks to catch up, or to fail.
    pub(crate) async fn submit_to_flink(&self, body: Upload) -> Answer {
        let body = body.read(MAX_TASK_FILES_BYTES).await?;
        let submission: FlinkSubmission =
            serde_json::from_slice(&body).map_err(Failure::bad_request)?;
        let warnings = self.warn_of_submission(None, &submission.files, &[]).await?;
        let names = self.flink.submit(submission).await?;
        let own = || async {
            let views = self.tasks_on_flink().await?.into_iter();
            Ok::<_, Failure>(Vec::from_iter(views.filter(|view| names.contains(&view.name))))
        };
        let has_settled = |view: &TaskView| matches!(view.state, State::Running | State::Failing);
        let views = poll_until(own, |views| views.iter().flatten().all(has_settled)).await;
        ok_with(warnings, json!({ "tasks": views.map_err(Failure::after_an_effect)? }))
    }

    pub(super) async fn tasks_on_flink(&self) -> Result<Vec<TaskView>, Failure> {
        Ok(self.flink.statuses(None).await?.iter().map(view_of).collect())
    }

    pub(super) async fn task_on_flink(&self, name: &str) -> Option<TaskDetail> {
        let job = self.flink.statuses(Some(name)).await.ok()?.pop()?;
        let (view, flink, mut graph) = (view_of(&job), [String::from("Flink")], Vec::new());
        graph::extend(&mut graph, &job.operators, &flink, &flink);
        let explanations = vec![Explanation {
            node: "Flink".into(),
            mode: "stream".into(),
            reason: "a live job never ends".into(),
            explanation: job.explanation,
            memory_bytes: 0,
            lag_ms: view.lag_ms,
            error: view.error.clone(),
        }];
        Some(TaskDetail { view, text: job.text, explanations, graph })
    }
}

fn view_of(job: &JobStatus) -> TaskView {
    let (state, error) = match &job.state {
        JobState::Starting => (State::Waiting, None),
        JobState::Backfilling => (State::Backfilling, None),
        JobState::Running => (State::Running, None),
        JobState::Failing(cause) => (State::Failing, Some(cause.clone())),
    };
    TaskView {
        name: job.name.clone(),
        source: "submitted".into(),
        scope: Some("flink".into()),
        mode: Some("stream".into()),
        state,
        error,
        lag_ms: job.lag_ms,
        events: job.events,
        records: job.records,
        ..TaskView::default()
    }
}
