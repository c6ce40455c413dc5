//! Syntax to checked tasks: what the engine runs.

mod group;
mod lineage;
mod set;
mod window;

use std::sync::Arc;

use roost_model::TopicName;
use roost_model::limits::MAX_NAME_BYTES;

pub(crate) use group::{Column, Grouping, Identity};
pub use set::TaskSet;
pub(crate) use window::Window;

use crate::diagnostic::{Diagnostic, Problem, Span};
use crate::expression::check_record_wise;
use crate::syntax::{Expr, ExprKind, Member, Name, Operation, SinkSyntax, TaskSyntax};

/// Bounds what one event can make `tostream` send.
const MAX_FIRINGS_PER_EVENT: i64 = 100_000;

/// One `register task`.
#[derive(Debug)]
pub struct Task {
    name: String,
    name_span: Span,
    file: Arc<File>,
    topics: Vec<TopicName>,
    pub(crate) window: Window,
    pub(crate) stages: Vec<Stage>,
    /// The steps between the last stage and the sink.
    pub(crate) last_steps: Vec<Step>,
    pub(crate) sink: Sink,
    pub(crate) sink_site: Site,
}

#[derive(Debug)]
struct File {
    name: String,
    text: String,
}

/// An operator that keeps state, with the record-wise steps that lead to it.
#[derive(Debug)]
pub(crate) struct Stage {
    pub steps: Vec<Step>,
    pub grouping: Grouping,
    pub site: Site,
}

#[derive(Debug)]
pub(crate) enum Step {
    Filter(Expr, Site),
    Transform(Expr, Site),
}

#[derive(Debug)]
pub(crate) enum Sink {
    Feature(Arc<str>),
    Stream(TopicName),
}

/// Where an operator is written.
#[derive(Debug)]
pub(crate) struct Site {
    span: Span,
    /// Such as "filter at line 3".
    pub label: String,
}

impl File {
    fn site(&self, operator: &str, span: Span) -> Site {
        let line = 1 + self.text[..span.start].matches('\n').count();
        Site { span, label: format!("{operator} at line {line}") }
    }
}

impl Task {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The topics that it reads.
    pub fn topics(&self) -> &[TopicName] {
        &self.topics
    }

    pub fn range_ms(&self) -> u64 {
        self.window.range_ms.unsigned_abs()
    }

    /// The time between firings; `None` for `every event`.
    pub fn interval_ms(&self) -> Option<u64> {
        self.window.interval_ms.map(i64::unsigned_abs)
    }

    /// The feature that it keeps, if it ends in `tofeature`.
    pub fn feature(&self) -> Option<&str> {
        match &self.sink {
            Sink::Feature(name) => Some(name),
            Sink::Stream(_) => None,
        }
    }

    /// The topic that it writes, if it ends in `tostream`.
    pub fn stream(&self) -> Option<&TopicName> {
        match &self.sink {
            Sink::Feature(_) => None,
            Sink::Stream(topic) => Some(topic),
        }
    }

    /// The steps that lead to stage `level`; one past the last stage is the sink.
    pub(crate) fn steps_to(&self, level: usize) -> &[Step] {
        self.stages.get(level).map_or(&self.last_steps, |stage| &stage.steps)
    }

    fn diagnostic(&self, span: &Span, message: String, hint: &str) -> Diagnostic {
        Problem::new(span, message, hint).in_file(&self.file.name, &self.file.text)
    }

    fn plan(syntax: TaskSyntax, file: &Arc<File>) -> Result<Self, Problem> {
        let own_topic = checked_name(&syntax.name, "task")?;
        let topics = vec![checked_name(&syntax.window.topic, "topic")?];
        let window =
            Window { range_ms: syntax.window.range_ms, interval_ms: syntax.window.interval_ms };
        let (sink, operator) = match &syntax.sink {
            SinkSyntax::Feature(name) => {
                check_feature_fields(&syntax.operations)?;
                (Sink::Feature(checked_name(name, "feature")?.as_str().into()), "tofeature")
            }
            SinkSyntax::Stream(name) => {
                check_firings(window, &syntax.window.span)?;
                let topic =
                    name.as_ref().map_or(Ok(own_topic), |name| checked_name(name, "topic"))?;
                (Sink::Stream(topic), "tostream")
            }
        };
        let (mut stages, mut steps) = (Vec::new(), Vec::new());
        for (operation, span) in syntax.operations {
            match operation {
                Operation::Filter(condition) => {
                    check_record_wise(&condition)?;
                    steps.push(Step::Filter(condition, file.site("filter", span)));
                }
                Operation::Transform(value) => {
                    check_record_wise(&value)?;
                    steps.push(Step::Transform(value, file.site("transform", span)));
                }
                Operation::Group { keys, into } => stages.push(Stage {
                    steps: std::mem::take(&mut steps),
                    grouping: Grouping::plan(&keys, into)?,
                    site: file.site("group", span),
                }),
            }
        }
        let mut task = Self {
            name: syntax.name.text,
            name_span: syntax.name.span,
            file: Arc::clone(file),
            topics,
            window,
            stages,
            last_steps: steps,
            sink,
            sink_site: file.site(operator, syntax.sink_span),
        };
        if task.feature().is_some() {
            task.identify_keys("key", Identity::Entry);
            task.identify_keys("user", Identity::User);
        }
        Ok(task)
    }
}

/// Tasks and features follow the rule for topics, which makes a name safe in a key.
fn checked_name(name: &Name, of: &str) -> Result<TopicName, Problem> {
    TopicName::parse(&name.text).map_err(|_| {
        let hint =
            format!("a name is 1 to {MAX_NAME_BYTES} ASCII letters, digits, `-`, `_` and `.`");
        Problem::new(&name.span, format!("this is not a valid {of} name"), hint)
    })
}

fn check_firings(window: Window, span: &Span) -> Result<(), Problem> {
    if window.interval_ms.is_some_and(|interval| window.range_ms > interval * MAX_FIRINGS_PER_EVENT)
    {
        let message =
            format!("one event would reach `tostream` in over {MAX_FIRINGS_PER_EVENT} firings");
        return Err(Problem::new(span, message, "use a longer interval, or `every event`"));
    }
    Ok(())
}

/// Where the text shows every field of the last record, two of them must be `user` and `value`.
fn check_feature_fields(operations: &[(Operation, Span)]) -> Result<(), Problem> {
    let record = operations.iter().rev().find_map(|(operation, _)| match operation {
        Operation::Filter(_) => None,
        Operation::Transform(record) | Operation::Group { into: record, .. } => Some(record),
    });
    let Some(Expr { kind: ExprKind::Object(members), span }) = record else { return Ok(()) };
    let may_have = |field: &str| {
        members.iter().any(|member| !matches!(member, Member::Field(name, _) if name != field))
    };
    ["user", "value"].into_iter().find(|field| !may_have(field)).map_or(Ok(()), |field| {
        let hint = "it takes `{user: ..., value: ...}`, with an optional `key`";
        Err(Problem::new(span, format!("`tofeature` needs a field `{field}`"), hint))
    })
}
