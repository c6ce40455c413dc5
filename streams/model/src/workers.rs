//! The workers that were deployed to a cluster, and what nodes say to each other about them.

use roost_model::Stored;
use serde::{Deserialize, Serialize};

use crate::schema::Schema;

/// A deployed worker. It holds what its file declares, so that a node need not run it to know.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worker {
    pub name: String,
    /// Messages call the text by this name.
    pub file: String,
    pub text: String,
    /// Each query is an id and its SQL.
    pub queries: Vec<(String, String)>,
    pub outputs: Vec<WorkerOutput>,
    /// Names the node that it must run on.
    pub pin: Option<String>,
    /// It gets the results from this time on. Edits keep it.
    pub created_ms: u64,
    /// Grows with each edit.
    pub revision: u64,
}

impl Worker {
    /// The report for a worker that runs nowhere.
    pub fn idle_report(&self) -> WorkerReport {
        WorkerReport {
            name: self.name.clone(),
            pin: self.pin.clone(),
            queries: self.queries.iter().map(|(id, _)| id.clone()).collect(),
            streams: self.outputs.iter().map(|it| it.schema.topic.to_string()).collect(),
            ..WorkerReport::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerOutput {
    pub schema: Schema,
    /// The worker's author expects this rate.
    pub events_per_hour: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeWorkers {
    pub catalog_version: u64,
    pub workers: Vec<WorkerReport>,
}

/// The counts are since it came to its node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerReport {
    pub name: String,
    pub state: WorkerState,
    pub node: Option<String>,
    pub pin: Option<String>,
    pub queries: Vec<String>,
    pub streams: Vec<String>,
    pub results: u64,
    pub emitted: u64,
    pub set_aside: u64,
    pub restarts: u64,
    /// The resident size of the process that runs its JavaScript.
    pub memory_bytes: u64,
    pub lag_ms: u64,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkerState {
    /// It runs nowhere.
    #[default]
    Waiting,
    Starting,
    Running,
    Failing,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogLine {
    pub time_ms: u64,
    pub node: String,
    /// Grows with each line on its node.
    pub number: u64,
    pub text: String,
}

/// A worker asks the node that runs one of its queries for more rows. The reply is [`Pulled`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pull {
    pub worker: String,
    pub revision: u64,
    pub query: u16,
    /// One more than the last that was answered. With any other, the query starts again.
    pub number: u64,
    /// If the query starts again, it gives the rows after this time.
    pub after: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pulled {
    /// The rows are in order of time.
    pub rows: Vec<QueryRow>,
    /// No row of this time or an earlier one is still to come.
    pub through: i64,
    /// Asking again at once is of use.
    pub has_more: bool,
}

impl Stored<'_> for Pulled {
    const WHAT: &'static str = "query's rows";
    const FORMAT: u8 = 1;
    const IS_COMPACT: bool = true;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueryRow {
    pub time_ms: i64,
    /// The same whenever and wherever the query returns this combination.
    pub id: String,
    pub json: String,
}
