//! What a reply must wait for, and how queue shards are kept apart.

use roost_model::{Claim, Layout};
use roost_store::protocol::Request;
use roost_store::{Blocked, Shortage, StoreOptions};

use crate::harness::{CLAIM, Node, options, request};

const STALLED: Blocked = Blocked::Full(Shortage::Stalled);

/// The shard and generation that a command depends on.
fn dependency(node: &Node, command: &str) -> Result<Option<(u16, u64)>, Blocked> {
    let line = command.replace('|', "\r\n");
    let done = match request(line.as_bytes()) {
        Request::Key(op) => node.execute(&op, &mut Vec::new()),
        Request::Retrieve(all) => node.execute(&all.ops().next().unwrap(), &mut Vec::new()),
        _ => panic!("{command} names no key"),
    };
    Ok(done?.dependency.map(|it| (it.shard, it.generation)))
}

/// A node with two shards, and a user's key in each.
fn sharded(max_unshipped_bytes: usize) -> (Node, [String; 2]) {
    let layout = Layout { slots: 2, queue_shards: 2, ..Layout::default() };
    let node =
        Node::with(StoreOptions { layout: layout.clone(), max_unshipped_bytes, ..options() });
    let second = Claim { slot: roost_model::Slot(1), ..CLAIM };
    node.store.open_slot(second, &[], false);
    node.store.finish_warming(second);
    let is_in = |key: &String, slot| layout.place_of_key(key.as_bytes()).unwrap().slot.0 == slot;
    (node, [0, 1].map(|slot| (0..).map(|n| format!("{{{n}}}")).find(|it| is_in(it, slot)).unwrap()))
}

#[test]
fn every_command_that_shows_an_unshipped_write_depends_on_it() {
    let showing = [
        "get K|",
        "gets K|",
        "mg K v|",
        "mg K R9|",
        "add K 0 0 1|y|",
        "cas K 0 0 1 1|y|",
        "replace K 0 0 1|y|",
        "incr K 1|",
        "delete K|",
        "touch K 9|",
        "md K C1|",
        "ma K|",
    ];
    let writes = ["set K 0 0 1|x|", "set K 0 -1 1|x|", "set K 0 0 1|x|delete K|"];
    for key in ["{u}:a", "plain", "all:a"] {
        for (write, command) in writes.iter().flat_map(|it| showing.map(|command| (it, command))) {
            let node = Node::new();
            node.send(&write.replace('K', key));
            assert_eq!(
                dependency(&node, &command.replace('K', key)),
                Ok(Some((0, 1))),
                "{command}"
            );
        }
    }
}

#[test]
fn a_read_depends_on_nothing_that_is_shipped_absent_or_a_feature() {
    let node = Node::new();
    node.set("{u}:shipped", "x");
    node.ship();
    node.set("{u}:other", "x");
    node.put_feature("{u}:f:n", Some("1")).unwrap();
    for key in ["{u}:shipped", "{u}:absent", "{u}:f:n"] {
        assert_eq!(dependency(&node, &format!("get {key}|")), Ok(None), "{key}");
    }
    assert_eq!(dependency(&node, "add {u}:shipped 0 0 1|y|"), Ok(None));
}

#[test]
fn each_shard_counts_its_own_generations() {
    let (node, [first, second]) = sharded(usize::MAX);
    node.set(&second, "x");
    assert_eq!(node.ship(), []);
    assert_eq!(dependency(&node, &format!("set {first} 0 0 1|x|")), Ok(Some((0, 2))));
    assert_eq!(dependency(&node, &format!("get {second}|")), Ok(Some((1, 1))));
}

#[test]
fn a_stalled_shard_refuses_what_would_wait_and_no_other_does() {
    let (node, [healthy, stalled]) = sharded(usize::MAX);
    node.set(&stalled, "x");
    node.store.set_stalled(1, true);
    assert_eq!(node.try_set(&format!("{stalled}:new"), "x"), Err(STALLED));
    assert_eq!(node.try_get(&stalled), Err(STALLED));
    assert_eq!(node.try_get(&format!("{stalled}:new")), Ok(None));
    node.set(&healthy, "x");
    assert_eq!(node.get(&healthy).unwrap(), "x");
}

#[test]
fn a_shard_that_fills_the_unshipped_cap_leaves_the_others_their_share() {
    let (node, [healthy, stuck]) = sharded(1000);
    let full = |shard| Err(Blocked::Full(Shortage::Unshipped { shard }));
    node.set(&stuck, &"x".repeat(1000));
    assert_eq!(node.try_set(&stuck, "x"), full(1));
    node.set(&healthy, &"x".repeat(500));
    assert_eq!(node.try_set(&healthy, "x"), full(0));
}
