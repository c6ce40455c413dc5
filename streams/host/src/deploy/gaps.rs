//! Says when a task that starts without state needs events that the log no longer has.

use std::collections::BTreeMap;

use roost_backend::BackendError;
use roost_catalog::{Restart, origin_of};
use roost_failure::Failure;
use roost_model::{Slot, Stored, TopicName};
use roost_streams_model::tasks::{Catalog, History};

use super::Deployer;
use crate::coverage::{Dropped, spoken};
use crate::immediate::SlotRecord;

impl Deployer {
    async fn dropped_of(&self, topic: &TopicName) -> Result<Option<Dropped>, BackendError> {
        let default_ms = self.context.node.settings().topics.retention.as_millis() as u64;
        let retention_ms = self.directory.read().await?.retention_ms(topic, default_ms);
        Dropped::of(&*self.context.backend, topic, retention_ms, self.context.now_ms()).await
    }

    /// Refuses an edit that would lose what its task has kept, unless `allows_gaps`. Returns warnings.
    pub(super) async fn check_gaps(
        &self,
        restarts: &[Restart],
        allows_gaps: bool,
    ) -> Result<Vec<String>, Failure> {
        let (mut dropped, mut warnings) = (BTreeMap::new(), Vec::new());
        for restart @ Restart { task, history, .. } in restarts {
            if !history.is_empty() && task.corrects_logs() {
                return Err(Failure::bad_request(format_args!(
                    "task {} corrects its firings from the log, so it cannot start from a \
                     history; remove `lateness`",
                    task.name(),
                )));
            }
            for topic in task.topics() {
                if !dropped.contains_key(topic) {
                    dropped.insert(topic, self.dropped_of(topic).await?);
                }
                let now_ms = self.context.now_ms();
                warnings.extend(gap_in(restart, (topic, dropped[topic]), allows_gaps, now_ms)?);
            }
        }
        Ok(warnings)
    }

    /// Warns if the removal of a task uncovers one of `--tasks`, whose own state is gone.
    pub(super) async fn warn_of_uncovered(&self, name: &str) -> Result<Vec<String>, Failure> {
        let registry = &self.context.registry;
        let Some(task) = registry.from_files.get(name) else { return Ok(Vec::new()) };
        let own = origin_of(&Catalog::default(), task, None).state;
        if registry.current().tasks.get(name).is_some_and(|it| it.origin.state == own) {
            return Ok(Vec::new());
        }
        let restart = Restart { task: task.clone(), history: Vec::new(), replaces: None };
        self.check_gaps(&[restart], true).await
    }

    /// Refuses a task of `--tasks` whose file was edited so that it would lose what it has kept.
    pub async fn check_file_tasks(&self) -> Result<(), Failure> {
        let (context, deployment) = (&self.context, self.context.registry.current());
        let stored = context.backend.checkpoints().get(&[SlotRecord::key(Slot::FIRST)]).await?;
        let Some(bytes) = stored.into_iter().flatten().next() else { return Ok(()) };
        for entry in SlotRecord::decode(&bytes).map_err(BackendError::from)?.entries {
            let Some(new) = deployment.tasks.get(&entry.name) else { continue };
            if entry.is_submitted || new.life.is_some() || new.origin.state == entry.state {
                continue;
            }
            for topic in &new.topics {
                let (dropped, now_ms) = (self.dropped_of(topic).await?, context.now_ms());
                if let Some(dropped) = dropped.filter(|it| it.is_needed_by(&new.task, now_ms)) {
                    return Err(Failure::conflict(format_args!(
                        "the edit of task {} in --tasks changes its windows, and needs events of \
                         {topic} that the log no longer has, as {}. Put the old text back and \
                         submit the new one with --history or --allow-gaps, or rename the task",
                        entry.name,
                        dropped.describe(now_ms),
                    )));
                }
            }
        }
        Ok(())
    }
}

/// Returns a warning, or refuses.
fn gap_in(
    Restart { task, history, replaces }: &Restart,
    (topic, dropped): (&TopicName, Option<Dropped>),
    allows_gaps: bool,
    now_ms: u64,
) -> Result<Option<String>, Failure> {
    let name = task.name();
    let end_of = |files: &[History]| Some(files.iter().find(|it| it.topic == *topic)?.last_ms);
    let is_in_reach = |last_ms| task.is_unbounded() || last_ms + task.reach_ms() > now_ms as i64;
    let had_history = replaces.as_ref().and_then(|it| end_of(&it.history)).is_some_and(is_in_reach);
    let cause = match (dropped.filter(|it| it.is_needed_by(task, now_ms)), end_of(history)) {
        (Some(dropped), Some(last_ms)) => {
            let gap_ms = (dropped.before_ms as i64).saturating_sub(last_ms);
            if gap_ms < 1000 {
                return Ok(None);
            }
            format!("its history ends {} before the log begins", spoken(gap_ms as u64))
        }
        (Some(dropped), None) => dropped.describe(now_ms),
        (None, None) if had_history => "the older ones came from a --history file".into(),
        (None, _) => return Ok(None),
    };
    let gone = format!("needs events of {topic} that the log no longer has, as {cause}");
    if replaces.is_some() && !allows_gaps {
        return Err(Failure::conflict(format_args!(
            "the edit of task {name} starts its windows anew, and {gone}. Nothing was \
             changed. Give those events with --history {topic}=FILE, put the new part in a task \
             of its own, or start from what is left with --allow-gaps"
        )));
    }
    Ok(Some(format!("task {name} {gone}; it starts without them, unless --history gives them")))
}
