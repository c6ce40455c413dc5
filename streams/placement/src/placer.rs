//! When a unit is placed, among which nodes, and what is stored of the choice.

use std::collections::BTreeMap;

use roost_model::{Session, Table, version_after};
use roost_streams_model::placement::{NodeStats, Placed, Placements};

use crate::cluster::Cluster;
use crate::explain::{Reason, explain};
use crate::tree::{Assignment, NodeId, Operator};
use crate::unit::{Unit, units_in};

const OVERLOAD: f64 = 0.9;
/// Work leaves an overloaded node only for one with this much less load.
const MIN_LOAD_GAP: f64 = 0.2;
/// Loads closer than this count as equal, because they fluctuate.
const LOAD_STEP: f64 = 0.05;
/// A saving of less is not worth a replay.
const MIN_SAVING: f64 = 10.0;
/// How long to wait for every node to hear of a new unit, so that all can be candidates.
const CATALOG_WAIT_MS: u64 = 1000;
/// Every node that runs a worker hears of a new output slot before it applies.
const OUTPUT_NOTICE_MS: u64 = 5000;
const MAX_OUTPUT_SLOTS: usize = 32;
const KEEP_GONE_MS: u64 = 60_000;

#[derive(Clone, Copy)]
pub struct Policy {
    pub candidates: usize,
    /// How long a node is overloaded, or another place much cheaper, before work moves.
    pub patience_ms: u64,
}

/// Decides placements. It holds only timers, so a new one can take over at any time.
pub struct Placer {
    policy: Policy,
    overloaded_since: BTreeMap<Session, u64>,
    cheaper_since: BTreeMap<String, u64>,
    catalogs_differ_since: Option<u64>,
}

/// Whether the slot table alone shows that a unit must be placed again, or may start.
pub fn needs_placement(placed: &Placed, table: &Table) -> bool {
    let mut nodes = placed.stages.iter().chain([&placed.home]);
    placed.gone_ms.is_none()
        && (nodes.any(|node| table.slots_owned_by(*node) == 0)
            || placed.after.is_some_and(|node| table.member(node).is_none()))
}

/// Why a unit must be placed now.
struct Trigger {
    reason: Reason,
    /// The node that it must run on. Without one, the least loaded nodes are the candidates.
    home: Option<NodeId>,
}

impl Placer {
    pub fn new(policy: Policy) -> Self {
        let (overloaded_since, cheaper_since, catalogs_differ_since) = Default::default();
        Self { policy, overloaded_since, cheaper_since, catalogs_differ_since }
    }

    /// Returns the next version, if anything is to change. `reports` has the nodes that answered.
    pub fn decide(
        &mut self,
        old: &Placements,
        table: &Table,
        reports: &[(Session, NodeStats)],
        now_ms: u64,
    ) -> Option<Placements> {
        let cluster = Cluster::new(table, reports);
        let units = units_in(&cluster);
        self.note_loads(&cluster, now_ms);
        self.cheaper_since.retain(|name, _| units.contains_key(name.as_str()));
        let catalogs_agree = self.catalogs_agree(reports, now_ms);
        let mut next = Placements { version: version_after(old.version, now_ms), ..old.clone() };
        next.units.retain(|name, placed| {
            placed.after.take_if(|node| table.member(*node).is_none());
            let is_silent =
                cluster.id_of(placed.home).is_some_and(|it| cluster.nodes[it].stats.is_none());
            let is_gone = !units.contains_key(name.as_str()) && !is_silent;
            !is_gone || now_ms < *placed.gone_ms.get_or_insert(now_ms) + KEEP_GONE_MS
        });
        for (&name, unit) in &units {
            let (tree, hosts) = (unit.tree(&cluster, &units, &next), self.hosts(unit, &cluster));
            let trigger = self.trigger(unit, next.units.get(name), &tree, &hosts, &cluster, now_ms);
            let is_ready = |it: &Trigger| catalogs_agree || it.reason == Reason::NodeLeft;
            if let Some(Trigger { reason, home }) = trigger.filter(is_ready) {
                let candidates = home
                    .map_or_else(|| self.candidates(name, &hosts, &cluster, &next), |it| vec![it]);
                let hosts = [Vec::from_iter(home), hosts].concat();
                let options = tree.cheapest(&candidates, &hosts, &cluster.distances);
                // The first of equals is the least loaded.
                if let Some(chosen) = options.iter().min_by(|a, b| a.cost.total_cmp(&b.cost)) {
                    let explanation = explain(unit, &tree, &cluster, reason, &options, chosen);
                    store(&mut next, unit, chosen, explanation, &cluster);
                }
            }
            if let Some(placed) = next.units.get_mut(name).filter(|_| unit.demand.is_worker) {
                keep_output_at_home(placed, table, now_ms);
            }
        }
        (next.units != old.units).then_some(next)
    }

