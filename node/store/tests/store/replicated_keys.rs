//! Keys that every node has.

use roost_model::Version;

use crate::harness::{Node, START_MS, describe, entry};

const NOW: u64 = START_MS * 1000;

#[test]
fn the_newest_write_wins() {
    let node = Node::new();
    node.set("all:a", "local");
    node.store.merge_replicated(&[entry("all:a", (NOW - 1, 9), Some("earlier"))], true);
    assert_eq!(node.get("all:a").unwrap(), "local");
    assert_eq!(node.ship()[0].record().version, Version { major: NOW, minor: 7 });
    node.store.merge_replicated(&[entry("all:a", (NOW, 8), None)], true);
    assert_eq!((node.get("all:a"), node.ship()), (None, vec![]));
}

#[test]
fn a_write_outranks_all_that_was_seen_even_on_a_slow_clock() {
    let mut node = Node::new();
    node.store.merge_replicated(&[entry("all:a", (NOW + 5_000_000, 9), Some("ahead"))], true);
    node.now_ms -= 1_000;
    node.set("all:a", "x");
    node.set("all:b", "x");
    let majors: Vec<_> = node.ship().iter().map(|entry| entry.record().version.major).collect();
    assert_eq!(majors, [NOW + 5_000_001, NOW + 5_000_002]);
}

#[test]
fn a_delete_wins_over_an_earlier_set_that_has_not_arrived() {
    let node = Node::new();
    assert_eq!(node.send("delete all:a|md all:b|md all:c C1|"), "NOT_FOUND|NF|NF|");
    node.store.merge_replicated(&[entry("all:a", (NOW - 1, 9), Some("earlier"))], true);
    assert_eq!(node.get("all:a"), None);
    assert_eq!(describe(&node.ship()), ["all:a", "all:b"]);
}

#[test]
fn a_tombstone_stays_until_the_master_holds_it() {
    let node = Node::new();
    node.set("all:a", "x");
    let value = node.ship();
    node.store.merge_replicated(&value, true);
    node.send("delete all:a|");
    let tombstone = node.ship();
    assert_eq!(node.sweep(), 0);
    node.store.merge_replicated(&value, true);
    node.store.merge_replicated(&tombstone, false);
    assert_eq!((node.get("all:a"), node.sweep()), (None, 0));
    node.store.merge_replicated(&tombstone, true);
    assert_eq!(node.sweep(), 1);
}

#[test]
fn a_reload_removes_only_what_the_backend_has_dropped() {
    let node = Node::new();
    ["all:queued", "all:mastered", "all:rewritten", "all:collected"]
        .iter()
        .for_each(|key| node.set(key, "x"));
    let shipped = node.ship();
    node.set("all:unshipped", "x");

    node.store.begin_replicated_reload();
    node.store.merge_replicated(&shipped[..1], false);
    node.store.merge_replicated(&shipped[1..2], true);
    node.set("all:rewritten", "y");
    node.ship();
    node.store.finish_replicated_reload();

    assert_eq!(node.get("all:collected"), None);
    assert_eq!(node.store.usage().keys, 4);
}

#[test]
fn a_delete_is_shipped_again_if_the_master_falls_back_to_an_older_value() {
    for has_seen_it_mastered in [true, false] {
        let node = Node::new();
        node.send("delete all:a|");
        let tombstone = node.ship();
        match has_seen_it_mastered {
            true => node.store.merge_replicated(&tombstone, true),
            false => node.store.begin_replicated_reload(),
        }
        node.store.merge_replicated(&[entry("all:a", (NOW - 1, 9), Some("late"))], true);
        node.store.finish_replicated_reload();
        assert_eq!((node.get("all:a"), node.ship()), (None, tombstone));
    }
}
