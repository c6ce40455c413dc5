//! Features that are computed when they are asked for, and not at each event and expiry.
//!
//! Each user has a small state for each window. Events must come in the order of their times.

mod feature;
mod held;
mod holder;
mod narrow;
mod single;
mod tally;

use foldhash::HashMap;
use roost_model::TopicName;

use self::feature::Feature;
use self::held::Held;
use self::holder::Holder;
use crate::engine::SetAside;
use crate::operators::take_event;
use crate::plan::{Sink, Task};
use crate::row::Row;
use crate::services::Entry;
use crate::value::Text;

/// Users who never return are looked for after this many events at the soonest.
const FEWEST_EVENTS_PER_SWEEP: usize = 1 << 16;
/// Each group that a sweep has visited puts off the next by this many events.
const EVENTS_PER_SWEPT_GROUP: usize = 2;

pub(crate) type Report<'r> = &'r mut dyn FnMut(&Task, &SetAside);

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
    pub fn add(&mut self, task: &'t Task) {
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
            self.features.push(Feature::new(task, sink, holders, &self.holders));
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

fn feature_sinks(task: &Task) -> impl Iterator<Item = usize> {
    (0..task.outputs.len()).filter(|sink| matches!(task.outputs[*sink].sink, Sink::Feature(_)))
}

fn inputs_of(task: &Task, sink: usize) -> impl Iterator<Item = usize> {
    let flow = &task.outputs[sink].flow;
    (0..task.inputs.len()).filter(|input| flow.starting_at(*input).is_some())
}
