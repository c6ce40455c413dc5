//! A task that has passed `flow.memory`, and when it may try again.

use std::time::Duration;

use roost_memory::Stopped;

/// After this pause, the events that caused it may have left its windows.
const PAUSE: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub(crate) struct Suspension {
    until: Duration,
    /// The task's status shows this as its error.
    pub message: String,
}

impl Suspension {
    pub fn new(task: &str, cause: Stopped, now: Duration) -> Self {
        let minutes = PAUSE.as_secs() / 60;
        let message = format!(
            "{cause}. It tries again every {minutes} minutes; shorten its windows, filter \
             earlier, or raise that setting"
        );
        if cause != Stopped::Closed {
            tracing::error!(task, "{message}");
        }
        Self { until: now + PAUSE, message }
    }

    pub fn is_over(&self, now: Duration) -> bool {
        now >= self.until
    }
}
