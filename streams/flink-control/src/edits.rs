//! Submitting, upgrading and removing.

use std::ops::RangeInclusive;
use std::sync::Arc;

use hyper::http::uri::Authority;
use roost_client::Target;
use roost_failure::{Failure, Outcome};
use roost_flink::new_job_id;
use roost_jsflow::TaskSet;
use roost_streams_model::StreamsCall;
use roost_streams_model::tasks::{FlinkJobSettings, Receipt};
use serde::{Deserialize, Serialize};

use crate::FlinkControl;
use crate::change::Change;
use crate::job::{Job, MAX_PARALLELISM, from_flink};

const CHECKPOINT_MS: RangeInclusive<u64> = 100..=3_600_000;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlinkSubmission {
    /// Each file is a name and a text.
    pub files: Vec<(String, String)>,
    pub terms: FlinkJobSettings,
}

impl FlinkControl {
    /// Returns the names of the tasks.
    pub async fn submit(
        self: &Arc<Self>,
        submission: FlinkSubmission,
    ) -> Result<Vec<String>, Failure> {
        check_terms(&submission.terms)?;
        // It outlives its caller, so that no job is left half replaced.
        let control = self.clone();
        let names = tokio::spawn(async move { control.apply(submission).await }).await;
        names.map_err(|ended| Failure::from(ended).after_an_effect())?
    }

    async fn apply(&self, submission: FlinkSubmission) -> Result<Vec<String>, Failure> {
        let FlinkSubmission { files, terms } = submission;
        let _turn = self.editing.try_lock().map_err(|_| busy())?;
        let set = TaskSet::parse(&files).map_err(Failure::bad_request)?;
        for task in set.tasks() {
            task.live_flink_sources().map_err(Failure::bad_request)?;
        }
        let check = StreamsCall::CheckForFlink { files };
        let local: Receipt = self.cluster.ask(Target::ANY, &check, self.timeouts()).await?;
        let mut changes = Vec::new();
        for task in set.tasks() {
            let is_local = local.tasks.iter().any(|name| name == task.name());
            changes.extend(self.plan_change(task, &terms, is_local).await?);
        }

        let (upgrades, fresh): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(Change::keeps_state);
        self.start_all(&fresh).await?;
        for old in fresh.iter().filter_map(|change| change.old.as_ref()) {
            self.end(old).await;
        }
        for (index, change) in upgrades.into_iter().enumerate() {
            let had_an_effect = index > 0 || !fresh.is_empty();
            let upgraded = self.upgrade(change).await;
            upgraded.map_err(|it| if had_an_effect { it.after_an_effect() } else { it })?;
        }
        let names = Vec::from_iter(set.tasks().iter().map(|task| task.name().to_owned()));
        if let Err(error) = self.remove_earlier_readers(&names).await {
            tracing::warn!(%error, "cannot look for the subscriptions of earlier Flink jobs");
        }
        Ok(names)
    }

    /// A submission that ended in doubt leaves the subscriptions of its own job or of the one before.
    async fn remove_earlier_readers(&self, names: &[String]) -> Result<(), Failure> {
        let (jobs, directory) = (self.jobs().await?, self.directory.read().await?);
        for job in names.iter().filter_map(|name| jobs.get(name)) {
            for name in directory.subscriptions.keys().filter(|name| job.supersedes(name)) {
                self.pubsub.remove_reader(name.clone()).await?;
            }
        }
        Ok(())
    }

    /// The jobs start first, as that is what can be refused. They wait for the catalog.
    async fn start_all(&self, changes: &[Change]) -> Result<(), Failure> {
        let starting = async {
            for Change { new, .. } in changes {
                new.start(self, None).await?;
                for topic in new.task.topics() {
                    self.pubsub.add_reader(new.subscription(topic), topic.clone()).await?;
                }
            }
            Ok(())
        };
        let failure = match starting.await {
            Ok(()) if changes.is_empty() => return Ok(()),
            Ok(()) => match self.enter(changes).await {
                Err(refusal) if refusal.outcome == Outcome::Refused => refusal,
                // The catalog may name the jobs. If it does not, they end by themselves.
                entered => return entered,
            },
            Err(failure) => failure,
        };
        for change in changes {
            self.end(&change.new).await;
        }
        Err(failure)
    }

