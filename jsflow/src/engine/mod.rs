//! Runs tasks incrementally. Time is an argument, and results are appended to a list.

mod cell;
mod feature;
mod group;
mod pipeline;
mod sum;
mod task;

use std::sync::Arc;

use roost_model::{Event, TopicName, UserId};
use serde_json::Value;

use crate::eval::Fault;
use crate::plan::{Site, Task, TaskSet};
use task::TaskState;

/// `task` is an index into [`TaskSet::tasks`].
#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    Feature {
        user: UserId,
        name: Arc<str>,
        /// JSON. `None` removes the feature.
        value: Option<String>,
        /// When it would be gone if no further event came, in epoch milliseconds.
        expires_at: u64,
    },
    /// A record that reached `tostream`. The engine does not hand it to other tasks.
    Record {
        task: usize,
        /// For `every event`, the time at which the event began to count.
        window_end: i64,
        /// The same in a replay, and shared with no other record of any task.
        id: String,
        /// The user that the record's own `user` field names.
        user: Option<UserId>,
        record: Value,
    },
    /// A record was set aside, and the task goes on. The reason holds no values.
    Failed { task: usize, reason: String },
}

/// The windows of a set of tasks, over the events that it is given.
pub struct Engine {
    tasks: Arc<TaskSet>,
    states: Box<[TaskState]>,
    now: i64,
}

impl Engine {
    pub fn new(tasks: Arc<TaskSet>) -> Self {
        let states = tasks.tasks().iter().map(TaskState::new).collect();
        Self { tasks, states, now: i64::MIN }
    }

    /// Advances to `now_ms`, then takes the event.
    pub fn push(
        &mut self,
        topic: &TopicName,
        offset: u64,
        event: &Event,
        now_ms: i64,
        out: &mut Vec<Output>,
    ) {
        self.run_until(now_ms, out);
        let mut parsed = None;
        self.for_each_task(out, |state, context| {
            if context.task.topics().contains(topic) {
                match parsed.get_or_insert_with(|| serde_json::from_str(&event.json).ok()) {
                    Some(record) => state.take(context, (topic, offset), event, record),
                    None => context.out.push(Output::Failed {
                        task: context.index,
                        reason: "the event is not valid JSON".into(),
                    }),
                }
            }
            state.send_features(context);
        });
    }

    /// Expires events and fires windows. A time earlier than one already seen changes nothing.
    pub fn advance(&mut self, now_ms: i64, out: &mut Vec<Output>) {
        self.run_until(now_ms, out);
        self.for_each_task(out, TaskState::send_features);
    }

    /// The earliest time at which [`advance`](Self::advance) has something to do.
    pub fn next_due(&self) -> Option<i64> {
        self.tasks
            .tasks()
            .iter()
            .zip(&self.states)
            .filter_map(|(task, state)| state.next_due(task))
            .min()
    }

    /// Every current feature.
    pub fn features(&self) -> Vec<Output> {
        let mut features = Vec::new();
        for (task, state) in self.tasks.tasks().iter().zip(&self.states) {
            state.list_features(task, &mut features);
        }
        features
    }

    /// Visits only the times at which something is due, so empty windows cost nothing.
    fn run_until(&mut self, now_ms: i64, out: &mut Vec<Output>) {
        let end = self.now.max(now_ms);
        while let Some(due) = self.next_due().filter(|due| *due <= end) {
            self.now = due;
            self.for_each_task(out, |state, context| {
                if state.next_due(context.task) == Some(due) {
                    state.step(context);
                }
            });
        }
        self.now = end;
    }

    fn for_each_task(
        &mut self,
        out: &mut Vec<Output>,
        mut visit: impl FnMut(&mut TaskState, &mut Context),
    ) {
        for (index, (task, state)) in self.tasks.tasks().iter().zip(&mut self.states).enumerate() {
            visit(state, &mut Context { task, index, now: self.now, out });
        }
    }
}

/// The task at work, the time, and where its results go.
struct Context<'e> {
    task: &'e Task,
    index: usize,
    now: i64,
    out: &'e mut Vec<Output>,
}

impl Context<'_> {
    fn fail(&mut self, site: &Site, fault: Fault) {
        self.out
            .push(Output::Failed { task: self.index, reason: format!("{}: {fault}", site.label) });
    }

    fn unless_failed<T>(&mut self, site: &Site, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| self.fail(site, fault)).ok()
    }
}

/// An event's place among a task's events: by time, then by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    time: i64,
    arrival: u64,
}

impl Position {
    const MIN: Self = Self { time: i64::MIN, arrival: 0 };
    const MAX: Self = Self { time: i64::MAX, arrival: u64::MAX };
}

/// The earliest and latest of the events behind a record. No two records at one operator share
/// an event, so `first` also identifies the record.
#[derive(Clone, Copy)]
struct Extent {
    first: Position,
    last: Position,
}

type Digest = u128;

/// Stored record ids are made of these. The hash is cryptographic because users choose group
/// keys, and a collision would drop someone else's record.
fn digest(task: &Task, identity: Value) -> Digest {
    let mut bytes = [0; 16];
    let text = format!("{} {identity}", task.name());
    blake3::Hasher::new().update(text.as_bytes()).finalize_xof().fill(&mut bytes);
    Digest::from_be_bytes(bytes)
}
