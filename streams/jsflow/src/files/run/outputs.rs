//! Takes what a run's engines give to the watcher, to files, and to the tasks that read it.

use std::io;
use std::sync::Arc;

use roost_streams_model::schema::Schema;

use super::{Observer, Run, Runner};
use crate::engine::{Engine, Host, Output, SetAside};
use crate::files::keep_first_error;
use crate::files::log::FileLog;
use crate::plan::{Sink, Task};
use crate::services::Services;

impl Run<'_> {
    #[inline]
    pub(super) fn drive(
        &mut self,
        index: usize,
        observer: Observer,
        work: impl FnOnce(&mut Engine, &FileLog, &mut Host) -> io::Result<()>,
    ) -> io::Result<()> {
        let Self { options, log, schemas, outbox, .. } = self;
        let Runner { engine, files, .. } = &mut self.runners[index];
        let (task, mut outcome) = (Arc::clone(engine.task()), Ok(()));
        let mut route = |output: Output| {
            observer(&task, output)?;
            let mut observed = Ok(());
            let mut refused = |aside: &SetAside| {
                keep_first_error(&mut observed, || observer(&task, Output::SetAside(aside)))
            };
            files.as_mut().map(|files| files.take(output, &mut refused)).transpose()?;
            if let Output::Records { sink, firing, rows } = output
                && let Sink::Stream(topic) = &task.outputs[sink].sink
                && let Some(topic) = log.index_of(topic)
            {
                for row in rows {
                    match firing.event_of(row) {
                        Ok(event) => outbox.push((topic, event)),
                        Err(cause) => {
                            refused(&task.refused(sink, firing, row, &cause.to_string(), ""))
                        }
                    }
                }
            }
            observed
        };
        let services = Services { log, scripts: options.scripts, threads: options.threads };
        let deliver = &mut |output: Output| {
            keep_first_error(&mut outcome, || enforce(schemas, &task, output, &mut route))
        };
        work(engine, log, &mut Host { services, deliver }).and(outcome)
    }
}

/// Sets aside the rows that a declared stream does not take.
fn enforce(
    schemas: &[Schema],
    task: &Task,
    output: Output,
    route: &mut impl FnMut(Output) -> io::Result<()>,
) -> io::Result<()> {
    let Output::Records { sink, firing, rows } = output else { return route(output) };
    let is_target =
        |it: &&Schema| matches!(&task.outputs[sink].sink, Sink::Stream(own) if *own == it.topic);
    let Some(schema) = schemas.iter().find(is_target) else { return route(output) };
    rows.iter().try_for_each(|row| match firing.checked_event_of(row, Some(schema)) {
        Ok(_) => route(Output::Records { sink, firing, rows: std::slice::from_ref(row) }),
        Err(cause) => {
            route(Output::SetAside(&task.refused(sink, firing, row, &cause.to_string(), "")))
        }
    })
}