    fn note_loads(&mut self, cluster: &Cluster, now_ms: u64) {
        let answered =
            cluster.nodes.iter().filter(|node| node.stats.is_some() && node.is_staying());
        let least = answered.map(|node| node.load()).fold(f64::MAX, f64::min);
        let overloaded =
            cluster.nodes.iter().filter(|node| node.load() >= OVERLOAD.max(least + MIN_LOAD_GAP));
        let since = |session| (session, *self.overloaded_since.get(&session).unwrap_or(&now_ms));
        self.overloaded_since = overloaded.map(|node| since(node.member.session)).collect();
    }

    fn catalogs_agree(&mut self, reports: &[(Session, NodeStats)], now_ms: u64) -> bool {
        let differ =
            reports.windows(2).any(|it| it[0].1.catalog_version != it[1].1.catalog_version);
        self.catalogs_differ_since = differ.then(|| self.catalogs_differ_since.unwrap_or(now_ms));
        self.catalogs_differ_since.is_none_or(|since| since + CATALOG_WAIT_MS <= now_ms)
    }

    /// The nodes that may be given a part of it.
    fn hosts(&self, unit: &Unit, cluster: &Cluster) -> Vec<NodeId> {
        let able =
            unit.holders.iter().map(|it| it.0).filter(|node| cluster.nodes[*node].is_staying());
        let (overloaded, others): (Vec<_>, Vec<_>) =
            able.partition(|node| self.overloaded_since.contains_key(&cluster.session(*node)));
        if others.is_empty() { overloaded } else { others }
    }

    /// Among equally loaded nodes, those with fewer other units come first.
    fn candidates(
        &self,
        name: &str,
        hosts: &[NodeId],
        cluster: &Cluster,
        placements: &Placements,
    ) -> Vec<NodeId> {
        let mut hosts = hosts.to_vec();
        hosts.sort_by_cached_key(|&node| {
            let others =
                placements.units.iter().filter(|it| it.0 != name && it.1.gone_ms.is_none());
            let units = others.filter(|it| it.1.home == cluster.session(node)).count();
            ((cluster.nodes[node].load() / LOAD_STEP).round() as u64, units, cluster.name(node))
        });
        hosts.truncate(self.policy.candidates);
        hosts
    }

