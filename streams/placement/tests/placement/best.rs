//! On random small clusters, the placement is the best that trying every assignment finds.

use fastrand::Rng;
use roost_model::{Session, Slot};
use roost_streams_model::placement::Destination;

use crate::{World, demand, topic};

struct Case {
    loads: Vec<f64>,
    /// They need not obey the triangle inequality.
    round_trips: Vec<Vec<f64>>,
    owners: Vec<usize>,
    candidates: usize,
    is_worker: bool,
    pin: Option<usize>,
    /// By stage, then by node.
    inflows: Vec<Vec<f64>>,
    outflows: Vec<f64>,
    /// To users, to slot 0, and to a worker that is pinned to `reader`.
    outputs: [f64; 3],
    reader: usize,
}

impl Case {
    fn of_seed(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let (nodes, is_worker) = (random.usize(2..=6), random.u8(..4) > 0);
        let mut loads = Vec::from_iter((0..nodes).map(|node| node as f64 / 10.0));
        random.shuffle(&mut loads);
        let drawn = Vec::from_iter((0..36).map(|_| 0.1 + random.f64() * 20.0));
        let between =
            |a: usize, b: usize| if a == b { 0.0 } else { drawn[a.min(b) * 6 + a.max(b)] };
        let stages = if is_worker { random.usize(1..=3) } else { 1 };
        let rate =
            |random: &mut Rng| if random.bool() { 0.0 } else { 10f64.powf(random.f64() * 4.0) };
        Self {
            loads,
            round_trips: (0..nodes).map(|a| (0..nodes).map(|b| between(a, b)).collect()).collect(),
            owners: (0..nodes).chain((0..8).map(|_| random.usize(..nodes))).collect(),
            candidates: random.usize(1..=nodes),
            is_worker,
            pin: (is_worker && random.u8(..5) == 0).then(|| random.usize(..nodes)),
            inflows: (0..stages).map(|_| (0..nodes).map(|_| rate(random)).collect()).collect(),
            outflows: (0..stages).map(|_| rate(random)).collect(),
            outputs: [(); 3].map(|()| rate(random)),
            reader: random.usize(..nodes),
        }
    }

    /// The unit's home, and then its stages.
    fn placed(&self) -> Vec<usize> {
        let nodes = self.loads.len();
        let mut world = World::new(nodes, self.owners.iter().copied(), self.candidates);
        for node in 0..nodes {
            world.set_load(node, self.loads[node]);
            let mut reader = demand("reader", true, &[(0.0, 0.0)]);
            reader.pin = Some(format!("n{}", self.reader));
            let stages =
                self.inflows.iter().zip(&self.outflows).map(|(own, out)| (own[node], *out));
            let mut unit = demand("unit", self.is_worker, &Vec::from_iter(stages));
            let destinations = [
                Destination::Users,
                Destination::Slot(Slot(0)),
                Destination::Readers(topic("reader-in")),
            ];
            unit.outputs = destinations.into_iter().zip(self.outputs).collect();
            unit.pin = self.pin.map(|node| format!("n{node}"));
            let stats = world.stats(node);
            stats.round_trips_ms = (0..).map(Session).zip(self.round_trips[node].clone()).collect();
            stats.units = vec![reader, unit];
        }
        world.decide_after(0);
        world.nodes_of("unit")
    }

    fn cost(&self, nodes: &[usize]) -> f64 {
        let (home, trip) = (nodes[0], |a: usize, b: usize| self.round_trips[a][b]);
        let mut cost = self.outputs[1] * trip(home, self.owners[0])
            + self.outputs[2] * trip(home, self.reader);
        for owner in &self.owners {
            cost += self.outputs[0] / self.owners.len() as f64 * trip(home, *owner);
        }
        for (stage, inflows) in self.inflows.iter().enumerate() {
            let at = *nodes.get(1 + stage).unwrap_or(&home);
            cost +=
                inflows.iter().enumerate().map(|(node, bytes)| bytes * trip(node, at)).sum::<f64>();
            cost += self.outflows[stage] * trip(at, home);
        }
        cost
    }

    fn is_candidate(&self, node: usize) -> bool {
        let less_loaded = self.loads.iter().filter(|load| **load < self.loads[node]).count();
        self.pin.map_or(less_loaded < self.candidates, |pin| pin == node)
    }

    fn is_best(&self, placed: &[usize]) -> bool {
        let (nodes, places) = (self.loads.len(), placed.len() as u32);
        let digits =
            |number: usize| Vec::from_iter((0..places).map(|at| number / nodes.pow(at) % nodes));
        let all = (0..nodes.pow(places)).map(digits).filter(|it| self.is_candidate(it[0]));
        let least = all.map(|it| self.cost(&it)).fold(f64::MAX, f64::min);
        self.is_candidate(placed[0]) && self.cost(placed) <= least * (1.0 + 1e-9)
    }
}

#[test]
fn the_placement_is_the_brute_force_best_among_the_candidates() {
    let mut spread = 0;
    for seed in 0..3000 {
        let case = Case::of_seed(seed);
        let placed = case.placed();
        assert_eq!(placed.len(), if case.is_worker { 1 + case.inflows.len() } else { 1 });
        assert!(case.is_best(&placed), "seed {seed}: {placed:?}");
        spread += usize::from(placed.iter().any(|node| *node != placed[0]));
    }
    assert!(spread > 1000, "only {spread} have a query apart from its worker");
}

#[test]
fn a_placer_that_is_blind_to_one_cost_is_caught() {
    let blindfolds: [fn(&mut Case); 4] = [
        |case| case.outputs[2] = 0.0,
        |case| case.outflows.fill(0.0),
        |case| case.round_trips.iter_mut().for_each(|it| it.fill(1.0)),
        |case| case.candidates += 1,
    ];
    for blind in blindfolds {
        assert!((0..100).any(|seed| {
            let mut faulty = Case::of_seed(seed);
            blind(&mut faulty);
            !Case::of_seed(seed).is_best(&faulty.placed())
        }));
    }
}
