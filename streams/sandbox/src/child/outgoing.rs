//! What a worker has emitted and printed since its parent last heard.

use roost_model::Event;
use roost_streams_model::schema::Schema;

use crate::worker::{Emitted, Report};

/// What one call of a hook may emit, counted with each event's overhead.
const MAX_CALL_BYTES: usize = 4 << 20;
const EVENT_OVERHEAD_BYTES: usize = 64;
const MAX_PRINTED_LINES: usize = 200;

#[derive(Default)]
pub struct Outgoing {
    pub schemas: Vec<Schema>,
    /// The time of the call that is under way. `None` while the file is loaded.
    time_ms: Option<i64>,
    pub report: Report,
    pub bytes: usize,
    /// What `bytes` was when the call began.
    earlier_bytes: usize,
}

impl Outgoing {
    pub fn begin_call(&mut self, time_ms: i64) {
        (self.time_ms, self.earlier_bytes) = (Some(time_ms), self.bytes);
    }

    /// Adds an event to a stream. The error is thrown in JavaScript.
    pub fn emit(&mut self, stream: &str, json: String) -> Result<(), String> {
        let time_ms = self.time_ms.ok_or("emit works only inside a hook")?;
        let index = self.schemas.iter().position(|it| it.topic.as_str() == stream);
        let index = index.ok_or_else(|| format!("{stream:?} is not in this worker's `streams`"))?;
        let event = Event::from_json(&json, None, time_ms as u64);
        let event = event.map_err(|cause| cause.to_string())?;
        self.schemas[index].check(&event.json).map_err(|it| it.to_string())?;
        let bytes = self.bytes + event.weight() + EVENT_OVERHEAD_BYTES;
        if bytes - self.earlier_bytes > MAX_CALL_BYTES {
            return Err(format!("one call may emit at most {} MiB", MAX_CALL_BYTES >> 20));
        }
        self.bytes = bytes;
        self.report.emitted.push(Emitted { call: self.report.completed, stream: index, event });
        Ok(())
    }

    pub fn print(&mut self, line: String) {
        match self.report.printed.len() {
            ..MAX_PRINTED_LINES => self.report.printed.push(line),
            MAX_PRINTED_LINES => self.report.printed.push("(further lines are left out)".into()),
            _ => {}
        }
    }

    /// A call that failed has emitted nothing.
    pub fn take_report(&mut self) -> Report {
        let mut report = std::mem::take(&mut self.report);
        report.emitted.retain(|it| it.call < report.completed);
        self.bytes = 0;
        report
    }
}
