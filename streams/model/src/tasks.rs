//! The tasks that were submitted to a cluster, and what nodes say about the tasks they hold.

use roost_model::{Stored, TopicName, versioned};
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
    const FORMAT: u8 = 1;
}

/// A task names a topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicUse {
    pub topic: TopicName,
    pub task: String,
    /// The retention from which it can rebuild its windows. 0 if it only sends there.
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
    /// Lists the streams that the node's `--tasks` declare.
    pub streams: Vec<TopicName>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskReport {
    pub name: String,
    /// False if it comes from `--tasks`.
    pub submitted: bool,
    /// True if it runs on every node, and false if on one.
    pub per_user: bool,
    pub text: String,
    /// Whether it runs on the node that reports.
    pub running: bool,
    pub caught_up: bool,
    /// `stream` or `batch`.
    pub mode: String,
    /// Why it has that mode.
    pub reason: String,
    /// The cost model estimates this.
    pub memory_bytes: u64,
    pub events: u64,
    pub firings: u64,
    pub records: u64,
    pub late: u64,
    pub failed: u64,
    pub lag_ms: u64,
    pub error: Option<String>,
    /// Gives its plan and costs in several lines.
    pub explanation: String,
    pub operators: Vec<Operator>,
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
