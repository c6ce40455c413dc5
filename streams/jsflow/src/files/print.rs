//! The lines that `roost flow run` prints.

use std::io::{self, Write};

use crate::engine::Output;
use crate::plan::{Sink, Task};

/// A line for each record that reaches `tostream`. Other outputs print nothing.
pub fn print_records(task: &Task, output: Output, out: &mut impl Write) -> io::Result<()> {
    let Output::Records { sink, firing, rows } = output else { return Ok(()) };
    if !matches!(task.outputs[sink].sink, Sink::Stream(_)) {
        return Ok(());
    }
    // A task's name needs no escapes. One without windows has no time.
    let end = task.windows().next().map_or("null".into(), |_| firing.window_end.to_string());
    let corrected =
        firing.corrected_at.map(|at| format!(r#""corrected_at":{at},"#)).unwrap_or_default();
    let start = format!(r#"{{"task":"{}","window_end":{end},{corrected}"record":"#, task.name());
    rows.iter().try_for_each(|row| {
        out.write_all(start.as_bytes())?;
        serde_json::to_writer(&mut *out, row.record())?;
        out.write_all(b"}\n")
    })
}
