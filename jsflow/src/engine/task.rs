//! One task in time: its window lets events in and out, and decides when results are sent.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use roost_model::{Event, TopicName, UserId};
use serde_json::{Value, json};

use super::cell::user_named_by;
use super::pipeline::{Held, Pipeline, prepare};
use super::{Context, Digest, Extent, Output, Position, digest};
use crate::plan::{Sink, Task};

struct Arrival {
    held: Held,
    user: Option<UserId>,
    /// Set if the event's entry sends records at once: `every event` with `tostream`.
    sends_as: Option<Digest>,
}

pub(super) struct TaskState {
    arrivals: u64,
    /// Events that do not count yet, by the time at which they will.
    waiting: BTreeMap<(i64, Position), Arrival>,
    counting: BTreeSet<Position>,
    /// When the result is sent again, even if nothing enters or leaves.
    next_firing: Option<i64>,
    pipeline: Pipeline,
}

impl TaskState {
    pub fn new(task: &Task) -> Self {
        Self {
            arrivals: 0,
            waiting: BTreeMap::new(),
            counting: BTreeSet::new(),
            next_firing: None,
            pipeline: Pipeline::new(task),
        }
    }

    pub fn next_due(&self, task: &Task) -> Option<i64> {
        let entry = self.waiting.first_key_value().map(|((enters, _), _)| *enters);
        let exit = self.counting.first().map(|oldest| task.window.leaves(oldest.time));
        [entry, exit, self.next_firing].into_iter().flatten().min()
    }

    pub fn take(
        &mut self,
        context: &mut Context,
        (topic, offset): (&TopicName, u64),
        event: &Event,
        record: &Value,
    ) {
        let task = context.task;
        let enters = task.window.enters(event.time_ms, context.now);
        if enters >= task.window.leaves(event.time_ms) {
            return;
        }
        // Each partition of a topic has its own offsets; the user and the time tell them apart.
        let user = event.user.as_ref().map(UserId::as_str);
        let identify = || digest(task, json!([topic.as_str(), offset, user, event.time_ms]));
        let Some(held) = prepare(context, 0, Cow::Borrowed(record), identify) else { return };
        let sends_as =
            (task.stream().is_some() && task.window.interval_ms.is_none()).then(identify);
        let user = task.feature().and_then(|_| event.user.clone());

        let position = Position { time: event.time_ms, arrival: self.arrivals };
        self.arrivals += 1;
        if enters <= context.now {
            self.admit(context, position, held, sends_as);
            self.pipeline.settle(context);
        } else {
            if let Some(user) = &user {
                self.pipeline.features.set_awaited(user, position, true);
            }
            self.waiting.insert((enters, position), Arrival { held, user, sends_as });
        }
    }

    /// Does what is due at `context.now`, which is the time that `next_due` gave.
    pub fn step(&mut self, context: &mut Context) {
        let (task, now) = (context.task, context.now);
        while let Some(&oldest) = self.counting.first()
            && task.window.leaves(oldest.time) <= now
        {
            self.counting.pop_first();
            self.pipeline.remove(task, 0, oldest);
        }
        if task.window.interval_ms.is_none() {
            // Rows that expiry changed are not sent to a stream.
            self.pipeline.settle(context);
            self.pipeline.rows.clear();
        }
        while let Some(next) = self.waiting.first_entry()
            && next.key().0 <= now
        {
            let ((_, position), arrival) = next.remove_entry();
            if let Some(user) = &arrival.user {
                self.pipeline.features.set_awaited(user, position, false);
            }
            self.admit(context, position, arrival.held, arrival.sends_as);
        }
        self.pipeline.settle(context);

        for row in self.pipeline.rows.values() {
            send(context, format!("{now}-{:032x}", row.digest), row.record.clone());
        }
        let repeat = task.window.interval_ms.filter(|_| !self.pipeline.rows.is_empty());
        self.next_firing = repeat.map(|interval| now.saturating_add(interval));
    }

    fn admit(
        &mut self,
        context: &mut Context,
        position: Position,
        held: Held,
        sends_as: Option<Digest>,
    ) {
        let task = context.task;
        self.pipeline.insert(task, 0, Extent { first: position, last: position }, held);
        if let Some(event) = sends_as {
            self.pipeline.settle(context);
            while let Some((_, row)) = self.pipeline.rows.pop_first() {
                send(context, format!("{event:032x}-{:032x}", row.digest), row.record);
            }
        }
        // A record that was sent as it came leaves nothing behind to expire.
        if sends_as.is_none() || !task.stages.is_empty() {
            self.counting.insert(position);
        }
    }

    pub fn send_features(&mut self, context: &mut Context) {
        if let Sink::Feature(name) = &context.task.sink {
            self.pipeline.features.send_changes(context, name);
        }
    }

    pub fn list_features(&self, task: &Task, out: &mut Vec<Output>) {
        if let Sink::Feature(name) = &task.sink {
            out.extend(self.pipeline.features.current(name));
        }
    }
}

fn send(context: &mut Context, id: String, record: Value) {
    let user = user_named_by(&record["user"]);
    context.out.push(Output::Record {
        task: context.index,
        window_end: context.now,
        id,
        user,
        record,
    });
}
