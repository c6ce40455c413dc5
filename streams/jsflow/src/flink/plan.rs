//! A task as JSON. `TaskGraph.java` reads it.

use serde_json::{Value, json};

use super::FlinkError;
use crate::eval::Formula;
use crate::plan::{
    Action, Flow, Hopping, Identity, Input, Sink, SinkPlan, Source, Step, Task, Window,
};
use crate::syntax::to_json;
use crate::value::Projection;

pub const PLAN_FORMAT: u64 = 1;

impl Task {
    /// `sources` has an index into the job's sources for each input. The task's results go to
    /// routes below `url`. At `finish_ms`, windows by count fire without filling.
    pub fn flink_plan(&self, url: &str, sources: &[usize], finish_ms: Option<i64>) -> Value {
        let inputs = self.inputs.iter().zip(sources).map(|(own, source)| input(own, *source));
        json!({
            "name": self.name(),
            "url": url,
            "sites": Value::from_iter(self.sites.iter().map(|it| format!("{}: {}", self.name(), it.label))),
            "intervals": Value::from_iter(self.inputs.iter().filter_map(Input::interval_ms)),
            "every_event": self.is_every_event(),
            "delay_ms": self.delay_ms(),
            "finish_ms": finish_ms,
            "inputs": Value::from_iter(inputs),
            "outputs": Value::from_iter(self.outputs.iter().map(output)),
        })
    }

    /// Fails if no Flink job can run the task.
    pub fn check_for_flink(&self) -> Result<(), FlinkError> {
        let task = self.name().into();
        match self.beyond_flink() {
            _ if self.is_query() => Err(FlinkError::Query { task }),
            Some((site, what)) => {
                Err(FlinkError::OwnEngine { task, operator: self.sites[site].label.clone(), what })
            }
            None => Ok(()),
        }
    }

    /// Returns each input's index among [`topics`](Self::topics), if the task can run live on Flink.
    pub fn live_flink_sources(&self) -> Result<Vec<usize>, FlinkError> {
        self.check_for_flink()?;
        let obstacle = |site: usize, why| {
            let (task, operator) = (self.name().into(), self.sites[site].label.clone());
            FlinkError::NotLive { task, operator, why }
        };
        let no_files = "a job has no access to the nodes' files; use a topic";
        if let Some(output) = self.outputs.iter().find(|output| output.sink.path().is_some()) {
            return Err(obstacle(output.site, no_files));
        }
        let no_corrections = "a job does not correct firings; use `delay` for `lateness`";
        let topics = self.topics();
        let source = |input: &Input| match topics.iter().position(|it| Some(*it) == input.topic()) {
            Some(_) if self.lateness_ms > 0 => Err(obstacle(input.site, no_corrections)),
            found => found.ok_or_else(|| obstacle(input.site, no_files)),
        };
        self.inputs.iter().map(source).collect()
    }
}

fn input(input: &Input, source: usize) -> Value {
    let hopping = |kind, &Hopping { range, interval }| json!({ "kind": kind, "range": range, "interval": interval });
    let key = input.window().and_then(Window::key).map(formula);
    let window = match input.window() {
        None => json!({ "kind": "stored" }),
        Some(Window::Hopping(own)) => hopping("hopping", own),
        Some(Window::Counting(own)) => hopping("counting", own),
        Some(Window::Rolling { extent, last }) => {
            let last = last.as_ref().map(|(count, _)| count);
            json!({ "kind": "rolling", "range": extent.range_ms, "last": last, "key": key, "every_event": true })
        }
        // `check_for_flink` keeps it from every job.
        Some(Window::Lookback { range_ms }) => json!({ "kind": "trailing", "range": range_ms }),
        Some(Window::Session { gap_ms, is_every_event, .. }) => {
            json!({ "kind": "session", "gap": gap_ms, "key": key, "every_event": is_every_event })
        }
    };
    let fields = match &input.projection {
        Projection::Whole => Value::Null,
        Projection::Fields(names) => names.iter().map(|name| name.as_str()).collect(),
    };
    json!({ "site": input.site, "source": source, "fields": fields, "window": window })
}

fn output(SinkPlan { flow: own, sink, site }: &SinkPlan) -> Value {
    let key = if let Sink::Key(name) = sink { Some(name) } else { None };
    json!({ "kind": sink.keyword(), "site": site, "key": key, "flow": flow(own) })
}

fn flow(Flow { source, site, steps }: &Flow) -> Value {
    let formulas = |all: &Vec<Formula>| Value::from_iter(all.iter().map(formula));
    let mut json = match source {
        Source::Input(input) => json!({ "kind": "input", "input": input }),
        Source::Top(from, count) => json!({ "kind": "top", "from": flow(from), "count": count }),
        Source::Udf(from, _) => json!({ "kind": "udf", "from": flow(from) }),
        Source::Group(from, grouping) => json!({
            "kind": "group",
            "from": flow(from),
            "keys": Value::from_iter(grouping.keys.iter().map(group_key)),
            "aggregates": Value::from_iter(grouping.aggregates.iter().map(|column| {
                json!({ "function": column.function.name(), "formula": formula(&column.input) })
            })),
            "into": formula(&grouping.row),
        }),
        Source::Join(sides, joining) => json!({
            "kind": "join",
            "sides": sides.each_ref().map(flow),
            "keys": joining.keys.each_ref().map(formulas),
            "conditions": formulas(&joining.conditions),
            "preserves": joining.preserves,
            "into": formula(&joining.row),
        }),
    };
    (json["site"], json["steps"]) = ((*site).into(), steps.iter().map(step).collect());
    json
}

fn group_key((key, identity): &(Formula, Identity)) -> Value {
    let identity = match identity {
        Identity::Value => "value",
        Identity::User => "user",
        Identity::Entry => "entry",
    };
    json!({ "formula": formula(key), "identity": identity })
}

fn step(Step { action, site, .. }: &Step) -> Value {
    match action {
        Action::Filter(own) => json!({ "kind": "filter", "site": site, "formula": formula(own) }),
        Action::Transform(own) => {
            json!({ "kind": "transform", "site": site, "formula": formula(own) })
        }
        Action::Expand(list, into) => {
            json!({ "kind": "expand", "site": site, "formula": formula(list), "into": into.as_ref().map(formula) })
        }
        Action::Sort(keys) => {
            let keys = keys
                .iter()
                .map(|(key, descends)| json!({ "formula": formula(key), "descends": descends }));
            json!({ "kind": "sort", "site": site, "keys": Value::from_iter(keys) })
        }
    }
}

fn formula(formula: &Formula) -> Value {
    to_json(&formula.tree)
}
