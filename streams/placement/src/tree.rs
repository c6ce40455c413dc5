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
    pub upstreams: Vec<Operator>,
    /// What it gives to the operator that it feeds.
    pub outflow: f64,
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub node: NodeId,
    /// The cost of all flows of this operator and those upstream of it.
    pub cost: f64,
    pub upstreams: Vec<Assignment>,
}

impl Operator {
    /// Returns the cheapest assignment with this operator on each of `nodes`.
    ///
    /// Once its node is fixed, its upstream operators do not affect each other. So each is solved once
    /// for every one of `hosts`.
    pub fn cheapest(
        &self,
        nodes: &[NodeId],
        hosts: &[NodeId],
        distances: &Distances,
    ) -> Vec<Assignment> {
        let options =
            Vec::from_iter(self.upstreams.iter().map(|it| it.cheapest(hosts, hosts, distances)));
        let best_at = |&node: &NodeId| {
            let upstreams =
                self.upstreams.iter().zip(&options).filter_map(|(upstream, options)| {
                    // A tie goes to the operator's own node, which needs no forwarding.
                    let rank = |it: &Assignment| {
                        (it.cost + upstream.outflow * distances[it.node][node], it.node != node)
                    };
                    options.iter().min_by(|a, b| {
                        let (a, b) = (rank(a), rank(b));
                        a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
                    })
                });
            self.assigned(node, upstreams.cloned().collect(), distances)
        };
        nodes.iter().map(best_at).collect()
    }

    pub fn assigned(
        &self,
        node: NodeId,
        upstreams: Vec<Assignment>,
        distances: &Distances,
    ) -> Assignment {
        let fixed = self.fixed.iter().map(|(other, bytes)| bytes * distances[*other][node]);
        let fed = self.upstreams.iter().zip(&upstreams);
        let fed = fed.map(|(upstream, at)| at.cost + upstream.outflow * distances[at.node][node]);
        Assignment { node, cost: fixed.chain(fed).fold(0.0, |sum, cost| sum + cost), upstreams }
    }
}