    /// Returns why the unit must move, if it must. A worker's memory is lost in a move, so only its
    /// queries move to save cost.
    fn trigger(
        &mut self,
        unit: &Unit,
        placed: Option<&Placed>,
        tree: &Operator,
        hosts: &[NodeId],
        cluster: &Cluster,
        now_ms: u64,
    ) -> Option<Trigger> {
        let demand = unit.demand;
        let staying =
            |session| cluster.id_of(session).filter(|node| cluster.nodes[*node].is_staying());
        let mut holders = unit.holders.iter().filter_map(|it| staying(cluster.session(it.0)));
        let pin = holders.find(|node| demand.pin.as_deref() == Some(cluster.name(*node)));
        let because = |reason, home: Option<NodeId>| Some(Trigger { reason, home: pin.or(home) });
        let Some(placed) = placed.filter(|it| it.gone_ms.is_none()) else {
            return because(Reason::New, None);
        };
        let holds_it = |node: &NodeId| {
            let own = |stats: &NodeStats| stats.units.iter().any(|it| it.name == demand.name);
            cluster.nodes[*node].stats.is_none_or(own)
        };
        let Some(home) = staying(placed.home).filter(holds_it) else {
            return because(Reason::NodeLeft, None);
        };
        if demand.is_worker && placed.revision != demand.revision {
            return because(Reason::Edited, None);
        }
        if pin.is_some_and(|pin| pin != home) {
            return because(Reason::PinIsBack, None);
        }
        let Some(stages) = placed.stages.iter().map(|it| staying(*it)).collect::<Option<Vec<_>>>()
        else {
            return because(Reason::NodeLeft, Some(home));
        };
        let movable = stages.iter().copied().chain(pin.is_none().then_some(home));
        for node in movable.filter(|node| !hosts.contains(node)) {
            let since = self.overloaded_since.get_mut(&cluster.session(node));
            if let Some(since) = since.filter(|since| **since + self.policy.patience_ms <= now_ms) {
                // One unit at a time, as it may be the whole cause.
                *since = now_ms;
                return because(Reason::Overloaded, Some(home).filter(|home| *home != node));
            }
        }
        let kept = demand.is_worker.then_some(home);
        let homes = kept.map_or_else(
            || self.candidates(&demand.name, hosts, cluster, &Placements::default()),
            |it| vec![it],
        );
        let distances = &cluster.distances;
        let upstreams = tree
            .upstreams
            .iter()
            .zip(stages)
            .map(|(it, node)| it.assigned(node, Vec::new(), distances));
        let cost = tree.assigned(home, upstreams.collect(), distances).cost;
        let is_much_cheaper =
            |it: &Assignment| it.cost <= cost / 2.0 && cost - it.cost >= MIN_SAVING;
        let since = self.cheaper_since.remove(&demand.name).unwrap_or(now_ms);
        if hosts.is_empty() || !tree.cheapest(&homes, hosts, distances).iter().any(is_much_cheaper)
        {
            return None;
        }
        if since + self.policy.patience_ms <= now_ms {
            return because(Reason::Cheaper, kept);
        }
        self.cheaper_since.insert(demand.name.clone(), since);
        None
    }
}

fn store(
    placements: &mut Placements,
    unit: &Unit,
    chosen: &Assignment,
    explanation: String,
    cluster: &Cluster,
) {
    let (home, old) = (cluster.session(chosen.node), placements.units.remove(&unit.demand.name));
    // A home that still waits for an earlier one has never started.
    let running = old.as_ref().map(|old| old.after.unwrap_or(old.home));
    let placed = Placed {
        home,
        term: old
            .as_ref()
            .filter(|old| old.home == home)
            .map_or(placements.version, |old| old.term),
        after: running.filter(|node| *node != home && cluster.id_of(*node).is_some()),
        revision: unit.demand.revision,
        stages: chosen.upstreams.iter().map(|it| cluster.session(it.node)).collect(),
        output_slots: old.map(|old| old.output_slots).unwrap_or_default(),
        gone_ms: None,
        explanation,
    };
    placements.units.insert(unit.demand.name.clone(), placed);
}

fn keep_output_at_home(placed: &mut Placed, table: &Table, now_ms: u64) {
    let own = table
        .assignments()
        .filter(|(_, it)| it.owner == Some(placed.home) && it.moving_to.is_none());
    let own = Vec::from_iter(own.map(|(slot, _)| slot));
    if let Some(slot) = own.first()
        && placed.output_slots.last().is_none_or(|(_, last)| !own.contains(last))
    {
        placed.output_slots.push(((now_ms + OUTPUT_NOTICE_MS) as i64, *slot));
        placed.output_slots.drain(..placed.output_slots.len().saturating_sub(MAX_OUTPUT_SLOTS));
    }
}
