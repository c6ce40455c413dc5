//! The nodes as their latest reports show them.

use roost_model::{Member, Session, Table};
use roost_streams_model::placement::NodeStats;

use crate::tree::{Distances, NodeId};

/// The round trip between two nodes of which neither has measured the other.
const ASSUMED_ROUND_TRIP_MS: f64 = 1.0;

pub struct Node<'s> {
    pub member: &'s Member,
    /// The node's report, or `None` if it did not answer.
    pub stats: Option<&'s NodeStats>,
    pub slots: usize,
}

impl Node<'_> {
    pub fn load(&self) -> f64 {
        self.stats.map_or(0.0, |stats| stats.usage.load())
    }

    /// Whether the node takes work. One that is drained or leaving does not.
    pub fn is_staying(&self) -> bool {
        self.slots > 0 && self.stats.is_none_or(|stats| !stats.is_leaving)
    }
}

pub struct Cluster<'s> {
    pub table: &'s Table,
    pub nodes: Vec<Node<'s>>,
    pub distances: Distances,
}

impl<'s> Cluster<'s> {
    pub fn new(table: &'s Table, reports: &'s [(Session, NodeStats)]) -> Self {
        let nodes = Vec::from_iter(table.members.iter().map(|member| Node {
            member,
            stats: reports.iter().find(|it| it.0 == member.session).map(|it| &it.1),
            slots: table.slots_owned_by(member.session),
        }));
        let measured = |from: &Node, to: &Node| {
            from.stats?.round_trips_ms.iter().find(|it| it.0 == to.member.session).map(|it| it.1)
        };
        let between = |a: &Node, b: &Node| match (measured(a, b), measured(b, a)) {
            _ if a.member == b.member => 0.0,
            (Some(there), Some(back)) => there.min(back),
            (there, back) => there.or(back).unwrap_or(ASSUMED_ROUND_TRIP_MS),
        };
        let distances =
            nodes.iter().map(|a| nodes.iter().map(|b| between(a, b)).collect()).collect();
        Self { table, nodes, distances }
    }

    pub fn id_of(&self, session: Session) -> Option<NodeId> {
        self.nodes.iter().position(|node| node.member.session == session)
    }

    pub fn session(&self, node: NodeId) -> Session {
        self.nodes[node].member.session
    }

    pub fn name(&self, node: NodeId) -> &str {
        &self.nodes[node].member.name
    }
}
