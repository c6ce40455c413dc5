//! How the jobs are doing, asked of Flink when someone wants to know.

use futures_util::future::join_all;
use roost_failure::Failure;
use roost_flink::Phase;
use roost_streams_model::tasks::Operator;

use crate::FlinkControl;
use crate::job::{Job, from_flink};

pub enum JobState {
    Starting,
    Backfilling,
    Running,
    Failing(String),
}

pub struct JobStatus {
    pub name: String,
    pub text: String,
    pub operators: Vec<Operator>,
    /// Says in a few lines where and how the job runs.
    pub explanation: String,
    pub state: JobState,
    pub lag_ms: u64,
    pub events: u64,
    pub records: u64,
}

impl FlinkControl {
    /// Looks at all jobs, or `only` one.
    pub async fn statuses(&self, only: Option<&str>) -> Result<Vec<JobStatus>, Failure> {
        let jobs = self.jobs().await?;
        let wanted = jobs.values().filter(|job| only.is_none_or(|name| name == job.task.name()));
        Ok(join_all(wanted.map(|job| self.status_of(job))).await)
    }

    /// `None` while it backfills.
    pub(crate) async fn lag_ms(&self, job: &Job) -> Result<Option<u64>, Failure> {
        let mut horizon_ms = u64::MAX;
        for topic in job.task.topics() {
            horizon_ms = horizon_ms.min(self.pubsub.horizon_ms(job.subscription(topic)).await?);
        }
        Ok((horizon_ms >= job.version()).then(|| self.clock.wall_ms().saturating_sub(horizon_ms)))
    }

    async fn status_of(&self, job: &Job) -> JobStatus {
        let (id, lag_ms) = (&job.entry.job, self.lag_ms(job).await);
        let status = async { job.flink()?.status(id).await.map_err(from_flink) }.await;
        let (events, records) = status.as_ref().map_or((0, 0), |it| (it.events, it.results));
        let failing = |what: String| JobState::Failing(format!("the Flink job {id} {what}"));
        let state = match (status.map(|it| it.phase), &lag_ms) {
            (Err(failure), _) => JobState::Failing(failure.to_string()),
            (Ok(Phase::Starting), _) => JobState::Starting,
            (Ok(Phase::Running), Ok(Some(_))) => JobState::Running,
            (Ok(Phase::Running), Ok(None)) => JobState::Backfilling,
            (Ok(Phase::Running), Err(failure)) => JobState::Failing(failure.to_string()),
            (Ok(Phase::Restarting(cause)), _) => failing(format!("restarts after: {cause}")),
            (Ok(Phase::Finished), _) => failing("was stopped; submit the task again".into()),
            (Ok(Phase::Ended(cause)), _) => failing(format!("{cause}; submit the task again")),
        };
        let since_submission = self.clock.wall_ms().saturating_sub(job.version());
        JobStatus {
            name: job.task.name().into(),
            text: job.entry.task.text.clone(),
            operators: job.task.outline(),
            explanation: explanation_of(job),
            state,
            lag_ms: lag_ms.map_or(0, |lag_ms| lag_ms.unwrap_or(since_submission)),
            events,
            records,
        }
    }
}

fn explanation_of(job: &Job) -> String {
    let (terms, topics) = (&job.entry.terms, job.task.topics().into_iter());
    format!(
        "job {}/#/job/running/{}\nparallelism {}, a checkpoint every {} ms\nreads {} at {}",
        terms.url,
        job.entry.job,
        terms.parallelism.map_or("by Flink's default".into(), |it| it.to_string()),
        terms.checkpoint_ms,
        Vec::from_iter(topics.map(|topic| job.subscription(topic))).join(", "),
        terms.callback,
    )
}
