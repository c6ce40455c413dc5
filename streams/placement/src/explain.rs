//! A choice as people read it.

use crate::cluster::Cluster;
use crate::tree::{Assignment, Operator};
use crate::unit::Unit;

/// The most lines of a list, so that the stored text does not grow with the cluster.
const MAX_SHOWN: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    New,
    Edited,
    NodeLeft,
    PinIsBack,
    Overloaded,
    Cheaper,
}

impl Reason {
    fn text(self) -> &'static str {
        match self {
            Self::New => "it was new",
            Self::Edited => "it was edited",
            Self::NodeLeft => "a node that ran it had left",
            Self::PinIsBack => "the node that it is pinned to was back",
            Self::Overloaded => "a node that ran it stayed overloaded",
            Self::Cheaper => "another placement stayed at half the cost or less",
        }
    }
}

pub fn explain(
    unit: &Unit,
    tree: &Operator,
    cluster: &Cluster,
    reason: Reason,
    options: &[Assignment],
    chosen: &Assignment,
) -> String {
    let (home, stages) = (cluster.name(chosen.node), &unit.demand.stages);
    let pin = match unit.demand.pin.as_deref() {
        Some(pin) if pin == home => " It is pinned there.".into(),
        Some(pin) => format!(" It is pinned to {pin}, which is away."),
        None => String::new(),
    };
    let mut lines = vec![format!("Placed on {home}, when {}.{pin}", reason.text())];
    lines.push(
        "Candidates, least loaded first. Cost is bytes a second times round trip in ms:".into(),
    );
    let width = options.iter().map(|it| cluster.name(it.node).len()).max().unwrap_or(0);
    for Assignment { node, cost, upstreams } in options.iter().take(MAX_SHOWN) {
        let queries = stages
            .iter()
            .zip(upstreams)
            .map(|(it, at)| format!("  {} on {}", it.name, cluster.name(at.node)));
        lines.push(format!(
            "  {:width$}  load {:>3.0}%  cost {cost:>9.0}{}{}",
            cluster.name(*node),
            cluster.nodes[*node].load() * 100.0,
            String::from_iter(queries),
            if *node == chosen.node { "  (chosen)" } else { "" },
        ));
    }
    let mut flows = Vec::new();
    for (index, stage) in stages.iter().enumerate() {
        let at = cluster.name(chosen.upstreams.get(index).unwrap_or(chosen).node);
        for (node, own) in
            unit.holders.iter().filter_map(|(node, it)| Some((node, it.stages.get(index)?)))
        {
            let (from, query) = (cluster.name(*node), &stage.name);
            let way = |topic| format!("{topic}, filtered on {from} -> {query} on {at}");
            flows.extend(own.inflows.iter().map(|(topic, bytes)| (*bytes, way(topic))));
        }
        let rows = tree.upstreams.get(index).map(|query| query.outflow);
        flows.extend(
            rows.map(|bytes| (bytes, format!("{} on {at} -> the worker on {home}", stage.name))),
        );
    }
    let outputs =
        tree.fixed.iter().skip(if unit.demand.is_worker { 0 } else { unit.holders.len() });
    for (node, bytes) in outputs {
        flows.push((*bytes, format!("output on {home} -> {}", cluster.name(*node))));
    }
    flows.retain(|(bytes, _)| *bytes >= 0.5);
    flows.sort_by(|a, b| b.0.total_cmp(&a.0));
    lines.push(
        if flows.is_empty() { "No events were flowing." } else { "Largest flows then:" }.into(),
    );
    lines.extend(
        flows.iter().take(MAX_SHOWN).map(|(bytes, way)| format!("  {bytes:>9.0} B/s  {way}")),
    );
    lines.join("\n")
}
