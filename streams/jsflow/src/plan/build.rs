//! Turns a task's syntax into its plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::fields::{Needs, project};
use super::sinks::{checked_name, checked_path};
use super::{
    Action, File, Flow, Grouping, Hints, Identity, Input, InputKind, Joining, Sink, SinkPlan, Site,
    SiteId, Source, Step, StoredInput, Task, Window,
};
use crate::diagnostic::{Problem, Span};
use crate::eval::Formula;
use crate::syntax::{
    Expr, ExprKind, FlowSyntax, Hint, Operation, SortKey, SourceSyntax, Spanned, TaskSyntax,
};
use crate::value::Projection;

/// The most operators in a task, which also bounds every recursion over a plan.
const MAX_SITES: usize = 200;
/// Bounds what one event can make a task send.
const MAX_FIRINGS_PER_EVENT: i64 = 100_000;
/// The most rows in one join of a query. A product grows with the power of its streams' rates.
const MAX_COMBINATIONS: usize = 1_000_000;
const MAX_HINT: f64 = 1e12;

impl Task {
    pub(super) fn plan(syntax: &TaskSyntax, file: &Arc<File>) -> Result<Self, Problem> {
        checked_name(&syntax.name, "task")?;
        let masters = syntax.masters.iter().map(|master| checked_name(master, "topic"));
        let mut task = Self {
            name: syntax.name.text.clone(),
            name_span: syntax.name.span.clone(),
            file: Arc::clone(file),
            inputs: Vec::new(),
            masters: masters.collect::<Result<_, _>>()?,
            outputs: Vec::new(),
            sites: Vec::new(),
            signatures: Vec::new(),
            scripts: Vec::new(),
            delay_ms: 0,
            lateness_ms: 0,
        };
        for (flow, sink, span) in &syntax.outputs {
            let (mut flow, sink) = (task.flow(flow, 0)?, Sink::plan(sink, &syntax.name)?);
            sink.check_fields(&flow)?;
            project(&flow, Needs::of(Projection::Whole), &mut task.inputs);
            if sink.is_keyed() {
                flow.identify_keys("key", Identity::Entry);
            }
            if let Sink::Feature(_) = sink {
                flow.identify_keys("user", Identity::User);
            }
            let site = task.site(sink.keyword(), span, &[])?;
            task.outputs.push(SinkPlan { flow, sink, site });
        }
        if task.needs_one_node().is_none() {
            task.outputs.iter_mut().for_each(|output| output.flow.note_per_user());
        }
        task.signatures = (0..task.inputs.len()).map(|input| task.signature_of(input)).collect();
        task.check_state()?;
        task.check_windows_against_sinks().map(|()| task)
    }

    fn site(&mut self, keyword: &str, span: &Span, given: &[Hint]) -> Result<SiteId, Problem> {
        if self.sites.len() == MAX_SITES {
            return Err(too_many_operators(span));
        }
        let known: &[&str] = match keyword {
            "window" => &["rate", "size"],
            "read" => &["records", "size"],
            "group" => &["aggregation"],
            "filter" | "expand" | "join" | "udf" => &["selectivity"],
            _ => &[],
        };
        let mut hints = Hints::default();
        for Hint { name, value } in given {
            if !known.contains(&name.text.as_str()) {
                let hint = match known {
                    [] => "it needs none".into(),
                    _ => format!("it takes `{}`", known.join("` and `")),
                };
                let message = format!("`{keyword}` has no hint `{}`", name.text);
                return Err(Problem::new(&name.span, message, hint));
            }
            *match name.text.as_str() {
                "rate" | "records" => &mut hints.amount,
                "size" => &mut hints.record_bytes,
                _ => &mut hints.ratio,
            } = Some(value.min(MAX_HINT));
        }
        let line = 1 + roost_text::line_ends(&self.file.text.as_bytes()[..span.start]) as usize;
        let label = format!("{keyword} at line {line}");
        self.sites.push(Site { span: span.clone(), label, hints });
        Ok(self.sites.len() - 1)
    }

    fn flow(&mut self, syntax: &FlowSyntax, depth: usize) -> Result<Flow, Problem> {
        if depth == MAX_SITES {
            return Err(too_many_operators(&syntax.source.span));
        }
        let mut flow = self.source_of(&syntax.source, depth)?;
        for operation in &syntax.operations {
            flow = self.extend(flow, operation, depth)?;
        }
        Ok(flow)
    }

    fn source_of(&mut self, syntax: &Spanned<SourceSyntax>, depth: usize) -> Result<Flow, Problem> {
        let Spanned { what, span, hints } = syntax;
        let (keyword, kind) = match what {
            SourceSyntax::Flow(flow) => {
                let hint = "put it after the input or operator that it describes";
                let misplaced =
                    |it: &Hint| Err(Problem::new(&it.name.span, "a flow has no hints", hint));
                return hints.first().map_or_else(|| self.flow(flow, depth + 1), misplaced);
            }
            SourceSyntax::Window { topic, window: syntax } => {
                let (window, delay_ms) = Window::plan(syntax, span)?;
                self.delay_ms = self.delay_ms.max(delay_ms);
                self.lateness_ms = self.lateness_ms.max(syntax.lateness_ms.unwrap_or(0));
                ("window", InputKind::Topic(checked_name(topic, "topic")?, window))
            }
            &SourceSyntax::Read { ref path, interval_ms } => {
                ("read", InputKind::Stored(StoredInput { path: checked_path(path)?, interval_ms }))
            }
        };
        let site = self.site(keyword, span, hints)?;
        let named_fields = BTreeSet::new();
        self.inputs.push(Input { kind, projection: Projection::Whole, named_fields, site });
        Ok(Flow { source: Source::Input(self.inputs.len() - 1), site, steps: Vec::new() })
    }

