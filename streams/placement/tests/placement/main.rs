//! The placer through its public API.
#![allow(clippy::unwrap_used)]

mod best;
mod moves;

use roost_model::{Assignment, Member, Session, Table, TopicName};
use roost_placement::{Placer, Policy};
use roost_streams_model::placement::{Demand, NodeStats, Placed, Placements, StageDemand, Usage};

const PATIENCE_MS: u64 = 30_000;

/// Node `i` has the session `i`, and the name `ni`.
struct World {
    table: Table,
    reports: Vec<(Session, NodeStats)>,
    placer: Placer,
    placements: Placements,
    now_ms: u64,
}

impl World {
    /// Takes each slot's owner.
    fn new(nodes: usize, owners: impl Iterator<Item = usize>, candidates: usize) -> Self {
        let member = |id| Member {
            session: Session(id as u64),
            name: format!("n{id}"),
            address: String::new(),
        };
        let slot = |id| Assignment { owner: Some(Session(id as u64)), ..Assignment::default() };
        Self {
            table: Table {
                version: 1,
                members: (0..nodes).map(member).collect(),
                slots: owners.map(slot).collect(),
            },
            reports: (0..nodes as u64).map(|id| (Session(id), NodeStats::default())).collect(),
            placer: Placer::new(Policy { candidates, patience_ms: PATIENCE_MS }),
            placements: Placements::default(),
            now_ms: 1,
        }
    }

    fn stats(&mut self, node: usize) -> &mut NodeStats {
        &mut self.reports.iter_mut().find(|it| it.0 == Session(node as u64)).unwrap().1
    }

    fn set_load(&mut self, node: usize, cpu: f64) {
        self.stats(node).usage = Usage { cpu, ..Usage::default() };
    }

    /// Says whether anything changed.
    fn decide_after(&mut self, ms: u64) -> bool {
        self.now_ms += ms;
        let next = self.placer.decide(&self.placements, &self.table, &self.reports, self.now_ms);
        next.map(|next| self.placements = next).is_some()
    }

    fn placed(&self, name: &str) -> &Placed {
        &self.placements.units[name]
    }

    /// Its home, and then its stages.
    fn nodes_of(&self, name: &str) -> Vec<usize> {
        let placed = self.placed(name);
        [placed.home].iter().chain(&placed.stages).map(|it| it.0 as usize).collect()
    }
}

fn topic(name: &str) -> TopicName {
    TopicName::parse(name).unwrap()
}

/// Each stage is its inflow on one node, and its outflow.
fn demand(name: &str, is_worker: bool, stages: &[(f64, f64)]) -> Demand {
    let stage = |&(inflow, outflow): &(f64, f64)| StageDemand {
        name: "q".into(),
        inflows: vec![(topic(&format!("{name}-in")), inflow)],
        outflow: Some(outflow),
    };
    Demand {
        name: name.into(),
        is_worker,
        stages: stages.iter().map(stage).collect(),
        ..Demand::default()
    }
}
