//! Merges the nodes' reports into one view of each task.

use std::collections::BTreeSet;

use roost_failure::Failure;
use roost_streams_model::tasks::{NodeTasks, Receipt, TaskReport};
use serde::{Deserialize, Serialize};

use crate::ask::Replies;
use crate::graph::{self, Vertex};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    #[default]
    Backfilling,
    Failing,
    /// It runs nowhere.
    Waiting,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TaskView {
    pub name: String,
    pub source: String,
    /// This and `mode` are unknown until a node has loaded the task.
    pub scope: Option<String>,
    pub state: State,
    pub mode: Option<String>,
    pub events: u64,
    pub firings: u64,
    pub records: u64,
    pub late: u64,
    pub failed: u64,
    pub memory_bytes: u64,
    pub lag_ms: u64,
    pub error: Option<String>,
    #[serde(default)]
    pub warning: Option<String>,
    #[serde(default)]
    pub features: Vec<FeatureView>,
    /// Where it runs.
    pub nodes: Vec<String>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FeatureView {
    pub name: String,
    /// The time since the newest event behind any of its values. Unknown until one is stored.
    pub age_ms: Option<u64>,
    /// The share of its recent values that are null.
    pub null_share: Option<f64>,
}

impl TaskView {
    /// A submitted task that no node has loaded.
    pub(super) fn waiting(name: &str) -> Self {
        Self { name: name.into(), source: source(true), state: State::Waiting, ..Self::default() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TaskList {
    pub tasks: Vec<TaskView>,
    #[serde(default)]
    pub unreachable: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TaskDetail {
    #[serde(flatten)]
    pub view: TaskView,
    pub text: String,
    pub explanations: Vec<Explanation>,
    #[serde(default)]
    pub graph: Vec<Vertex>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Explanation {
    pub node: String,
    pub mode: String,
    pub reason: String,
    pub explanation: String,
    pub memory_bytes: u64,
    pub lag_ms: u64,
    pub error: Option<String>,
}

/// Every node's report on its tasks, in order of the nodes' names.
pub(super) type Survey = Replies<NodeTasks>;

/// One node's report on one task.
#[derive(Clone, Copy)]
struct NodeReport<'a> {
    node: &'a str,
    catalog_version: u64,
    task: &'a TaskReport,
    text: &'a str,
}

impl Survey {
    pub fn is_silent(&self) -> bool {
        self.answers.is_empty()
    }

    pub fn list(&self) -> TaskList {
        let tasks = self.names().into_iter().filter_map(|name| merge(&self.parts(name))).collect();
        TaskList { tasks, unreachable: self.unreachable.clone() }
    }

    /// Events arrive on the nodes `sources`.
    pub fn detail(&self, name: &str, sources: &[String]) -> Result<TaskDetail, Failure> {
        let parts = self.parts(name);
        let (view, newest) = merge(&parts).zip(newest(&parts)).ok_or_else(|| self.missing(name))?;
        let explain = |NodeReport { node, task, .. }| Explanation {
            node: node.into(),
            mode: task.mode.clone(),
            reason: task.reason.clone(),
            explanation: task.explanation.clone(),
            memory_bytes: task.memory_bytes,
            lag_ms: task.lag_ms,
            error: task.error.clone(),
        };
        let explanations = running_else_all(&parts).map(explain).collect();
        let mut graph = Vec::new();
        let sources = if newest.task.per_user { &view.nodes } else { sources };
        graph::extend(&mut graph, &newest.task.operators, &view.nodes, sources);
        Ok(TaskDetail { view, text: newest.text.into(), explanations, graph })
    }

    /// Whether every node has loaded this version of the catalog, or a later one.
    pub fn has_reached(&self, version: u64) -> bool {
        !self.is_silent() && self.unreachable.is_empty() && self.has_none_behind(version)
    }

    /// Whether every node that answers has loaded this version of the catalog, or a later one.
    pub fn has_none_behind(&self, version: u64) -> bool {
        self.answers.iter().all(|(_, report)| report.catalog_version >= version)
    }

    /// Whether they have also deleted the features of the tasks that it lacks.
    pub fn has_swept(&self, version: u64) -> bool {
        self.has_none_behind(version) && self.answers.iter().all(|(_, report)| !report.is_sweeping)
    }

    /// Explains why a name that was never submitted cannot be removed.
    pub fn refuse_removal(&self, name: &str, is_worker: bool) -> Failure {
        let mut streams = self.answers.iter().flat_map(|(_, report)| &report.streams);
        let cause = if self.parts(name).iter().any(|part| !part.task.submitted) {
            format!(
                "task {name} was not submitted: it comes from the nodes' --tasks, or is an example of `roost up`"
            )
        } else if streams.any(|it| it.as_str() == name) {
            format!("the stream {name} was not submitted: it comes from the nodes' --tasks")
        } else if is_worker {
            format!("{name} is a worker: use `roost worker remove`")
        } else {
            return Failure::not_found(format!("no task is named {name:?}"));
        };
        Failure::conflict(cause)
    }

    /// Whether there is nothing more to wait for after a task was submitted.
    pub fn has_settled(&self, name: &str, receipt: &Receipt) -> bool {
        let parts = self.parts(name);
        let is_removed_since = parts.is_empty() && self.has_reached(receipt.version + 1);
        let has_started = running(&parts).next().is_some()
            && running(&parts).all(|part| part.task.caught_up || part.task.error.is_some());
        is_removed_since || has_started && self.has_reached(receipt.version)
    }

    /// The tasks that were just submitted. A node with an older catalog speaks of their old text.
    pub fn outcome(&self, receipt: &Receipt) -> Vec<TaskView> {
        let view = |name: &String| {
            let mut parts = self.parts(name);
            parts.retain(|part| part.catalog_version >= receipt.version);
            let mut view = merge(&parts).unwrap_or_else(|| TaskView::waiting(name));
            if view.state != State::Failing && !self.has_settled(name, receipt) {
                view.state = State::Backfilling;
            }
            view
        };
        receipt.tasks.iter().map(view).collect()
    }

    fn names(&self) -> BTreeSet<&str> {
        let tasks = self.answers.iter().flat_map(|(_, report)| &report.tasks);
        tasks.map(|task| task.name.as_str()).collect()
    }

    fn parts(&self, name: &str) -> Vec<NodeReport<'_>> {
        (self.answers.iter())
            .filter_map(|(node, report)| {
                let task = report.tasks.iter().find(|task| task.name == name)?;
                let text = report.texts.get(task.text).map_or("", String::as_str);
                Some(NodeReport { node, catalog_version: report.catalog_version, task, text })
            })
            .collect()
    }

    fn missing(&self, name: &str) -> Failure {
        if self.is_silent() {
            return Failure::unavailable("no node answers");
        }
        let others = match Vec::from_iter(self.names()).as_slice() {
            [] => "there are none".into(),
            names => format!("there are: {}", names.join(", ")),
        };
        Failure::not_found(format!("no task is named {name:?}; {others}"))
    }
}

fn merge(parts: &[NodeReport<'_>]) -> Option<TaskView> {
    let newest = newest(parts)?.task;
    let sum = |count: fn(&TaskReport) -> u64| {
        running(parts).map(|part| count(part.task)).fold(0, u64::saturating_add)
    };
    let error = parts.iter().find_map(|part| part.task.error.clone());
    let state = if error.is_some() {
        State::Failing
    } else if running(parts).next().is_none() {
        State::Waiting
    } else if running(parts).all(|part| part.task.caught_up) {
        State::Running
    } else {
        State::Backfilling
    };
    let modes = running_else_all(parts).map(|part| part.task.mode.as_str());
    let mode = modes.reduce(|left, right| if left == right { left } else { "mixed" });
    Some(TaskView {
        name: newest.name.clone(),
        source: source(newest.submitted),
        scope: Some(if newest.per_user { "per user" } else { "one node" }.into()),
        state,
        mode: mode.map(str::to_owned),
        events: sum(|task| task.events),
        firings: sum(|task| task.firings),
        records: sum(|task| task.records),
        late: sum(|task| task.late),
        failed: sum(|task| task.failed),
        memory_bytes: sum(|task| task.memory_bytes),
        lag_ms: running(parts).map(|part| part.task.lag_ms).max().unwrap_or(0),
        error,
        warning: parts.iter().find_map(|part| part.task.warning.clone()),
        features: newest.features.iter().map(|it| merge_feature(&it.name, parts)).collect(),
        nodes: running(parts).map(|part| part.node.into()).collect(),
    })
}

fn merge_feature(name: &str, parts: &[NodeReport<'_>]) -> FeatureView {
    let all = || parts.iter().flat_map(|part| &part.task.features).filter(|it| it.name == name);
    let (nulls, values) = all().fold((0, 0), |sum, it| (sum.0 + it.nulls, sum.1 + it.values));
    FeatureView {
        name: name.into(),
        age_ms: all().filter_map(|it| it.age_ms).min(),
        null_share: (values > 0).then(|| nulls as f64 / values as f64),
    }
}

fn source(is_submitted: bool) -> String {
    if is_submitted { "submitted" } else { "file" }.into()
}

fn newest<'a>(parts: &[NodeReport<'a>]) -> Option<NodeReport<'a>> {
    parts.iter().copied().max_by_key(|part| part.catalog_version)
}

/// A node that only knows a task may estimate its memory too, and that must not count twice.
fn running<'a>(parts: &[NodeReport<'a>]) -> impl Iterator<Item = NodeReport<'a>> {
    parts.iter().copied().filter(|part| part.task.running)
}

fn running_else_all<'a>(parts: &[NodeReport<'a>]) -> impl Iterator<Item = NodeReport<'a>> {
    let runs_nowhere = running(parts).next().is_none();
    parts.iter().copied().filter(move |part| part.task.running || runs_nowhere)
}
