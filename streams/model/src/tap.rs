//! How a task gets recent events from the node where they originate, past its filter.
//!
//! Every byte here counts against what the filter saves, so numbers are small and encoded short.

use roost_model::{Slot, Stored, TopicName};
use serde::{Deserialize, Serialize};

/// The reply is [`TapPages`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TapRead {
    pub topic: TopicName,
    /// The key of a task's prefilter. Without one, events come whole.
    pub prefilter: Option<u64>,
    /// Times in the reply count from here.
    pub now_ms: u64,
    /// About the most events for each partition.
    pub limit: u32,
    /// Each partition, and the last offset that the caller has.
    pub wants: Vec<(Slot, u64)>,
}

impl Stored<'_> for TapRead {
    const WHAT: &'static str = "request for events";
    const FORMAT: u8 = 1;
    const IS_COMPACT: bool = true;
}

/// Holds a page for each wanted partition, or `None` if the node does not hold the next event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TapPages(pub Vec<Option<TapPage>>);

impl Stored<'_> for TapPages {
    const WHAT: &'static str = "filtered events";
    const FORMAT: u8 = 1;
    const IS_COMPACT: bool = true;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TapPage {
    /// How many offsets it covers. 0 if the reply was full.
    pub covered: u64,
    pub dropped: u64,
    pub dropped_bytes: u64,
    pub events: Vec<TapEvent>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TapEvent {
    /// Its offset and the time it was received, each less that of the event before.
    pub step: (u64, i64),
    /// How long before that it happened.
    pub age_ms: i64,
    /// The hash of its user, by which an erasure finds what a task has kept of it.
    pub user: Option<[u8; 8]>,
    /// `None` if only its time counts.
    pub json: Option<String>,
}