    fn extend(
        &mut self,
        flow: Flow,
        syntax: &Spanned<Operation>,
        depth: usize,
    ) -> Result<Flow, Problem> {
        let right = match &syntax.what {
            Operation::Join(join) => Some(self.flow(&join.right_flow, depth + 1)?),
            _ => None,
        };
        let site = self.site(syntax.what.keyword(), &syntax.span, &syntax.hints)?;
        let with_step = |mut flow: Flow, action, site| {
            flow.steps.push(Step { action, site, join_key: None });
            flow
        };
        let formula = |expr: &Expr| Formula::checked(expr.clone());
        let fused = |flow, action| Ok(with_step(flow, action, site));
        let source = match &syntax.what {
            Operation::Filter(it) => return fused(flow, Action::Filter(formula(it)?)),
            Operation::Transform(it) => return fused(flow, Action::Transform(formula(it)?)),
            Operation::Expand { list, into } => {
                let into = into.clone().map(|(item, mut row)| {
                    row.bind(&|name| (name == item.text).then_some(ExprKind::Other));
                    Formula::checked(row)
                });
                return fused(flow, Action::Expand(formula(list)?, into.transpose()?));
            }
            Operation::Sort(keys) => return fused(flow, sort(keys)?),
            Operation::Top { count, keys } if keys.is_empty() => {
                Source::Top(flow.into(), *count as usize)
            }
            Operation::Top { count, keys } => {
                let sorted = with_step(flow, sort(keys)?, self.site("sort", &syntax.span, &[])?);
                Source::Top(sorted.into(), *count as usize)
            }
            Operation::Group { keys, into } => {
                let grouping = Grouping::plan(keys, into.clone(), flow.sorts())?;
                Source::Group(flow.into(), grouping)
            }
            Operation::Join(join) => {
                let mut sides = [flow, right.expect("it was planned above")];
                let max_rows = if self.is_query() { MAX_COMBINATIONS } else { usize::MAX };
                let joining = Joining::plan(join, max_rows)?;
                Flow::note_join(&mut sides, &joining);
                Source::Join(sides.into(), joining.into())
            }
            Operation::Udf(script) => {
                let source = Arc::<str>::from(script.text.as_str());
                self.scripts.push((Arc::clone(&source), script.span.clone()));
                Source::Udf(flow.into(), source)
            }
        };
        Ok(Flow { source, site, steps: Vec::new() })
    }

    fn check_windows_against_sinks(&self) -> Result<(), Problem> {
        let shortest_interval = self.inputs.iter().filter_map(Input::interval_ms).min();
        let sink_where = |is_it: fn(&Sink) -> bool| {
            let output = self.outputs.iter().find(|output| is_it(&output.sink));
            output.map(|output| &self.sites[output.site].span)
        };
        for input in &self.inputs {
            let (Some(window), span) = (input.window(), &self.sites[input.site].span) else {
                continue;
            };
            let firings = match *window {
                Window::Hopping(hopping) => {
                    let repeats = sink_where(Sink::is_log).is_some() && !self.is_every_event();
                    let covered = self.lateness_ms + if repeats { hopping.range } else { 0 };
                    covered / shortest_interval.unwrap_or(hopping.interval)
                }
                _ if self.lateness_ms > 0 => {
                    let message =
                        "`lateness` needs all of a task's windows to fire at intervals of time";
                    return Err(Problem::new(span, message, "a session can wait with `delay`"));
                }
                Window::Counting(hopping) => hopping.range / hopping.interval,
                _ => 0,
            };
            if firings > MAX_FIRINGS_PER_EVENT {
                let message = format!("one event would be in over {MAX_FIRINGS_PER_EVENT} firings");
                return Err(Problem::new(span, message, "use a longer interval, or `every event`"));
            }
            if let Window::Session { is_every_event: false, .. } = window
                && let Some(span) = sink_where(Sink::is_keyed)
            {
                let hint = "add `every event` to follow open sessions, or send closed ones to a \
                            topic that another task reads";
                return Err(Problem::new(span, "each closed session would replace the last", hint));
            }
        }
        match sink_where(|sink| matches!(sink, Sink::Write(_))).filter(|_| self.is_every_event()) {
            Some(span) => {
                let hint = "give the window an interval, or use `append`";
                Err(Problem::new(span, "the file would be replaced at every event", hint))
            }
            None => Ok(()),
        }
    }
}

fn sort(keys: &[SortKey]) -> Result<Action, Problem> {
    let keys = keys.iter().map(|key| Ok((Formula::checked(key.expr.clone())?, key.is_descending)));
    keys.collect::<Result<_, _>>().map(Action::Sort)
}

fn too_many_operators(span: &Span) -> Problem {
    let message = format!("with its flows written out, the task has over {MAX_SITES} operators");
    Problem::new(span, message, "split it into tasks that read each other's topics")
}
