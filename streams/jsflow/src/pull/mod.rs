//! Features that are computed when they are asked for, and not at each event and expiry.
//!
//! Each user has a small state for each window. Events must come in the order of their times.

mod held;
mod narrow;
mod single;
mod tally;

use std::sync::Arc;

use foldhash::HashMap;
use roost_model::TopicName;
use roost_model::limits::MAX_VALUE_BYTES;

use self::held::{Held, Holder};
use crate::engine::{Keyed, Output, SetAside, entry_of};
use crate::fault::Fault;
use crate::operators::{Failure, Joiner, Partial, Partials, Work, all_through_steps, take_event};
use crate::plan::{Flow, Sink, Source, Task};
use crate::row::{Changes, Row};
use crate::services::Entry;
use crate::value::Text;

/// Users who never return are looked for after this many events at the soonest.
const FEWEST_EVENTS_PER_SWEEP: usize = 1 << 16;
/// Each group that a sweep has visited puts off the next by this many events.
const EVENTS_PER_SWEPT_GROUP: usize = 2;

pub(crate) type Report<'r> = &'r mut dyn FnMut(&Task, &SetAside);

/// One `tofeature`.
struct Feature<'t> {
    task: &'t Task,
    sink: usize,
    /// For each input of its task that it reads, the index of the holder.
    holders: Vec<usize>,
    work: Work,
    /// The holder that gives the value itself, if one does.
    narrow: Option<usize>,
    /// This is empty between answers, and spares each an allocation.
    buffer: Vec<Row>,
}

#[derive(Default)]
pub(crate) struct Pulled<'t> {
    features: Vec<Feature<'t>>,
    /// The windows of all features, each with the index of its feature.
    holders: Vec<(Holder<'t>, usize)>,
    /// The holders of each topic that is read.
    readers: Vec<(&'t TopicName, Vec<usize>)>,
    /// Each user's state in each window.
    users: HashMap<Text, Box<[Held]>>,
    events_until_sweep: usize,
}

impl<'t> Pulled<'t> {
    /// Whether asking for the task's features costs little however many events a user has.
    pub fn suits(task: &Task) -> bool {
        let is_light = |sink| {
            let mut inputs = inputs_of(task, sink);
            inputs.all(|input| Holder::of(task, sink, input).is_some())
        };
        task.is_immediate() && task.needs_one_node().is_none() && feature_sinks(task).all(is_light)
    }

    /// Adds a task that [suits](Self::suits). Its features are numbered on from those before.
    pub fn add(&mut self, task: &'t Arc<Task>) {
        for sink in feature_sinks(task) {
            let mut holders = vec![0; task.inputs.len()];
            for input in inputs_of(task, sink) {
                let holder = Holder::of(task, sink, input).zip(task.inputs[input].topic());
                let Some((holder, topic)) = holder else { continue };
                holders[input] = self.holders.len();
                match self.readers.iter_mut().find(|(own, _)| *own == topic) {
                    Some((_, readers)) => readers.push(self.holders.len()),
                    None => self.readers.push((topic, vec![self.holders.len()])),
                }
                self.holders.push((holder, self.features.len()));
            }
            let narrow =
                self.holders.len().checked_sub(1).filter(|at| self.holders[*at].0.is_narrow());
            let (work, buffer) = (Work::new(task), Vec::new());
            self.features.push(Feature { task, sink, holders, work, narrow, buffer });
        }
    }

    pub fn len(&self) -> usize {
        self.features.len()
    }

    pub fn push(&mut self, topic: &TopicName, entry: &Entry, user: Option<Text>, report: Report) {
        let Self { features, holders, readers, users, .. } = self;
        let Some((_, readers)) = readers.iter().find(|(own, _)| *own == topic) else { return };
        let empty = || holders.iter().map(|(holder, _)| holder.empty()).collect();
        let (mut alone, has_user): (Box<[Held]>, _) = (Box::default(), user.is_some());
        let state = match user {
            Some(user) => users.entry(user).or_insert_with(empty),
            None => {
                alone = empty();
                &mut alone
            }
        };
        let shared = entry.decoded.map(|all| Row::of_event(entry.position(), all.clone()));
        for &reader in readers {
            let (holder, feature) = &holders[reader];
            let feature = &mut features[*feature];
            // The fields of other tasks do no harm, and one copy then serves all.
            match &shared {
                Some(event) => holder.admit(&mut state[reader], event, &mut feature.work),
                None => take_event(holder.input, entry, &mut feature.work)
                    .into_iter()
                    .for_each(|event| holder.admit(&mut state[reader], &event, &mut feature.work)),
            }
            if !feature.work.failures.is_empty() {
                feature.work.blame_event(0, entry);
                feature.report(report);
            }
            if !has_user {
                feature.refuse(holders, state, entry, report);
                state[reader] = holder.empty();
            }
        }
        drop(alone);
        match self.events_until_sweep.checked_sub(1) {
            Some(left) => self.events_until_sweep = left,
            None => self.sweep(entry.time_ms),
        }
    }

    /// Returns the user's features as they are at `now`.
    pub fn of_user(&mut self, user: Option<&Text>, now: i64) -> UserFeatures<'_, 't> {
        let state = user.and_then(|user| self.users.get_mut(user)).map(|state| &mut **state);
        // Misses that are started together overlap.
        state.iter().for_each(|state| state.iter().for_each(Held::touch));
        UserFeatures { features: &mut self.features, holders: &self.holders, state, now }
    }

    fn sweep(&mut self, now: i64) {
        let mut visited = 0;
        self.users.retain(|_, state| {
            let held = state.iter_mut().zip(&self.holders);
            let kept: usize = held.map(|(held, (holder, _))| holder.expire(held, now)).sum();
            visited += kept;
            kept > 0
        });
        self.events_until_sweep = FEWEST_EVENTS_PER_SWEEP.max(visited * EVENTS_PER_SWEPT_GROUP);
    }
}

pub(crate) struct UserFeatures<'u, 't> {
    features: &'u mut [Feature<'t>],
    holders: &'u [(Holder<'t>, usize)],
    state: Option<&'u mut [Held]>,
    now: i64,
}

impl UserFeatures<'_, '_> {
    /// Adds the feature's JSON, or nothing if the user does not have it.
    #[inline]
    pub fn write(&mut self, feature: usize, out: &mut Vec<u8>, report: Report) {
        if let Some(state) = &mut self.state {
            self.features[feature].write(self.holders, state, self.now, out, report);
        }
    }
}

impl Feature<'_> {
    fn write(
        &mut self,
        holders: &[(Holder, usize)],
        state: &mut [Held],
        now: i64,
        out: &mut Vec<u8>,
        report: Report,
    ) {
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
    fn refuse(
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
    fn report(&mut self, report: Report) {
        if self.work.failures.is_empty() {
            return;
        }
        for Failure { site, fault, row } in self.work.failures.drain(..) {
            let reason = format!("{}: {}", self.task.sites[site].label, fault.cause());
            report(self.task, &SetAside::external(site, reason, fault.detail(), &row));
        }
    }
}

fn feature_sinks(task: &Task) -> impl Iterator<Item = usize> {
    (0..task.outputs.len()).filter(|sink| matches!(task.outputs[*sink].sink, Sink::Feature(_)))
}

fn inputs_of(task: &Task, sink: usize) -> impl Iterator<Item = usize> {
    let flow = &task.outputs[sink].flow;
    (0..task.inputs.len()).filter(|input| flow.starting_at(*input).is_some())
}
