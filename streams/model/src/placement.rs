//! Where workers and one-node tasks run, and what nodes report for that choice. Each is a *unit*.

use std::collections::BTreeMap;

use roost_model::{Session, Slot, Stored, TopicName, versioned};
use serde::{Deserialize, Serialize};

use crate::schema::ColumnType;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placements {
    pub version: u64,
    pub units: BTreeMap<String, Placed>,
}

versioned!(Placements, noun: "placements", name: "placements", field: "units");

impl Stored<'_> for Placements {
    const WHAT: &'static str = "list of placements";
    const FORMAT: u8 = 1;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placed {
    pub home: Session,
    /// Grows with each change of `home`.
    pub term: u64,
    /// An earlier home that may still run it. Until that has stopped or is gone, `home` waits.
    pub after: Option<Session>,
    /// This is the revision that the unit had when it was placed.
    pub revision: u64,
    /// Where each of a worker's queries runs.
    pub stages: Vec<Session>,
    /// Gives, from each time on, the slot for what a worker emits without a user. So a
    /// repeat goes where the first went, and is dropped there.
    pub output_slots: Vec<(i64, Slot)>,
    /// When the unit was found removed. Its home has a while to clear up.
    pub gone_ms: Option<u64>,
    /// Says in several lines why it runs there.
    pub explanation: String,
}

impl Placed {
    pub fn output_slot_at(&self, time_ms: i64) -> Option<Slot> {
        let latest = self.output_slots.iter().rfind(|(since, _)| *since <= time_ms);
        latest.or(self.output_slots.first()).map(|(_, slot)| *slot)
    }
}

/// What one node reports. Rates are averaged over about ten seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeStats {
    pub catalog_version: u64,
    pub is_leaving: bool,
    pub usage: Usage,
    pub round_trips_ms: Vec<(Session, f64)>,
    /// Lists the streams whose events originate here.
    pub streams: Vec<StreamStats>,
    pub units: Vec<Demand>,
    #[serde(rename = "sifting")]
    pub prefiltered: PrefilterCounts,
}

/// How much of the node's machine is in use, as shares of 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub cpu: f64,
    pub memory: f64,
    pub network: f64,
    pub network_bytes_per_second: f64,
}

impl Usage {
    pub fn load(&self) -> f64 {
        self.cpu.max(self.memory).max(self.network)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StreamStats {
    pub topic: TopicName,
    pub events_per_second: f64,
    pub bytes_per_second: f64,
    /// The columns are those declared, or else those seen in a sample.
    pub schema: BTreeMap<String, ColumnType>,
}

/// Counts of events since the node started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrefilterCounts {
    /// A filter was worked out for them here.
    pub filtered: u64,
    /// They had that filter's verdict already, from another task or query.
    pub shared: u64,
    /// This node read them from the backend, as their own node no longer held them.
    pub read_from_log: u64,
}

/// One node's view of a unit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Demand {
    pub name: String,
    pub revision: u64,
    pub is_worker: bool,
    pub pin: Option<String>,
    /// A worker's queries. A task is its own only stage.
    pub stages: Vec<StageDemand>,
    pub outputs: Vec<(Destination, f64)>,
}

/// The traffic of one stage, in bytes a second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StageDemand {
    pub name: String,
    /// What its filters leave of the events that originate on this node.
    pub inflows: Vec<(TopicName, f64)>,
    /// It is known only where the stage has run for a while.
    pub outflow: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Destination {
    /// The owners of its records' users, who are everywhere.
    Users,
    Slot(Slot),
    /// It is logged where it is made, and goes on to the units that read this topic.
    Readers(TopicName),
}
