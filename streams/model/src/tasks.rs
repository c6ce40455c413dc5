//! The tasks that were submitted to a cluster, and what nodes say about the tasks they hold.

use std::collections::BTreeMap;

use roost_model::{DecodeError, StateId, Stored, TopicName, versioned};
use serde::{Deserialize, Serialize};

use crate::schema::Schema;
use crate::workers::Worker;

/// Where records go that are late or fail.
pub const SET_ASIDE_TOPIC: &str = "set-aside";
/// Where tasks learn that a user was erased.
pub const ERASURES_TOPIC: &str = "erasures";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submitted {
    pub name: String,
    /// Messages call the text by this name.
    pub file: String,
    /// The whole file, which may hold other tasks too.
    pub text: String,
    pub life: Life,
}

/// The times that tell one version of a task from the others, in epoch milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Life {
    /// Edits keep it. 0 if the task also comes from `--tasks`.
    pub created_ms: u64,
    pub submitted_ms: u64,
    /// Earlier versions send the firings through this time of the task, and this one the rest.
    pub cutover: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalog {
    pub version: u64,
    pub tasks: Vec<Submitted>,
    /// No name is in two of the lists of tasks and workers.
    pub on_flink: Vec<OnFlink>,
    pub workers: Vec<Worker>,
    /// These were declared with tasks. A worker holds its own.
    pub streams: Vec<Schema>,
    /// By name, the tasks that did not simply start from the log at their last submission.
    pub origins: BTreeMap<String, Origin>,
}

/// Where a task's state comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub state: StateId,
    /// When the state was begun, in epoch milliseconds.
    pub begun_ms: u64,
    pub history: Vec<History>,
}

/// A file of a topic's past events, which waits in a topic of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    pub topic: TopicName,
    pub source: TopicName,
    /// The time of its last event.
    pub last_ms: i64,
}

/// How the tasks of a submission start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Start {
    pub history: Vec<History>,
    /// An edit goes ahead even if events that it needs are gone.
    pub allows_gaps: bool,
}

impl Catalog {
    pub fn schemas(&self) -> impl Iterator<Item = &Schema> {
        let of_workers = self.workers.iter().flat_map(|it| &it.outputs).map(|it| &it.schema);
        self.streams.iter().chain(of_workers)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OnFlink {
    pub task: Submitted,
    pub terms: FlinkJobSettings,
    pub job: String,
}

/// How a task's job runs. A savepoint carries its state to other terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlinkJobSettings {
    /// The address of Flink's REST API.
    pub url: String,
    /// The runner's id there.
    pub jar: String,
    /// An admin address, as `host:port`.
    pub callback: String,
    pub parallelism: Option<u16>,
    pub checkpoint_ms: u64,
}

versioned!(Catalog, noun: "tasks", name: "catalog", field: "tasks");

impl Stored<'_> for Catalog {
    const WHAT: &'static str = "task catalog";
    const FORMAT: u8 = 2;

    /// Format 1 ends before `origins`, which is the length 0 when it is empty.
    fn decode_earlier(bytes: &[u8]) -> Option<Result<Self, DecodeError>> {
        let body = bytes.strip_prefix(&[1])?;
        Some(Self::decode(&[&[Self::FORMAT], body, &0_u64.to_be_bytes()].concat()))
    }
}

/// A task names a topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicUse {
    pub topic: TopicName,
    pub task: String,
    /// The retention from which a worker or a Flink job can rebuild its windows. 0 for all else.
    pub needs_ms: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// The catalog's version after the change.
    pub version: u64,
    pub tasks: Vec<String>,
    /// Each stream is written as in `CREATE STREAM`.
    pub streams: Vec<String>,
    /// What in a worker's queries is valid, but hardly meant.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeTasks {
    pub catalog_version: u64,
    pub tasks: Vec<TaskReport>,
    /// The files of those tasks, each once.
    pub texts: Vec<String>,
    /// Lists the streams that the node's `--tasks` declare.
    pub streams: Vec<TopicName>,
    /// It has yet to delete the features of a task that is gone.
    pub is_sweeping: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskReport {
    pub name: String,
    /// False if it comes from `--tasks`.
    pub submitted: bool,
    /// True if it runs on every node, and false if on one.
    pub per_user: bool,
    /// The place of its file among the node's `texts`.
    pub text: usize,
    /// Whether it runs on the node that reports.
    pub running: bool,
    pub caught_up: bool,
    /// `stream` or `batch`.
    pub mode: String,
    /// Why it has that mode.
    pub reason: String,
    /// This is measured while it runs as stream, and else estimated.
    pub memory_bytes: u64,
    pub events: u64,
    pub firings: u64,
    pub records: u64,
    pub late: u64,
    pub failed: u64,
    pub lag_ms: u64,
    pub error: Option<String>,
    /// Says that its state lacks events, or why records fail.
    pub warning: Option<String>,
    pub features: Vec<FeatureHealth>,
    /// Gives its plan and costs in several lines.
    pub explanation: String,
    pub operators: Vec<Operator>,
}

/// What a task has lately stored under one feature's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FeatureHealth {
    pub name: String,
    /// The time since the newest event behind any of its values, if one was stored.
    pub age_ms: Option<u64>,
    /// Counts about the last 10,000 values.
    pub values: u64,
    pub nulls: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operator {
    /// Such as "filter at line 3".
    pub label: String,
    /// The topic or feature that it reads or writes.
    pub target: Option<String>,
    /// Indexes of earlier operators.
    pub inputs: Vec<usize>,
    /// It runs where events arrive, even if the rest of its task runs on one node.
    pub is_at_source: bool,
}
