//! A worker or task as all nodes' reports together show it, and its flows as a tree of operators.

use std::collections::BTreeMap;

use roost_model::TopicName;
use roost_streams_model::placement::{Demand, Destination, Placements};

use crate::cluster::Cluster;
use crate::tree::{NodeId, Operator};

pub struct Unit<'s> {
    /// The unit as the node with the newest catalog reports it.
    pub demand: &'s Demand,
    /// The nodes that hold that revision, and so could run it.
    pub holders: Vec<(NodeId, &'s Demand)>,
}

pub type Units<'s> = BTreeMap<&'s str, Unit<'s>>;

pub fn units_in<'s>(cluster: &Cluster<'s>) -> Units<'s> {
    let answers = cluster.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.stats?)));
    let mut answers = Vec::from_iter(answers);
    answers.sort_by_key(|(_, stats)| u64::MAX - stats.catalog_version);
    let mut units = Units::new();
    for (id, stats) in answers {
        for demand in &stats.units {
            let unit = units.entry(&demand.name).or_insert(Unit { demand, holders: Vec::new() });
            if unit.demand.revision == demand.revision && unit.demand.is_worker == demand.is_worker
            {
                unit.holders.push((id, demand));
            }
        }
    }
    units
}

impl Unit<'_> {
    /// Builds the tree of operators. Its root is the worker, fed by its queries, or else the task.
    pub fn tree(&self, cluster: &Cluster, units: &Units, placements: &Placements) -> Operator {
        let mut stages = (0..self.demand.stages.len()).map(|index| self.stage(index));
        let mut root = match self.demand.is_worker {
            true => Operator { upstreams: stages.collect(), ..Operator::default() },
            false => stages.next().unwrap_or_default(),
        };
        for (index, (destination, _)) in self.demand.outputs.iter().enumerate() {
            let reported = self.holders.iter().filter_map(|(_, own)| own.outputs.get(index));
            let bytes = reported.map(|it| it.1).fold(0.0, f64::max);
            let shares = match destination {
                Destination::Users => {
                    let share = |slots| slots as f64 / cluster.table.slots.len() as f64;
                    cluster.nodes.iter().map(|node| share(node.slots)).enumerate().collect()
                }
                Destination::Slot(slot) => {
                    let owner = cluster.table.owner(*slot).and_then(|it| cluster.id_of(it.session));
                    Vec::from_iter(owner.map(|node| (node, 1.0)))
                }
                Destination::Readers(topic) => readers(topic, cluster, units, placements),
            };
            root.fixed.extend(shares.into_iter().map(|(node, share)| (node, bytes * share)));
        }
        root
    }

    /// Until it has been measured, it is taken to give as much as it gets.
    fn stage(&self, index: usize) -> Operator {
        let own =
            || self.holders.iter().filter_map(|(node, it)| Some((*node, it.stages.get(index)?)));
        let fixed =
            Vec::from_iter(own().map(|(node, it)| (node, it.inflows.iter().map(|it| it.1).sum())));
        let measured = own().filter_map(|(_, it)| it.outflow).reduce(f64::max);
        let outflow = measured.unwrap_or_else(|| fixed.iter().map(|it| it.1).sum());
        Operator { fixed, upstreams: Vec::new(), outflow }
    }
}

/// Subscribers read from the backend, and per-user tasks where an event is logged. Neither depends
/// on the placement.
fn readers(
    topic: &TopicName,
    cluster: &Cluster,
    units: &Units,
    placements: &Placements,
) -> Vec<(NodeId, f64)> {
    let mut nodes = Vec::new();
    for (name, placed) in &placements.units {
        let stages = units.get(name.as_str()).into_iter().flat_map(|unit| &unit.demand.stages);
        for (index, _) in
            stages.enumerate().filter(|it| it.1.inflows.iter().any(|it| it.0 == *topic))
        {
            nodes.extend(cluster.id_of(*placed.stages.get(index).unwrap_or(&placed.home)));
        }
    }
    nodes.into_iter().map(|node| (node, 1.0)).collect()
}
