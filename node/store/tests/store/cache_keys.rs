//! Keys that are never shipped, and go when memory is short.

use roost_store::{Blocked, Shortage, StoreOptions};

use crate::harness::{CLAIM, Node, SLOT, options};

const CAP: usize = 100_000;

fn capped() -> Node {
    Node::with(StoreOptions { memory_cap: Some(CAP), ..options() })
}

#[test]
fn a_cache_key_needs_nothing_of_the_backend() {
    let node = Node::warming(options());
    node.store.set_stalled(0, true);
    node.store.set_backend_full(0, true);
    assert_eq!(
        node.send("add cache:n 0 0 1|1|incr cache:n 2|add cache:n 0 0 1|1|"),
        "STORED|3|NOT_STORED|"
    );
    assert_eq!((node.ship(), node.store.unshipped_bytes()), (vec![], 0));
    node.store.relist_partition(0);
    assert_eq!(node.ship(), vec![]);
}

#[test]
fn it_stays_behind_when_its_slot_moves() {
    let node = Node::new();
    assert!(node.store.keep_changes(CLAIM));
    node.set("cache:page", "x");
    node.store.freeze_slot(SLOT);
    assert_eq!(node.try_get("cache:page"), Err(Blocked::NotHeld(SLOT)));
    assert_eq!(node.store.take_changes(CLAIM), Some(vec![]));
    node.store.drop_slot(SLOT);
    assert_eq!(node.store.usage(), Default::default());
}

#[test]
fn cache_keys_leave_room_for_others_and_go_before_users() {
    let (mut node, page) = (capped(), "x".repeat(1000));
    node.set("{ann}:cart", "tea");
    node.ship();
    let pages = (0..).take_while(|number| {
        node.now_ms += 1000;
        node.try_set(&format!("cache:{number}"), &page).is_ok()
    });
    let last = format!("cache:{}", pages.last().unwrap());
    assert_eq!(node.try_set("cache:more", &page), Err(Blocked::Full(Shortage::Memory)));
    node.set("{ann}:note", "x");
    node.ship();

    while node.evict() > 0 {}
    let usage = node.store.usage();
    assert!(usage.evicted_users == 0 && usage.cache_evictions > 0 && !node.store.wants_eviction());
    assert_eq!((node.get("cache:0"), node.get(&last)), (None, Some(page)));
}

#[test]
fn a_few_stay_while_users_can_go_and_none_once_memory_is_full() {
    let node = capped();
    node.set("cache:page", "x");
    node.set("{ann}:cart", &"x".repeat(CAP * 92 / 100));
    node.ship();
    assert!(node.evict() > 0 && node.get("cache:page").is_some());
    node.set("all:ballast", &"x".repeat(CAP));
    assert!(node.evict() > 0 && node.get("cache:page").is_none());
}

#[test]
fn dead_ones_are_swept() {
    let mut node = Node::new();
    node.send("set cache:a 0 1 1|x|set cache:b 0 0 1|x|delete cache:b|");
    node.now_ms += 2000;
    node.store.sweep_unstored(0, node.now_ms);
    assert_eq!(node.store.usage(), Default::default());
}
