//! What the console and other nodes ask of a node's task host.

use roost_model::wire::{KeyValue, Rpc};
use roost_model::{Slot, Stored, UserId};
use serde::{Deserialize, Serialize};

use crate::review::Change;
use crate::tasks::Start;
use crate::workers::Pull;

/// Each file is a name and a text. Replies are JSON, unless their type is [`Stored`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StreamsCall {
    /// Store every task of `files`, or `only` one. The reply is a `Receipt`.
    Submit {
        only: Option<String>,
        files: Vec<(String, String)>,
        start: Start,
    },
    /// As `Submit`, but store nothing.
    Check {
        files: Vec<(String, String)>,
        start: Start,
    },
    /// Check tasks that are to run on Flink, and store nothing. The reply is a `Receipt` of those
    /// that run on the nodes now.
    CheckForFlink {
        files: Vec<(String, String)>,
    },
    /// The reply is `NodeTasks`.
    ReportTasks,
    /// The reply is a list of `TopicUse`.
    ReportTopics,
    /// The reply is a `Receipt`.
    DeployWorker {
        name: String,
        file: String,
        text: String,
        pin: Option<String>,
    },
    /// The reply is `NodeWorkers`.
    ReportWorkers,
    /// The reply is a list of `LogLine`, or null if there is no such worker.
    WorkerLog {
        name: String,
    },
    Pull(Pull),
    /// Holds an encoded `TapRead`, as that has a shorter encoding of its own.
    ReadTap(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The reply is `NodeStats`. A node that holds no unit measures round trips only if
    /// `is_for_people`.
    NodeStats {
        is_for_people: bool,
    },
    /// Set a task's features and keys, and answer once they are in the queue. `erasures_seen` says
    /// how far the task has read each slot's erasures, and users erased after that get nothing.
    StoreResults {
        keys: Vec<KeyValue>,
        erasures_seen: Vec<(Slot, u64)>,
    },
    /// Forget a user, and answer once that is in the queue.
    Erase {
        user: UserId,
    },
    /// The reply is `TaskKeys`.
    ReportKeys,
    /// Change nothing. The reply is a `Review`.
    Review(Change),
    /// The reply lists the `SourceId` of each Kafka source that the node has.
    ReportSources,
    /// The reply is [`Values`], in the order of these keys.
    ReadRows(Vec<String>),
    /// Set and delete rows' keys, and answer once that is in the queue. It is refused unless each of
    /// the `bookmarks` still names this `batch`.
    StoreRows {
        bookmarks: Vec<String>,
        batch: u64,
        rows: Vec<Row>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub pair: KeyValue,
    /// It is left out if this user was erased after the change.
    pub user: Option<UserId>,
    pub changed_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Values(pub Vec<Option<String>>);

impl Stored<'_> for Values {
    const WHAT: &'static str = "list of values";
}

impl StreamsCall {
    /// Makes the call for one owner's share of a task's results.
    pub fn store_results(keys: &[(Slot, KeyValue)], seen: impl Fn(Slot) -> Option<u64>) -> Self {
        let slots = std::collections::BTreeSet::from_iter(keys.iter().map(|(slot, _)| *slot));
        Self::StoreResults {
            keys: keys.iter().map(|(_, pair)| pair.clone()).collect(),
            erasures_seen: slots.into_iter().filter_map(|it| Some((it, seen(it)?))).collect(),
        }
    }
}

impl Rpc for StreamsCall {
    const SERVICE: &'static str = "streams";
}

impl Stored<'_> for StreamsCall {
    const WHAT: &'static str = "call";
    const FORMAT: u8 = 1;
}
