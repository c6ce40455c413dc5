//! Changes a running task's mode, between two firings.

use std::io;
use std::sync::Arc;

use super::{Engine, Host};
use crate::cost::Mode;
use crate::services::read_log;
use crate::stream::{Route, Stream};

impl Engine {
    /// Switches the mode. It sends no results: the next firing is the one that was due anyway.
    pub fn set_mode(&mut self, mode: Mode, host: &mut Host) -> io::Result<()> {
        self.metered(host, |engine, host| engine.switch_to(mode, host))
    }

    fn switch_to(&mut self, mode: Mode, host: &mut Host) -> io::Result<()> {
        if mode == self.mode() || self.task.needs_stream().is_some() {
            return Ok(());
        }
        self.last_meters = self.measures().meters;
        self.keyed.iter_mut().for_each(|keyed| keyed.forget_rows());
        self.stream = (mode == Mode::Stream).then(|| Stream::new(&self.task));
        if mode == Mode::Batch {
            return Ok(());
        }
        let task = Arc::clone(&self.task);
        for input in 0..task.inputs.len() {
            self.refill(&Route::of(&task, input), host)?;
        }
        self.advance_window(Some(self.now));
        for sink in 0..task.outputs.len() {
            self.keyed[sink].reset();
            self.update(&task, sink, None, host)?;
        }
        Ok(())
    }

    /// Reads an input's current and coming panes back from the log.
    fn refill(&mut self, route: &Route, host: &mut Host) -> io::Result<()> {
        let panes = &mut self.schedule.panes[route.index];
        let (Some(topic), Some(hopping), Some(window)) =
            (route.input.topic(), panes.hopping, panes.window(self.now))
        else {
            return Ok(());
        };
        let all = window.start..i64::MAX;
        // An event's pane follows from its time, but its number is known only by the pane it is in.
        let parts = match panes.is_by_count {
            true => panes
                .panes_from(all.start)
                .into_iter()
                .map(|at| (Some(at), panes.select(at..at + 1)))
                .collect(),
            false => vec![(None, panes.select(all.clone()))],
        };
        panes.set_reported(all);
        for (pane, selection) in parts {
            for (partition, offsets) in selection.pieces() {
                let log = host.services.log;
                read_log(log, topic, partition, offsets, |entry| {
                    let time = entry.time_ms;
                    let is_between_windows =
                        pane.is_none() && hopping.enters(time) >= hopping.leaves(time);
                    let Some(stream) = self
                        .stream
                        .as_mut()
                        .filter(|_| selection.holds(&entry) && !is_between_windows)
                    else {
                        return;
                    };
                    let start = pane.unwrap_or_else(|| hopping.pane(time).start);
                    stream.add_to_pane(route, start, &entry);
                    match selection.unreported.holds(&entry) {
                        true => self.report_event(&entry, host),
                        false => stream.done.failures.clear(),
                    }
                })?;
            }
        }
        Ok(())
    }
}
