//! Whether a topic's log still has all the events that a task's windows hold.

use std::time::Duration;

use roost_backend::{Backend, Result};
use roost_jsflow::Task;
use roost_model::TopicName;

/// What retention has dropped of a topic, or the backend has lost.
#[derive(Clone, Copy)]
pub(crate) struct Dropped {
    /// All that it has dropped was received before this time.
    pub before_ms: u64,
}

impl Dropped {
    /// `None` if it has dropped nothing. It goes by what was done, as the retention may have been
    /// raised since. `retention_ms` stands in for a log that an earlier release has trimmed.
    pub async fn of(
        backend: &dyn Backend,
        topic: &TopicName,
        retention_ms: u64,
        now_ms: u64,
    ) -> Result<Option<Self>> {
        if let Some(before_ms) = backend.checkpoints().trimmed_before(topic).await? {
            return Ok(Some(Self { before_ms }));
        }
        let is_trimmed = backend.topics().tails(topic).await?.iter().any(|tail| *tail > 0);
        Ok(is_trimmed.then_some(Self { before_ms: now_ms.saturating_sub(retention_ms) }))
    }

    pub fn is_needed_by(self, task: &Task, now_ms: u64) -> bool {
        task.is_unbounded() || self.before_ms + task.reach_ms() as u64 > now_ms
    }

    pub fn describe(self, now_ms: u64) -> String {
        format!("it goes back only {}", spoken(now_ms.saturating_sub(self.before_ms)))
    }
}

pub(crate) fn spoken(millis: u64) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_secs(millis / 1000))
}
