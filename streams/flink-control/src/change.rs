//! Decides what a submission means for one task: nothing, a savepoint, or a backfill.

use std::sync::Arc;

use roost_failure::{Failure, Kind};
use roost_flink::{Phase, new_job_id};
use roost_jsflow::Task;
use roost_model::version_after;
use roost_streams_model::tasks::{FlinkJobSettings, Life, OnFlink, Submitted};

use crate::FlinkControl;
use crate::job::{Job, from_flink};

pub(crate) struct Change {
    pub old: Option<Arc<Job>>,
    pub new: Job,
}

impl Change {
    pub fn keeps_state(&self) -> bool {
        self.old.as_ref().is_some_and(|old| old.version() == self.new.version())
    }
}

impl FlinkControl {
    /// `None` if the task runs as asked already.
    pub(crate) async fn plan_change(
        &self,
        task: &Arc<Task>,
        terms: &FlinkJobSettings,
        is_local: bool,
    ) -> Result<Option<Change>, Failure> {
        let (old, now_ms) = (self.jobs().await?.get(task.name()).cloned(), self.clock.wall_ms());
        let mut life = Life { created_ms: now_ms, submitted_ms: now_ms, cutover: None };
        if let Some(old) = &old {
            life = old.entry.task.life;
            let is_same_text = old.task.fingerprint() == task.fingerprint();
            match if is_same_text { self.phase_of(old, terms).await? } else { None } {
                Some(_) if old.entry.terms == *terms => return Ok(None),
                Some(Phase::Running) => {}
                _ => {
                    let sent = self.backend.watermarks().lowest(&old.progress_name()).await?;
                    life.cutover = life.cutover.max(sent).max(self.whole_from(old, now_ms).await?);
                    life.submitted_ms = version_after(life.submitted_ms, now_ms);
                }
            }
        } else if is_local {
            life.cutover = self.backend.watermarks().lowest(task.name()).await?;
        }
        let (file, text) = task.source();
        let submitted =
            Submitted { name: task.name().into(), file: file.into(), text: text.into(), life };
        let entry = OnFlink { task: submitted, terms: terms.clone(), job: new_job_id() };
        let new = Job { entry, task: task.clone(), schemas: Arc::default() };
        Ok(Some(Change { old, new }))
    }

    /// `None` if its state is gone. A passing failure is an error, so that it costs no state.
    async fn phase_of(&self, old: &Job, next: &FlinkJobSettings) -> Result<Option<Phase>, Failure> {
        match self.lag_ms(old).await {
            // Someone has deleted its subscription.
            Err(failure) if failure.kind == Kind::NotFound => return Ok(None),
            lag => lag?,
        };
        match old.flink()?.status(&old.entry.job).await.map(|status| status.phase) {
            Ok(Phase::Finished | Phase::Ended(_)) => Ok(None),
            Ok(phase) => Ok(Some(phase)),
            Err(_) if next.url != old.entry.terms.url => Ok(None),
            Err(error) => Err(from_flink(error)),
        }
    }

    /// If retention has taken events that the old job had, the first firing that misses none.
    async fn whole_from(&self, old: &Job, now_ms: u64) -> Result<Option<i64>, Failure> {
        let directory = self.directory.read().await?;
        let default_ms = self.settings.topics.retention.as_millis() as u64;
        let retentions =
            old.task.topics().into_iter().map(|it| directory.retention_ms(it, default_ms));
        let from_ms = retentions.min().map(|shortest| now_ms.saturating_sub(shortest));
        let from_ms = from_ms.filter(|from_ms| *from_ms > old.entry.task.life.created_ms);
        Ok(from_ms.map(|it| it as i64 + old.task.reach_ms()))
    }
}
