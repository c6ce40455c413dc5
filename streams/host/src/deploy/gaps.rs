//! Says when a task that starts without state needs events that the log no longer has.

use std::time::Duration;

use roost_backend::{Backend, BackendError};
use roost_catalog::Restart;
use roost_failure::Failure;
use roost_jsflow::Task;
use roost_model::directory::Directory;
use roost_model::{Slot, Stored, TopicName};
use roost_streams_model::tasks::History;

use super::Deployer;
use crate::admission::why_log_falls_short;
use crate::immediate::SlotRecord;

impl Deployer {
    /// Refuses an edit that would lose what its task has kept, unless `allows_gaps`. Returns warnings.
    pub(super) async fn check_gaps(
        &self,
        restarts: &[Restart],
        allows_gaps: bool,
    ) -> Result<Vec<String>, Failure> {
        let (directory, now_ms, mut warnings) =
            (self.directory.read().await?, self.context.now_ms(), Vec::new());
        let mut trimmed = std::collections::BTreeMap::new();
        for Restart { task, history, replaces } in restarts {
            let name = task.name();
            if !history.is_empty() && task.corrects_logs() {
                return Err(Failure::bad_request(format_args!(
                    "task {name} corrects its firings from the log, so it cannot start from a history; remove `lateness`"
                )));
            }
            for topic in task.topics() {
                if !trimmed.contains_key(topic) {
                    trimmed.insert(topic, is_trimmed(&*self.context.backend, topic).await?);
                }
                let short =
                    why_log_falls_short(task, topic, self.context.node.settings(), &directory);
                let of_topic = |files: &[History]| {
                    files.iter().find(|it| it.topic == *topic).map(|it| it.last_ms)
                };
                let is_in_reach =
                    |last_ms: i64| task.is_unbounded() || last_ms + task.reach_ms() > now_ms as i64;
                let had_history =
                    replaces.as_ref().and_then(|it| of_topic(&it.history)).is_some_and(is_in_reach);
                let cause = match (short.filter(|_| trimmed[topic]), of_topic(history)) {
                    (Some(_), Some(last_ms)) => {
                        warnings.extend(self.gap_after(name, topic, last_ms, &directory));
                        continue;
                    }
                    (Some(short), None) => short,
                    (None, None) if had_history => {
                        "its older events came from a --history file".into()
                    }
                    (None, _) => continue,
                };
                let gone =
                    format!("needs events of {topic} that the log no longer has, as {cause}");
                match replaces.is_some() && !allows_gaps {
                    true => {
                        return Err(Failure::conflict(format_args!(
                            "the edit of task {name} changes what its windows keep, and {gone}. Nothing \
                         was changed. Give those events with --history {topic}=FILE, put the new \
                         part in a task of its own, or start from what is left with --allow-gaps"
                        )));
                    }
                    false => warnings.push(format!(
                        "task {name} {gone}; it starts without them, unless --history gives them"
                    )),
                }
            }
        }
        Ok(warnings)
    }

    fn gap_after(
        &self,
        name: &str,
        topic: &TopicName,
        last_ms: i64,
        directory: &Directory,
    ) -> Option<String> {
        let default_ms = self.context.node.settings().topics.retention.as_millis() as u64;
        let from_ms = directory.retained_from_ms(topic, default_ms, self.context.now_ms());
        let seconds = Some((from_ms as i64).saturating_sub(last_ms) / 1000).filter(|it| *it > 0)?;
        Some(format!(
            "the history of {topic} ends {} before the log begins, so task {name} lacks any events in between",
            humantime::format_duration(Duration::from_secs(seconds as u64)),
        ))
    }

    /// Refuses a task of `--tasks` whose file was edited so that it would lose what it has kept.
    pub async fn check_file_tasks(&self) -> Result<(), Failure> {
        let (context, directory) = (&self.context, self.directory.read().await?);
        let stored = context.backend.checkpoints().get(&[SlotRecord::key(Slot::FIRST)]).await?;
        let Some(bytes) = stored.into_iter().flatten().next() else { return Ok(()) };
        let record = SlotRecord::decode(&bytes).map_err(BackendError::from)?;
        let deployment = context.registry.current();
        for entry in record.entries.iter().filter(|entry| !entry.is_submitted) {
            let edited = deployment
                .tasks
                .get(&entry.name)
                .filter(|it| it.life.is_none() && it.origin.state != entry.state);
            let Some(task): Option<&Task> = edited.map(|it| &*it.task) else { continue };
            for topic in task.topics() {
                if let Some(cause) =
                    why_log_falls_short(task, topic, context.node.settings(), &directory)
                    && is_trimmed(&*context.backend, topic).await?
                {
                    return Err(Failure::conflict(format_args!(
                        "the edit of task {} in --tasks changes what its windows keep, and needs \
                         events of {topic} that the log no longer has, as {cause}. Put the old text \
                         back and submit the new one with --history or --allow-gaps, or rename the task",
                        task.name(),
                    )));
                }
            }
        }
        Ok(())
    }
}

async fn is_trimmed(backend: &dyn Backend, topic: &TopicName) -> Result<bool, BackendError> {
    Ok(backend.topics().tails(topic).await?.iter().any(|tail| *tail > 0))
}
