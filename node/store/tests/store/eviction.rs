//! Life under a memory cap.

use std::collections::BTreeMap;

use roost_model::Entry;
use roost_store::{Blocked, Flushed, Shortage, StoreOptions};

use crate::harness::{CLAIM, Node, describe, entry, options, place};

const CAP: usize = 100_000;

fn capped() -> StoreOptions {
    StoreOptions { memory_cap: Some(CAP), ..options() }
}

/// Replicated keys are never evicted, so this keeps the store wanting to evict.
fn nearly_full() -> Node {
    let node = Node::with(capped());
    node.set("all:ballast", &"x".repeat(CAP * 92 / 100));
    assert!(node.store.wants_eviction());
    node
}

#[test]
fn nothing_is_evicted_while_there_is_room() {
    let node = Node::with(capped());
    node.set("{u}:a", "x");
    node.ship();
    assert_eq!((node.store.wants_eviction(), node.evict()), (false, 0));
}

#[test]
fn the_least_recently_used_user_goes_whole_and_comes_back() {
    let mut node = nearly_full();
    ["{u}:a", "{u}:b", "{v}:a", "{v}:b", "{w}:a"].iter().for_each(|key| node.set(key, "x"));
    let queue = node.ship();
    node.now_ms += 1_000;
    node.get("{u}:b");
    node.peek("{w}:a");

    assert!(node.evict() > 0);
    assert_eq!(node.try_get("{v}:a"), Err(Blocked::NotLoaded(place("{v}"))));
    assert_eq!((node.store.usage().keys, node.store.usage().evicted_users), (4, 1));
    assert_eq!(node.get("{never seen}"), None);

    node.load_user(place("{v}").tag, &queue);
    assert_eq!((node.get("{v}:b").unwrap(), node.store.usage().evicted_users), ("x".into(), 0));
}

#[test]
fn one_unshipped_write_keeps_its_user_in_memory() {
    let node = nearly_full();
    node.set("{u}:a", "x");
    node.ship();
    node.set("{u}:b", "y");
    assert_eq!(node.evict(), 0);
    let mut generation = node.store.take_dirty(0);
    node.store.next_entries(&mut generation, 10, usize::MAX);
    assert_eq!(node.evict(), 0);
    node.store.finish(generation);
    assert!(node.evict() > 0);
    assert_eq!((node.peek("{u}:a"), node.get("all:ballast").is_some()), (None, true));
}

#[test]
fn an_evicted_users_feature_stays_until_it_is_shipped_and_no_load_needs_it() {
    let (node, tag) = (nearly_full(), place("{u}").tag);
    node.put_feature("{u}:f:n", Some("1")).unwrap();
    let read_early = node.ship();
    node.evict();
    node.put_feature("{u}:f:n", Some("2")).unwrap();
    assert_eq!(node.evict(), 0);

    assert!(node.store.begin_user_load(CLAIM, tag));
    node.ship();
    assert_eq!(node.evict(), 0);
    node.store.load_user(CLAIM, tag, &read_early);
    assert_eq!(node.peek("{u}:f:n").unwrap(), "2");

    node.store.end_user_load(CLAIM, tag, false);
    assert!(node.evict() > 0);
    assert_eq!(node.peek("{u}:f:n"), None);
}

#[test]
fn a_slot_larger_than_memory_warms_in_part_and_reads_back_whole() {
    let node = Node::warming(capped());
    let value = "x".repeat(500);
    let keys: Vec<_> = (0..1000).map(|at| format!("{{{}}}:{at}", at / 3)).collect();
    let mut master: Vec<Entry> = keys.iter().map(|key| entry(key, (1, 1), Some(&value))).collect();
    master.sort_by(|a, b| a.address().cmp(b.address()));
    master.chunks(50).for_each(|page| node.store.load_page(CLAIM, page));
    node.store.finish_warming(CLAIM);
    assert!(node.store.usage().evicted_users > 200);

    for key in &keys {
        if let Err(Blocked::NotLoaded(user)) = node.try_get(key) {
            node.load_user(user.tag, &master);
        }
        assert_eq!(node.get(key).as_ref(), Some(&value));
        node.evict();
        assert!(node.store.usage().bytes < CAP as u64);
    }
}

#[test]
fn a_warming_slot_is_not_evicted_from() {
    let node = nearly_full();
    node.store.open_slot(CLAIM, &[], false);
    node.load_user(place("{u}").tag, &[entry("{u}:a", (1, 1), Some("x"))]);
    assert_eq!(node.evict(), 0);
}

#[test]
fn far_over_the_cap_only_growth_is_refused() {
    let node = nearly_full();
    node.set("{u}:a", "xx");
    node.set("{u}:large", &"x".repeat(CAP / 4));
    assert_eq!(node.try_set("{u}:a", "xxx"), Err(Blocked::Full(Shortage::Memory)));
    assert_eq!(node.try_set("{u}:b", ""), Err(Blocked::Full(Shortage::Memory)));
    node.set("{u}:a", "yy");
    assert_eq!(node.send("delete all:unseen|delete {u}:large|"), "NOT_FOUND|DELETED|");
    node.set("{u}:b", "");
    assert!(!describe(&node.ship()).contains(&"all:unseen".into()));
}

#[test]
fn flush_all_reaches_evicted_users_and_ends_under_pressure() {
    let node = nearly_full();
    (0..20).for_each(|user| node.set(&format!("{{{user}}}"), "x"));
    let mut queue = node.ship();
    queue.retain(|entry| entry.address().place().is_some());
    while node.evict() > 0 {}
    assert_eq!(node.store.usage().evicted_users, 20);

    assert_eq!(node.store.flush_partition(0, node.now_ms), Ok(Flushed::InMemory));
    assert_eq!(node.store.flush_entries(CLAIM, &queue, node.now_ms), Ok(()));
    assert!(!node.store.is_shipped(node.store.gated_writes(0)));
    let deleted = node.ship();
    queue.retain(|live| !describe(&deleted).contains(&crate::harness::text(live.address().key())));
    assert_eq!((queue, node.store.usage().keys), (vec![], 1));
}

#[test]
fn more_keys_than_there_is_room_to_remember_all_read_back() {
    let (node, mut queue) = (Node::with(capped()), BTreeMap::<u32, Vec<Entry>>::new());
    let keys = Vec::from_iter((0..CAP / 4).map(|number| format!("key:{number}")));
    let load_if_absent = |key: &str, queue: &BTreeMap<u32, Vec<Entry>>| {
        if let Err(Blocked::NotLoaded(at)) = node.try_get(key) {
            node.load_user(at.tag, queue.get(&at.tag).map_or(&[], Vec::as_slice));
        }
    };
    for some in keys.chunks(20) {
        some.iter().for_each(|key| node.set(key, key));
        for entry in node.ship() {
            queue.entry(entry.address().place().unwrap().tag).or_default().push(entry);
        }
        node.store.evict(0, node.now_ms);
    }
    for key in keys.iter().step_by(7) {
        for (key, value) in [(key, Some(key)), (&format!("no-{key}"), None)] {
            load_if_absent(key, &queue);
            assert_eq!(node.get(key).as_ref(), value);
        }
        node.store.evict(0, node.now_ms);
        assert!(node.store.usage().bytes < CAP as u64);
    }
}
