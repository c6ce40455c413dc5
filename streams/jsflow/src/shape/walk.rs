//! Follows the shapes of records through tasks, and notes each field that is read but not there.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use roost_model::TopicName;

use super::{Node, Shape, hint};
use crate::diagnostic::printable;
use crate::eval::Formula;
use crate::plan::{Action, Flow, Sink, SiteId, Source, Task, Window};
use crate::syntax::{Aggregate, Expr, ExprKind, Member, PathStep};

const MAX_WARNINGS: usize = 50;
/// A topic's shape is followed back through so many tasks.
const MAX_SENDERS: usize = 8;

/// Warns of each field that `tasks` read and no record has. `topics` holds what is known of events
/// from outside, and `others` may send to a topic too.
pub fn field_warnings(
    tasks: &[Arc<Task>],
    others: &[Arc<Task>],
    topics: &BTreeMap<TopicName, Shape>,
) -> Vec<String> {
    missing_in_topics(tasks, others, topics).into_iter().map(|it| it.warning).collect()
}

pub(super) struct Missing {
    pub field: String,
    pub warning: String,
}

pub(super) fn missing_in_topics(
    tasks: &[Arc<Task>],
    others: &[Arc<Task>],
    outside: &BTreeMap<TopicName, Shape>,
) -> Vec<Missing> {
    let all = Vec::from_iter(tasks.iter().chain(others).map(Arc::as_ref));
    let (mut topics, mut missing) = (Topics { all, outside, known: BTreeMap::new() }, Vec::new());
    for task in tasks {
        missing.extend(missing_in(task, topics.inputs_of(task, 0)));
        if missing.len() >= MAX_WARNINGS {
            break;
        }
    }
    missing
}

/// `inputs` has a shape for each of the task's inputs.
pub(super) fn missing_in(task: &Task, inputs: Vec<Shape>) -> Vec<Missing> {
    let mut walk = Walk::new(task, inputs, MAX_WARNINGS);
    task.outputs.iter().for_each(|output| drop(walk.flow(&output.flow)));
    walk.missing
}

struct Topics<'t> {
    all: Vec<&'t Task>,
    outside: &'t BTreeMap<TopicName, Shape>,
    known: BTreeMap<TopicName, Shape>,
}

impl Topics<'_> {
    fn inputs_of(&mut self, task: &Task, depth: usize) -> Vec<Shape> {
        let topics = task.inputs.iter().map(|input| input.topic().filter(|_| depth < MAX_SENDERS));
        topics.map(|topic| topic.map(|it| self.shape_of(it, depth)).unwrap_or_default()).collect()
    }

    fn shape_of(&mut self, topic: &TopicName, depth: usize) -> Shape {
        if let Some(shape) = self.known.get(topic) {
            return shape.clone();
        }
        let mut shapes = Vec::from_iter(self.outside.get(topic).cloned());
        for sender in self.all.clone() {
            for output in &sender.outputs {
                if matches!(&output.sink, Sink::Stream(sent) if sent == topic) {
                    let inputs = self.inputs_of(sender, depth + 1);
                    shapes.push(Walk::new(sender, inputs, 0).flow(&output.flow));
                }
            }
        }
        // Roost adds these on the way into a topic.
        let shape = shapes.into_iter().reduce(Shape::or).unwrap_or_default();
        let shape = shape.with_fields(["ts", "corrected_at"]);
        self.known.insert(topic.clone(), shape.clone());
        shape
    }
}

struct Walk<'t> {
    task: &'t Task,
    inputs: Vec<Shape>,
    /// The operator that it has come to.
    site: SiteId,
    missing: Vec<Missing>,
    max_missing: usize,
    noted: HashSet<String>,
}

/// What the names in an expression stand for.
#[derive(Default)]
struct Scope {
    record: Shape,
    other: Shape,
    columns: Vec<Shape>,
}

impl Scope {
    fn of(record: &Shape) -> Self {
        Self { record: record.clone(), ..Self::default() }
    }
}

impl<'t> Walk<'t> {
    fn new(task: &'t Task, inputs: Vec<Shape>, max_missing: usize) -> Self {
        Self { task, inputs, site: 0, missing: Vec::new(), max_missing, noted: HashSet::new() }
    }

    fn flow(&mut self, flow: &Flow) -> Shape {
        let mut record = self.source(flow);
        for step in &flow.steps {
            let scope = Scope::of(&record);
            self.site = step.site;
            match &step.action {
                Action::Filter(condition) => self.read([condition], &scope),
                Action::Sort(keys) => self.read(keys.iter().map(|(key, _)| key), &scope),
                Action::Transform(value) => record = self.shape(&value.tree, &scope),
                Action::Expand(list, into) => {
                    record = self.shape(&list.tree, &scope).items();
                    if let Some(row) = into {
                        record = self.shape(&row.tree, &Scope { other: record, ..scope });
                    }
                }
            }
        }
        record
    }

