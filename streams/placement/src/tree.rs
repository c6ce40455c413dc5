//! The cheapest nodes for a tree of operators. A flow costs its bytes a second times the round trip
//! between its ends.

/// Indexes a [`Distances`].
pub type NodeId = usize;

/// Round trips in milliseconds, by both nodes.
pub type Distances = Vec<Vec<f64>>;

#[derive(Default)]
pub struct Operator {
    /// What it takes from, or gives to, nodes that do not depend on the placement.
    pub fixed: Vec<(NodeId, f64)>,
    pub feeders: Vec<Operator>,
    /// What it gives to the operator that it feeds.
    pub outflow: f64,
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub node: NodeId,
    /// Of all flows of it and its feeders.
    pub cost: f64,
    pub feeders: Vec<Assignment>,
}

impl Operator {
    /// The best with this operator on each of `nodes`, and its feeders on any of `hosts`.
    ///
    /// Once an operator's node is fixed its feeders do not affect each other, so each is solved once
    /// for every host.
    pub fn cheapest(
        &self,
        nodes: &[NodeId],
        hosts: &[NodeId],
        distances: &Distances,
    ) -> Vec<Assignment> {
        let options =
            Vec::from_iter(self.feeders.iter().map(|it| it.cheapest(hosts, hosts, distances)));
        let best_at = |&node: &NodeId| {
            let feeders = self.feeders.iter().zip(&options).filter_map(|(feeder, options)| {
                // A tie goes to the operator's own node, which needs no forwarding.
                let rank = |it: &Assignment| {
                    (it.cost + feeder.outflow * distances[it.node][node], it.node != node)
                };
                options.iter().min_by(|a, b| {
                    let (a, b) = (rank(a), rank(b));
                    a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
                })
            });
            self.assigned(node, feeders.cloned().collect(), distances)
        };
        nodes.iter().map(best_at).collect()
    }

    pub fn assigned(
        &self,
        node: NodeId,
        feeders: Vec<Assignment>,
        distances: &Distances,
    ) -> Assignment {
        let fixed = self.fixed.iter().map(|(other, bytes)| bytes * distances[*other][node]);
        let fed = self.feeders.iter().zip(&feeders);
        let fed = fed.map(|(feeder, at)| at.cost + feeder.outflow * distances[at.node][node]);
        Assignment { node, cost: fixed.chain(fed).fold(0.0, |sum, cost| sum + cost), feeders }
    }
}