    async fn upgrade(&self, change: Change) -> Result<(), Failure> {
        let Some(old) = &change.old else { return Ok(()) };
        let (task, id) = (old.task.name(), &old.entry.job);
        let savepoint = old.flink()?.stop_with_savepoint(id).await.map_err(from_flink)?;
        tracing::info!(task, savepoint, "the Flink job moves through a savepoint");
        match change.new.start(self, Some(&savepoint)).await {
            Err(refusal) if refusal.outcome == Outcome::Refused => {
                let mut as_before = Job::clone(old);
                as_before.entry.job = new_job_id();
                let started = as_before.start(self, Some(&savepoint)).await;
                let entered = self.enter(&[Change { new: as_before, ..change }]).await;
                started.and(entered).map_err(Failure::after_an_effect)?;
                Err(refusal)
            }
            // Without an answer it may be running, and two jobs would split the events.
            started => started.and(self.enter(&[change]).await).map_err(Failure::after_an_effect),
        }
    }

    async fn enter(&self, changes: &[Change]) -> Result<(), Failure> {
        let changes =
            changes.iter().map(|it| (it.old.as_ref().map(|old| &old.entry), &it.new.entry));
        self.catalog.put_on_flink(&Vec::from_iter(changes)).await
    }

    /// False if the task does not run on Flink.
    pub async fn remove(&self, name: &str) -> Result<bool, Failure> {
        let Some(job) = self.jobs().await?.get(name).cloned() else { return Ok(false) };
        let _turn = self.editing.try_lock().map_err(|_| busy())?;
        self.catalog.remove_from_flink(name).await?;
        self.end(&job).await;
        Ok(true)
    }

    /// Ends a job that the catalog no longer holds, so that it can do no harm if it lives on.
    async fn end(&self, job: &Job) {
        let (task, id) = (job.task.name(), &job.entry.job);
        let cancelled = async { job.flink()?.cancel(id).await.map_err(from_flink) };
        if let Err(error) = cancelled.await {
            tracing::warn!(task, %error, "cancel the Flink job {id} by hand");
        }
        for subscription in job.task.topics().into_iter().map(|topic| job.subscription(topic)) {
            if let Err(error) = self.pubsub.remove_reader(subscription.clone()).await {
                tracing::warn!(task, %error, "delete the subscription {subscription} by hand");
            }
        }
        // Left over, it is a few bytes that nobody reads.
        let _ = self.backend.watermarks().forget(&job.progress_name()).await;
    }
}

fn busy() -> Failure {
    Failure::conflict("someone else is changing the tasks on Flink; try again")
}

fn check_terms(terms: &FlinkJobSettings) -> Result<(), Failure> {
    let FlinkJobSettings { jar, callback, parallelism, checkpoint_ms, .. } = terms;
    let is_address = |it: Authority| it.port().is_some() && !it.as_str().contains('@');
    let is_in_id = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let fault = if !callback.parse().is_ok_and(is_address) {
        "the callback must be the host:port of an admin address"
    } else if jar.is_empty() || !jar.bytes().all(is_in_id) {
        "`jar` must be the id that Flink has given the runner"
    } else if parallelism.is_some_and(|it| !(1..=MAX_PARALLELISM).contains(&it)) {
        &format!("the parallelism must be from 1 to {MAX_PARALLELISM}")
    } else if !CHECKPOINT_MS.contains(checkpoint_ms) {
        "checkpoints must be from 100 ms to 1 hour apart"
    } else {
        return Ok(());
    };
    Err(Failure::bad_request(fault))
}