    fn source(&mut self, flow: &Flow) -> Shape {
        let taken = Vec::from_iter(flow.upstreams().iter().map(|it| self.flow(it)));
        self.site = flow.site;
        match &flow.source {
            Source::Input(index) => {
                let record = self.inputs[*index].clone();
                let key = self.task.inputs[*index].window().and_then(Window::key);
                self.read(key, &Scope::of(&record));
                record
            }
            Source::Group(_, grouping) => {
                let (scope, mut columns) = (Scope::of(&taken[0]), Vec::new());
                columns.extend(grouping.keys.iter().map(|(key, _)| self.shape(&key.tree, &scope)));
                for column in &grouping.aggregates {
                    let value = self.shape(&column.input.tree, &scope);
                    columns.push(match column.function {
                        Aggregate::First | Aggregate::Last => value,
                        Aggregate::Collect => Shape::array_of(value),
                        _ => Shape::default(),
                    });
                }
                self.shape(&grouping.row.tree, &Scope { columns, ..scope })
            }
            Source::Join(_, joining) => {
                for (keys, side) in joining.keys.iter().zip(&taken) {
                    self.read(keys, &Scope::of(side));
                }
                let scope = Scope { other: taken[1].clone(), ..Scope::of(&taken[0]) };
                self.read(&joining.conditions, &scope);
                self.shape(&joining.row.tree, &scope)
            }
            Source::Top(..) => taken[0].clone(),
            Source::Udf(..) => Shape::default(),
        }
    }

    fn read<'f>(&mut self, formulas: impl IntoIterator<Item = &'f Formula>, scope: &Scope) {
        formulas.into_iter().for_each(|formula| drop(self.shape(&formula.tree, scope)));
    }

    fn shape(&mut self, expr: &Expr, scope: &Scope) -> Shape {
        match &expr.kind {
            ExprKind::Record => scope.record.clone(),
            ExprKind::Other => scope.other.clone(),
            ExprKind::Column(index) => scope.columns.get(*index).cloned().unwrap_or_default(),
            ExprKind::Path(base, steps) => self.path(base, steps, scope),
            ExprKind::Object(members) => self.object(members, scope),
            ExprKind::If(parts) => {
                let [_, then, otherwise] = parts.each_ref().map(|part| self.shape(part, scope));
                then.or(otherwise)
            }
            _ => {
                expr.children().into_iter().for_each(|child| drop(self.shape(child, scope)));
                Shape::default()
            }
        }
    }

    fn path(&mut self, base: &Expr, steps: &[PathStep], scope: &Scope) -> Shape {
        let (mut value, mut spreads) = (self.shape(base, scope), 0);
        for step in steps {
            value = match step {
                PathStep::Field(name) => self.field(&value, name),
                PathStep::Index(index) => {
                    self.shape(index, scope);
                    value.items()
                }
                PathStep::Each => {
                    spreads += 1;
                    value.items()
                }
            };
        }
        match spreads {
            0 => value,
            1 => Shape::array_of(value),
            _ => Shape::default(),
        }
    }

    fn object(&mut self, members: &[Member], scope: &Scope) -> Shape {
        let (task, label) = (self.task.name(), &self.task.sites[self.site].label);
        let lacks = format!("the {label} of task {task} gives no field").into();
        let (mut node, mut is_known) = (Node { lacks, ..Node::default() }, true);
        for member in members {
            match member {
                Member::Field(name, value) => {
                    node.fields.insert(name.into(), self.shape(value, scope));
                }
                Member::Spread(source) => match self.shape(source, scope).0 {
                    Some(source) => {
                        (node.lacks, node.path) = (source.lacks.clone(), source.path.clone());
                        node.add_fields(&source);
                    }
                    None => is_known = false,
                },
            }
        }
        if is_known { Shape::built(node) } else { Shape::default() }
    }

    /// Nothing is known of a missing field, so one mistake gives one warning.
    fn field(&mut self, value: &Shape, name: &str) -> Shape {
        let Some(node) = &value.0 else { return Shape::default() };
        if let Some(field) = node.fields.get(name) {
            return field.clone();
        }
        let finding = format!("{} `{}{name}`", node.lacks, node.path);
        if self.missing.len() < self.max_missing && self.noted.insert(finding.clone()) {
            let hint = hint(name, node.fields.keys().map(|it| it.as_str()));
            let warning = format!("{finding}, so task {} reads it as null{hint}", self.task.name());
            self.missing.push(Missing { field: name.into(), warning: printable(&warning) });
        }
        Shape::default()
    }
}
