//! How the jobs are doing, asked of Flink when someone wants to know.

use std::time::Duration;

use futures_util::future::join_all;
use roost_flink::Phase;
use roost_model::{Clock, SystemClock};
use roost_net::Failure;
use tokio::time::{Instant, sleep};

use super::{Job, from_flink};
use crate::Console;
use crate::tasks::{Explanation, State, TaskDetail, TaskView};

const MAX_WAIT: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(250);

impl Console {
    pub(crate) async fn tasks_on_flink(&self) -> Result<Vec<TaskView>, Failure> {
        Ok(join_all(self.flink_jobs().await?.values().map(|job| self.view_of(job))).await)
    }

    pub(crate) async fn task_on_flink(&self, name: &str) -> Result<Option<TaskDetail>, Failure> {
        let Some(job) = self.flink_jobs().await?.get(name).cloned() else { return Ok(None) };
        let (terms, subscriptions) =
            (&job.entry.terms, job.task.topics().into_iter().map(|it| job.subscription(it)));
        let explanation = format!(
            "job {}/#/job/running/{}\nparallelism {}, a checkpoint every {} ms\nreads {} at {}",
            terms.url,
            job.entry.job,
            terms.parallelism.map_or("by Flink's default".into(), |it| it.to_string()),
            terms.checkpoint_ms,
            Vec::from_iter(subscriptions).join(", "),
            terms.callback,
        );
        let reason = "a live job never ends".into();
        let (view, node) = (self.view_of(&job).await, String::from("Flink"));
        let (mut graph, flink) = (Vec::new(), std::slice::from_ref(&node));
        crate::graph::extend(&mut graph, &job.task.outline(), flink, flink);
        let (mode, lag_ms, error) = ("stream".into(), view.lag_ms, view.error.clone());
        let explanations =
            vec![Explanation { node, mode, reason, explanation, memory_bytes: 0, lag_ms, error }];
        Ok(Some(TaskDetail { view, text: job.entry.task.text.clone(), explanations, graph }))
    }

    /// Waits a while for these to catch up, or to fail.
    pub(super) async fn settled_on_flink(
        &self,
        names: &[String],
    ) -> Result<Vec<TaskView>, Failure> {
        let give_up_at = Instant::now() + MAX_WAIT;
        loop {
            let mut views = self.tasks_on_flink().await.map_err(Failure::after_an_effect)?;
            views.retain(|view| names.contains(&view.name));
            let has_settled =
                |view: &TaskView| matches!(view.state, State::Running | State::Failing);
            if views.iter().all(has_settled) || Instant::now() >= give_up_at {
                return Ok(views);
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// `None` while it backfills.
    pub(super) async fn lag_ms(&self, job: &Job) -> Result<Option<u64>, Failure> {
        let mut horizon_ms = u64::MAX;
        for topic in job.task.topics() {
            horizon_ms = horizon_ms.min(self.pubsub.horizon_ms(job.subscription(topic)).await?);
        }
        Ok((horizon_ms >= job.version()).then(|| SystemClock.wall_ms().saturating_sub(horizon_ms)))
    }

    async fn view_of(&self, job: &Job) -> TaskView {
        let mut view = TaskView {
            name: job.task.name().into(),
            source: "submitted".into(),
            scope: Some("flink".into()),
            mode: Some("stream".into()),
            ..TaskView::default()
        };
        (view.state, view.error) = match self.look_at(job, &mut view).await {
            Ok(state) => (state, None),
            Err(error) => (State::Failing, Some(error)),
        };
        view
    }

    async fn look_at(&self, job: &Job, view: &mut TaskView) -> Result<State, String> {
        let id = &job.entry.job;
        let lag_ms = self.lag_ms(job).await.map_err(|it| it.to_string());
        let since_submission = || SystemClock.wall_ms().saturating_sub(job.version());
        view.lag_ms = lag_ms.clone().map_or(0, |lag_ms| lag_ms.unwrap_or_else(since_submission));
        let status = async { job.flink()?.status(id).await.map_err(from_flink) };
        let status = status.await.map_err(|it| it.to_string())?;
        (view.events, view.records) = (status.events, status.results);
        match status.phase {
            Phase::Starting => Ok(State::Waiting),
            Phase::Running => {
                Ok(if lag_ms?.is_some() { State::Running } else { State::Backfilling })
            }
            Phase::Restarting(cause) => Err(format!("the Flink job {id} restarts after: {cause}")),
            Phase::Finished => {
                Err(format!("the Flink job {id} was stopped; submit the task again"))
            }
            Phase::Ended(cause) => {
                Err(format!("the Flink job {id} {cause}; submit the task again"))
            }
        }
    }
}
