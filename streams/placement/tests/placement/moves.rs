//! When a unit moves, and when it stays.

use roost_model::{Session, Slot};
use roost_placement::needs_placement;

use crate::{PATIENCE_MS, World, demand};

impl World {
    /// Three nodes, and units whose events all originate on node 1.
    fn with(units: &[(&str, bool)]) -> Self {
        let mut world = World::new(3, 0..3, 3);
        world.send_from(1, units);
        world.decide_after(0);
        world
    }

    fn send_from(&mut self, source: u64, units: &[(&str, bool)]) {
        for (node, stats) in &mut self.reports {
            let stage = [(if node.0 == source { 1000.0 } else { 0.0 }, 10.0)];
            stats.units =
                units.iter().map(|(name, is_worker)| demand(name, *is_worker, &stage)).collect();
        }
    }

    fn kill(&mut self, node: u64) {
        self.table.members.retain(|it| it.session.0 != node);
        self.reports.retain(|it| it.0.0 != node);
        self.table.slots[node as usize].owner = Some(self.table.members[0].session);
    }
}

#[test]
fn a_unit_leaves_a_dead_node_at_once_but_not_a_silent_one() {
    let mut world = World::with(&[("w", true)]);
    assert_eq!(world.nodes_of("w"), [1, 1]);
    world.reports.remove(1);
    assert!(!world.decide_after(10 * PATIENCE_MS));
    world.kill(1);
    assert!(needs_placement(world.placed("w"), &world.table));
    world.decide_after(0);
    let placed = world.placed("w");
    assert_eq!((world.nodes_of("w"), placed.after), (vec![0, 0], None));
    let output_slots =
        [0, 60_000].map(|later| placed.output_slot_at((world.now_ms + later) as i64));
    assert_eq!(output_slots, [Some(Slot(1)); 2], "the slot came along");
}

#[test]
fn an_overloaded_node_gives_up_one_unit_at_a_time_and_is_waited_for() {
    let mut world = World::with(&[("a", true), ("b", false)]);
    (0..3).for_each(|node| world.set_load(node, 0.95));
    assert!(!world.decide_after(1) && !world.decide_after(PATIENCE_MS), "no node has room");
    world.set_load(2, 0.3);
    assert!(!world.decide_after(1) && !world.decide_after(PATIENCE_MS - 1));
    world.decide_after(1);
    assert_eq!((world.nodes_of("a"), world.nodes_of("b")), (vec![2, 2], vec![1]));
    let placed = world.placed("a");
    assert_eq!(placed.after, Some(Session(1)));
    let output_slots =
        [0, 60_000].map(|later| placed.output_slot_at((world.now_ms + later) as i64));
    assert_eq!(output_slots, [Some(Slot(1)), Some(Slot(2))]);
    world.decide_after(PATIENCE_MS);
    assert_eq!(world.nodes_of("b"), [2]);
    assert!(world.placed("b").explanation.contains("stayed overloaded"));
    world.kill(2);
    world.set_load(0, 0.1);
    world.decide_after(1);
    assert_eq!((world.nodes_of("b"), world.placed("b").after), (vec![0], Some(Session(1))));
}

#[test]
fn when_the_traffic_moves_a_task_and_a_workers_query_follow_it() {
    let units = [("task", false), ("worker", true)];
    let mut world = World::with(&units);
    world.send_from(2, &units);
    assert!(!world.decide_after(1) && !world.decide_after(PATIENCE_MS - 1));
    world.decide_after(1);
    assert_eq!((world.nodes_of("task"), world.nodes_of("worker")), (vec![2], vec![1, 2]));
}

#[test]
fn a_pinned_worker_runs_elsewhere_only_while_its_node_is_away() {
    let mut world = World::new(3, 0..3, 3);
    world.send_from(1, &[("w", true)]);
    (0..3).for_each(|node| world.stats(node).units[0].pin = Some("n2".into()));
    world.decide_after(0);
    assert_eq!(world.nodes_of("w"), [2, 1]);
    let (table, reports) = (world.table.clone(), world.reports.clone());
    world.kill(2);
    world.decide_after(0);
    assert!(world.placed("w").explanation.contains("pinned to n2, which is away"));
    (world.table, world.reports) = (table, reports);
    world.decide_after(0);
    assert_eq!((world.nodes_of("w"), world.placed("w").after), (vec![2, 1], Some(Session(1))));
}

#[test]
fn new_units_wait_until_all_have_heard_and_spread_when_nothing_flows() {
    let mut world = World::new(3, 0..3, 3);
    world.send_from(9, &[("a", true), ("b", false), ("c", true)]);
    world.stats(0).catalog_version = 1;
    assert!(!world.decide_after(0));
    world.decide_after(1000);
    assert_eq!(["a", "b", "c"].map(|name| world.nodes_of(name)[0]), [0, 1, 2]);
    world.send_from(9, &[]);
    world.decide_after(0);
    world.decide_after(60_000);
    assert!(world.placements.units.is_empty());
}
