//! Runs a feature's flow over one user's state.

use roost_model::limits::MAX_VALUE_BYTES;

use super::Report;
use super::held::Held;
use super::holder::Holder;
use crate::engine::{Keyed, Output, SetAside, entry_of};
use crate::fault::Fault;
use crate::operators::{Failure, Joiner, Partial, Partials, Work, all_through_steps};
use crate::plan::{Flow, Source, Task};
use crate::row::{Changes, Row};
use crate::services::Entry;

/// One `tofeature`.
pub(super) struct Feature<'t> {
    task: &'t Task,
    sink: usize,
    /// For each input of its task that it reads, the index of the holder.
    holders: Vec<usize>,
    pub work: Work,
    /// The holder that gives the value itself, if one does.
    narrow: Option<usize>,
    /// This is empty between answers, and spares each an allocation.
    buffer: Vec<Row>,
}

impl<'t> Feature<'t> {
    /// Its own holders are the last of `all`.
    pub fn new(task: &'t Task, sink: usize, holders: Vec<usize>, all: &[(Holder, usize)]) -> Self {
        let narrow = all.len().checked_sub(1).filter(|at| all[*at].0.is_narrow());
        Self { task, sink, holders, work: Work::new(task), narrow, buffer: Vec::new() }
    }

    /// Adds the JSON of a user's value, if they have one.
    pub fn write(
        &mut self,
        holders: &[(Holder, usize)],
        state: &mut [Held],
        now: i64,
        out: &mut Vec<u8>,
        report: Report,
    ) {
        if self.narrow.is_some_and(|at| holders[at].0.write_list(&mut state[at], now, out)) {
            return;
        }
        let (task, start, mut rows) = (self.task, out.len(), std::mem::take(&mut self.buffer));
        self.work.now = now;
        match self.narrow {
            Some(at) => holders[at].0.rows(&mut state[at], &mut self.work, &mut rows),
            None => rows = self.rows(&task.outputs[self.sink].flow, holders, state),
        }
        let only_value = match &rows[..] {
            [Row { record, .. }] if self.narrow.is_some() => Some(record),
            [Row { record, .. }] if record.get("key").is_none() => record.get("value"),
            _ => None,
        };
        if let Some(value) = only_value {
            if serde_json::to_writer(&mut *out, value).is_err()
                || out.len() - start > MAX_VALUE_BYTES
            {
                out.truncate(start);
                self.work.unless_failed::<()>(
                    task.outputs[self.sink].site,
                    &rows[0],
                    Err(Fault::too_large()),
                );
            }
        } else if !rows.is_empty() {
            let (mut keyed, failures) = (Keyed::default(), &mut self.work.failures);
            let changes = Changes { removed: Vec::new(), added: std::mem::take(&mut rows) };
            keyed.apply(task, self.sink, changes, failures);
            keyed.send(task, self.sink, failures, &mut |output| {
                if let Output::Keyed { json: Some(json), .. } = output {
                    out.extend_from_slice(json.as_bytes());
                }
            });
        }
        rows.clear();
        self.buffer = rows;
        self.report(report);
    }

    /// Sets aside an event without a user if it gives a row, as an engine would.
    pub fn refuse(
        &mut self,
        holders: &[(Holder, usize)],
        state: &mut [Held],
        entry: &Entry,
        report: Report,
    ) {
        let (output, event) =
            (&self.task.outputs[self.sink], Row::of_event(entry.position(), entry.whole()));
        self.work.now = entry.time_ms;
        if !self.rows(&output.flow, holders, state).is_empty() {
            self.work.unless_failed(output.site, &event, entry_of(&output.sink, &event));
        }
        self.report(report);
    }

    /// Returns the flow's rows, in any order.
    fn rows(&mut self, flow: &Flow, holders: &[(Holder, usize)], state: &mut [Held]) -> Vec<Row> {
        let (site, mut rows) = (flow.site, Vec::new());
        let at_input = |flow: &Flow| flow.input().map(|input| self.holders[input]);
        match &flow.source {
            Source::Group(members, grouping) => match at_input(members) {
                Some(at) => holders[at].0.rows(&mut state[at], &mut self.work, &mut rows),
                None => {
                    let mut groups = Partials::default();
                    for row in self.rows(members, holders, state) {
                        groups.add(grouping, &row, site, &mut self.work);
                    }
                    let row = |group: &Partial| group.row(grouping, site, &mut self.work);
                    rows.extend(groups.0.values().filter_map(row));
                }
            },
            Source::Join(sides, joining) => {
                let added = sides.each_ref().map(|side| self.rows(side, holders, state));
                let changes = added.map(|added| Changes { removed: Vec::new(), added });
                let works = [&mut self.work.fork(), &mut self.work];
                rows = Joiner::default().apply(joining, site, changes, works).added;
            }
            Source::Input(input) => {
                // Its steps have run as each event came.
                let at = self.holders[*input];
                holders[at].0.rows(&mut state[at], &mut self.work, &mut rows);
                return rows;
            }
            Source::Top(..) | Source::Udf(..) => unreachable!("these need all users on one node"),
        }
        all_through_steps(&flow.steps, rows, &mut self.work)
    }

    #[inline]
    pub fn report(&mut self, report: Report) {
        if self.work.failures.is_empty() {
            return;
        }
        for Failure { site, fault, row } in self.work.failures.drain(..) {
            let reason = format!("{}: {}", self.task.sites[site].label, fault.cause());
            report(self.task, &SetAside::external(site, reason, fault.detail(), &row));
        }
    }
}
