//! One firing: a task's flows run, in its mode, and their results go out.

use std::io;
use std::sync::Arc;

use super::pane_index::PaneIndex;
use super::schedule::CORRECT_EVERY_MS;
use super::{Cause, Engine, Firing, Host, Output, SetAside};
use crate::batch::{Batch, Content};
use crate::operators::{Failure, Work};
use crate::plan::{Sink, Task};
use crate::row::{Changes, Row, sort_rows};

impl Engine {
    pub(super) fn expire(&mut self, host: &mut Host) -> io::Result<()> {
        let now = self.now;
        match self.stream.as_mut().is_some_and(|stream| stream.expire(&self.task, now)) {
            true => self.fire(now, None, Cause::Expiry, host),
            false => Ok(()),
        }
    }

    pub(super) fn correct(&mut self, host: &mut Host) -> io::Result<()> {
        let (task, now) = (Arc::clone(&self.task), self.now);
        for window_end in self.schedule.take_corrections(now) {
            if task.tick_after(window_end).is_none_or(|next| next >= now) {
                self.fire(window_end, Some(now), Cause::Clock, host)?;
                continue;
            }
            // Operators hold only the latest window, so an older one is batch work in both modes.
            let firing =
                Firing { window_end, corrected_at: Some(now), is_idle: false, cause: Cause::Clock };
            for sink in (0..task.outputs.len()).filter(|sink| task.outputs[*sink].sink.is_log()) {
                if self.replay_until.is_none() {
                    self.recompute(&task, sink, &firing, &mut Work::new(&task), host)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn fire(
        &mut self,
        window_end: i64,
        corrected_at: Option<i64>,
        cause: Cause,
        host: &mut Host,
    ) -> io::Result<()> {
        let task = Arc::clone(&self.task);
        let is_idle = match cause {
            Cause::Clock => !task.is_every_event() && !self.schedule.is_busy(&task, window_end),
            Cause::Expiry | Cause::Resumption => true,
            _ => false,
        };
        let firing = Firing { window_end, corrected_at, is_idle, cause };
        match cause {
            Cause::Expiry => {}
            // It repeats the last firing. A late event since then waits for the next, as it would have.
            Cause::Resumption => self.advance_window(None),
            _ => self.advance_window(Some(window_end)),
        }
        let is_replaying = self.replay_until.is_some();
        // A resumption repeats the last firing, which a snapshot may follow.
        if cause != Cause::Resumption && task.needs_stream().is_none() {
            self.schedule.panes.iter_mut().for_each(PaneIndex::note_firing);
        }
        self.counts.firings += u64::from(!is_idle && !is_replaying);
        let mut work = self.stream.is_none().then(|| Work::new(&task));
        for (sink, output) in task.outputs.iter().enumerate() {
            let sends = !is_replaying
                && match output.sink {
                    Sink::Stream(_) | Sink::Append(_) => !is_idle,
                    // A closed session leaves its window only to make room for the next.
                    Sink::Write(_) if cause == Cause::Expiry => false,
                    // The file holds the last session, which has left its window since.
                    Sink::Write(_) => cause != Cause::Resumption || task.needs_stream().is_none(),
                    Sink::Feature(_) | Sink::Key(_) => true,
                };
            let failures = match &mut work {
                None => self.update(&task, sink, sends.then_some(&firing), host)?,
                Some(work) if sends => {
                    self.recompute(&task, sink, &firing, work, host)?;
                    let read =
                        (0..task.inputs.len()).filter(|it| output.flow.starting_at(*it).is_some());
                    for input in read {
                        let panes = &mut self.schedule.panes[input];
                        panes.window(window_end).into_iter().for_each(|it| panes.set_reported(it));
                    }
                    std::mem::take(&mut work.failures)
                }
                Some(_) => continue,
            };
            self.report(failures, Some(&firing), host);
            if sends && matches!(output.sink, Sink::Write(_)) {
                (host.deliver)(Output::Written { sink, firing: &firing });
            }
        }
        if let Some(work) = work.filter(|_| !is_idle && !is_replaying) {
            self.last_meters = work.meters;
        }
        let kept_for =
            if task.lateness_ms > 0 { task.lateness_ms + 2 * CORRECT_EVERY_MS } else { 0 };
        self.schedule
            .panes
            .iter_mut()
            .for_each(|it| it.forget_before(self.now.saturating_sub(kept_for)));
        Ok(())
    }

    /// Brings the stream's stored records up to date, and its windows to what they are at `time`.
    pub(super) fn advance_window(&mut self, time: Option<i64>) {
        let Some(stream) = &mut self.stream else { return };
        for (input, (panes, stored)) in
            self.schedule.panes.iter().zip(&self.schedule.stored).enumerate()
        {
            time.and_then(|time| panes.window(time))
                .iter()
                .for_each(|it| stream.advance_window(input, it));
            stored.records.iter().for_each(|records| stream.set_stored(input, records));
        }
    }

    /// Runs one output as stream. Without a firing the operators run, and nothing is sent.
    pub(super) fn update(
        &mut self,
        task: &Task,
        sink: usize,
        firing: Option<&Firing>,
        host: &mut Host,
    ) -> io::Result<Vec<Failure>> {
        let Some(stream) = &mut self.stream else { return Ok(Vec::new()) };
        stream.done.now = self.now;
        let (mut changes, mut failures) = stream.update(task, sink, host.services)?;
        let (keyed, is_keyed) = (&mut self.keyed[sink], task.outputs[sink].sink.is_keyed());
        if is_keyed {
            keyed.apply(task, sink, std::mem::take(&mut changes), &mut failures);
        }
        let Some(firing) = firing else {
            return Ok(if task.is_every_event() { failures } else { Vec::new() });
        };
        let (services, counts) = (host.services, &mut self.counts);
        let mut send = |rows: &[Row]| {
            counts.records += rows.len() as u64;
            (host.deliver)(Output::Records { sink, firing, rows });
        };
        if !task.is_every_event() {
            failures = stream.list(task, sink, services, &mut |rows, _| send(rows));
            failures.extend(keyed.failing());
        } else if !changes.added.is_empty() {
            sort_rows(&mut changes.added);
            send(&changes.added);
        }
        if is_keyed {
            self.counts.records += keyed.send(task, sink, &mut failures, host.deliver);
        }
        Ok(failures)
    }

    /// Runs one output as batch.
    fn recompute(
        &mut self,
        task: &Task,
        sink: usize,
        firing: &Firing,
        work: &mut Work,
        host: &mut Host,
    ) -> io::Result<()> {
        let contents = self.schedule.panes.iter().zip(&self.schedule.stored).map(
            |(panes, stored)| match panes.window(firing.window_end) {
                Some(window) if firing.cause == Cause::Resumption => {
                    Content::Events(panes.as_last_fired(panes.select(window)))
                }
                Some(window) => Content::Events(panes.select(window)),
                None => Content::Stored(stored.records.clone().unwrap_or_default()),
            },
        );
        let batch = Batch { task, contents: &Vec::from_iter(contents), services: host.services };
        let (output, keyed, counts) =
            (&task.outputs[sink], &mut self.keyed[sink], &mut self.counts);
        if !output.sink.is_keyed() {
            return batch.list(&output.flow, work, &mut |rows, _| {
                counts.records += rows.len() as u64;
                (host.deliver)(Output::Records { sink, firing, rows });
            });
        }
        keyed.reset();
        batch.list(&output.flow, work, &mut |rows, work| {
            let changes = Changes { removed: Vec::new(), added: rows.to_vec() };
            keyed.apply(task, sink, changes, &mut work.failures);
        })?;
        counts.records += keyed.send(task, sink, &mut work.failures, host.deliver);
        keyed.forget_rows();
        Ok(())
    }

    pub(super) fn report(
        &mut self,
        mut failures: Vec<Failure>,
        firing: Option<&Firing>,
        host: &mut Host,
    ) {
        self.counts.failed += failures.len() as u64;
        failures.sort_by(|a, b| (a.site, &a.row.order).cmp(&(b.site, &b.row.order)));
        for Failure { site, fault, row } in &failures {
            let reason = format!("{}: {}", self.task.sites[*site].label, fault.cause());
            // An event's own failure is one thing, whichever firing comes across it.
            let firing = firing.filter(|_| !self.task.takes_events_at(*site));
            let (detail, site) = (fault.detail(), *site);
            let aside = SetAside { is_late: false, reason, detail, row, site, firing };
            (host.deliver)(Output::SetAside(&aside));
        }
    }
}
