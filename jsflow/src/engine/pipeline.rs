//! A task's operators. Records enter and leave; each operator passes on only what changed.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;

use super::cell::check_size;
use super::feature::{Entry, Features};
use super::group::{Groups, Member};
use super::{Context, Digest, Extent, Position, digest};
use crate::eval::{Fault, Scope};
use crate::plan::{Sink, Site, Step, Task};

/// A record, cut down to what the operator that holds it needs.
pub(super) enum Held {
    Member(Member),
    Entry(Entry),
    Row(Box<Row>),
}

/// A record bound for `tostream`.
pub(super) struct Row {
    /// Of the event or the group that it stands for.
    pub digest: Digest,
    pub record: Value,
}

pub(super) struct Pipeline {
    stages: Box<[Groups]>,
    /// The result of a task that ends in `tofeature`.
    pub features: Features,
    /// The result of one that ends in `tostream`.
    pub rows: BTreeMap<Position, Box<Row>>,
}

impl Pipeline {
    pub fn new(task: &Task) -> Self {
        let stages = task.stages.iter().map(|_| Groups::default()).collect();
        Self { stages, features: Features::default(), rows: BTreeMap::new() }
    }

    /// `held` comes from [`prepare`] for the same `level`.
    pub fn insert(&mut self, task: &Task, level: usize, extent: Extent, held: Held) {
        match held {
            Held::Member(member) => {
                self.stages[level].insert(&task.stages[level].grouping, extent, member)
            }
            Held::Entry(entry) => self.features.insert(extent, entry),
            Held::Row(row) => drop(self.rows.insert(extent.first, row)),
        }
    }

    pub fn remove(&mut self, task: &Task, level: usize, first: Position) {
        match (task.stages.get(level), &task.sink) {
            (Some(stage), _) => self.stages[level].remove(&stage.grouping, first),
            (None, Sink::Feature(_)) => self.features.remove(first),
            (None, Sink::Stream(_)) => drop(self.rows.remove(&first)),
        }
    }

    /// Carries the changes so far through to the result.
    pub fn settle(&mut self, context: &mut Context) {
        let task = context.task;
        for (level, stage) in task.stages.iter().enumerate() {
            let changes = self.stages[level].take_changes(&stage.grouping);
            // All old rows go first: a position may have passed from one group to another.
            for old in changes.iter().filter_map(|change| change.old) {
                self.remove(task, level + 1, old);
            }
            for change in changes {
                let Some((extent, row)) = change.new else { continue };
                let Some(row) = context.unless_failed(&stage.site, row) else { continue };
                let identify =
                    || digest(task, change.key.iter().map(|cell| cell.value()).collect());
                if let Some(held) = prepare(context, level + 1, Cow::Owned(row), identify) {
                    self.insert(task, level + 1, extent, held);
                }
            }
        }
    }
}

/// Takes a record through the steps that lead to `level`. `None` if it is filtered out or fails.
pub(super) fn prepare(
    context: &mut Context,
    level: usize,
    record: Cow<Value>,
    identify: impl FnOnce() -> Digest,
) -> Option<Held> {
    let task = context.task;
    let record = match run_steps(task.steps_to(level), record) {
        Ok(record) => record?,
        Err((site, fault)) => return context.unless_failed(site, Err(fault)),
    };
    match (task.stages.get(level), &task.sink) {
        (Some(stage), _) => context
            .unless_failed(&stage.site, Member::of(&record, &stage.grouping))
            .map(Held::Member),
        (None, Sink::Feature(_)) => {
            context.unless_failed(&task.sink_site, Entry::of(&record)).map(Held::Entry)
        }
        (None, Sink::Stream(_)) => {
            Some(Held::Row(Box::new(Row { digest: identify(), record: record.into_owned() })))
        }
    }
}

fn run_steps<'s, 'r>(
    steps: &'s [Step],
    mut record: Cow<'r, Value>,
) -> Result<Option<Cow<'r, Value>>, (&'s Site, Fault)> {
    for step in steps {
        let scope = Scope::of_record(&record);
        match step {
            Step::Filter(condition, site) => {
                if scope.truth(condition).map_err(|fault| (site, fault))? != Some(true) {
                    return Ok(None);
                }
            }
            Step::Transform(expr, site) => {
                let value =
                    scope.evaluate(expr).and_then(|value| check_size(&value).map(|()| value));
                record = Cow::Owned(value.map_err(|fault| (site, fault))?.into_owned());
            }
        }
    }
    Ok(Some(record))
}
