//! Dirty keys, generations and versions.

use roost_model::Claim;
use roost_model::wire::KeyValue;
use roost_store::protocol::Request;
use roost_store::{Blocked, Shortage, StoreOptions};

use crate::harness::{CLAIM, Node, SLOT, START_MS, describe, entry, options, place, request};

#[test]
fn many_writes_to_a_key_ship_once() {
    let node = Node::new();
    for count in 1..=10_000 {
        assert_eq!(node.store.add(b"{u}:n", place("{u}"), 1, 0, START_MS), Ok(Some(count)));
    }
    assert!(node.store.unshipped_bytes() < 100);
    assert_eq!(describe(&node.ship()), ["{u}:n=10000"]);
    assert_eq!((node.store.unshipped_bytes(), node.ship()), (0, vec![]));
}

#[test]
fn a_write_during_shipping_ships_again() {
    let node = Node::new();
    node.set("{u}:a", "1");
    let mut generation = node.store.take_dirty(0);
    let sent = node.store.next_entries(&mut generation, 10, usize::MAX);
    node.set("{u}:a", "2");
    node.store.finish(generation);
    assert!(!node.store.is_shipped(node.store.gated_writes(0)));

    let next = node.ship();
    assert_eq!(describe(&next), ["{u}:a=2"]);
    assert!(next[0].record().version > sent[0].0.record().version);
    assert!(node.store.is_shipped(node.store.gated_writes(0)));
}

#[test]
fn a_key_written_without_pause_ships_in_every_generation() {
    let node = Node::new();
    node.set("{u}:a", "1");
    let mut generation = node.store.take_dirty(0);
    node.set("{u}:a", "2");
    let sent = node.store.next_entries(&mut generation, 10, usize::MAX);
    assert_eq!((sent[0].0.record().value, sent[0].1), (Some(&b"2"[..]), CLAIM.epoch));
}

#[test]
fn batches_keep_to_their_limits_and_always_advance() {
    let node = Node::new();
    ["a", "b", "c", "d"].iter().for_each(|key| node.set(key, "value"));
    let mut generation = node.store.take_dirty(0);
    let mut next = |entries, bytes| node.store.next_entries(&mut generation, entries, bytes).len();
    assert_eq!([next(2, 1000), next(9, 1), next(9, 1000), next(9, 1000)], [2, 1, 1, 0]);
}

#[test]
fn no_gate_waits_for_a_feature() {
    let node = Node::new();
    node.put_feature("{u}:f:n", Some("1")).unwrap();
    assert_eq!(
        (node.store.gated_writes(0).generation, node.store.all_writes(0).generation),
        (0, 1)
    );
    node.set("{u}:f:n", "2");
    assert_eq!(node.store.gated_writes(0).generation, 1);
}

#[test]
fn a_feature_that_has_not_changed_is_no_write() {
    let node = Node::new();
    node.put_feature("{u}:f:n", Some("1")).unwrap();
    node.ship();
    node.put_feature("{u}:f:n", Some("1")).unwrap();
    node.put_feature("{u}:f:none", None).unwrap();
    assert_eq!(node.ship(), []);
    node.put_feature("{u}:f:n", None).unwrap();
    assert_eq!(describe(&node.ship()), ["{u}:f:n"]);
}

#[test]
fn touch_keeps_the_token_and_takes_a_new_version() {
    let node = Node::new();
    node.set("{u}:a", "x");
    let (token, first) = (node.send("mg {u}:a c|"), node.ship());
    node.send("touch {u}:a 60|");
    let second = node.ship();
    assert_eq!(node.send("mg {u}:a c|"), token);
    assert!(second[0].record().version > first[0].record().version);
    assert_eq!(second[0].record().expires_at, START_MS + 60_000);
}

#[test]
fn deletes_and_expired_sets_ship_as_tombstones_of_their_time() {
    let node = Node::new();
    node.send("set {u}:a 0 0 1|x|delete {u}:a|set {u}:b 0 -1 1|x|");
    let shipped = node.ship();
    assert_eq!(describe(&shipped), ["{u}:a", "{u}:b"]);
    assert!(shipped.iter().all(|entry| entry.record().expires_at == START_MS));
    assert_eq!(node.store.usage().keys, 0);
}

#[test]
fn flags_expiry_and_staleness_reach_the_next_owner() {
    let (old, new) = (Node::new(), Node::warming(StoreOptions { seed: 2, ..options() }));
    let (key, value) = (b"{u}:a".to_vec(), b"x".to_vec());
    let pair = KeyValue { key, value, flags: 9, expires_at: START_MS + 8_000 };
    old.store.put(&pair, START_MS).unwrap();
    old.send("md {u}:a I|");
    new.load_user(place("{u}").tag, &old.ship());
    assert_eq!(new.send("mg {u}:a f t v|"), "VA 1 f9 t8 X W|x|");
    let token =
        |node: &Node| node.store.peek(b"{u}:a", place("{u}"), START_MS, |item| item.unwrap().cas);
    assert_ne!(token(&new), token(&old));
}

#[test]
fn writes_are_refused_at_the_unshipped_cap_and_leave_no_trace() {
    let node = Node::with(StoreOptions { max_unshipped_bytes: 1000, ..options() });
    node.set("{u}:a", "");
    node.set("{u}:a", &"x".repeat(1000));
    let full = Blocked::Full(Shortage::Unshipped { shard: 0 });
    assert_eq!(node.try_set("b", "y"), Err(full));

    let Request::Key(op) = request(b"mg {u}:a v T5\r\n") else { panic!() };
    let mut out = b"earlier".to_vec();
    assert_eq!((node.execute(&op, &mut out), &out[..]), (Err(full), &b"earlier"[..]));
    assert_eq!(node.send("mg {u}:a t|mg b|"), "HD t-1|EN|");
    assert_eq!(node.put_feature("{u}:f:n", Some("1")), Ok(()));

    node.ship();
    node.set("b", "y");
}

#[test]
fn a_value_that_grows_and_shrinks_is_counted_at_its_size() {
    let node = Node::new();
    node.set("a", "x");
    let before = node.store.unshipped_bytes();
    node.set("a", &"x".repeat(501));
    assert_eq!(node.store.unshipped_bytes(), before + 500);
    node.set("a", "x");
    assert_eq!(node.store.unshipped_bytes(), before);
}

#[test]
fn a_frozen_slot_refuses_operations_and_still_ships() {
    let node = Node::new();
    node.set("{u}:a", "x");
    node.store.freeze_slot(SLOT);
    assert_eq!(node.try_get("{u}:a"), Err(Blocked::NotHeld(SLOT)));
    assert_eq!(node.try_set("{u}:a", "y"), Err(Blocked::NotHeld(SLOT)));
    assert_eq!(node.put_feature("{u}:f:n", Some("1")), Err(Blocked::NotHeld(SLOT)));
    assert_eq!(node.flush_all(), Ok(()));
    assert_eq!(node.peek("{u}:a").unwrap(), "x");
    assert_eq!(describe(&node.ship()), ["{u}:a=x"]);
}

#[test]
fn a_slot_that_comes_back_holds_and_ships_nothing_of_its_past() {
    let node = Node::new();
    node.send("set {u}:a 0 0 3|old|set {u}:b 0 0 3|old|");
    let dropped = node.store.drop_slot(SLOT);
    assert_eq!(node.store.usage(), Default::default());
    std::thread::spawn(move || drop(dropped)).join().unwrap();

    let claim = Claim { epoch: 7, ..CLAIM };
    node.store.open_slot(claim, &[], false);
    node.store.load_page(claim, &[entry("{u}:a", (6, 1), Some("new"))]);
    node.store.finish_warming(claim);
    assert_eq!(node.send("get {u}:a {u}:b|"), "VALUE {u}:a 0 3|new|END|");
    assert_eq!((node.ship(), node.store.unshipped_bytes()), (vec![], 0));
    assert_eq!(node.put_feature("{u}:f:n", Some("1")), Err(Blocked::NotHeld(SLOT)));
}

#[test]
fn after_a_gap_everything_ships_again_unchanged_and_ungated() {
    let node = Node::new();
    node.send("set {u}:a 0 0 1|x|set {u}:b 0 -1 1|x|set c 0 0 1|x|");
    let (first, gated) = (node.ship(), node.store.gated_writes(0).generation);
    (0..node.store.partitions()).for_each(|partition| node.store.relist_partition(partition));
    assert_eq!(node.store.gated_writes(0).generation, gated);
    assert_eq!(node.store.all_writes(0).generation, gated + 1);
    assert_eq!(node.store.dependency_on(b"{u}:a", place("{u}")), None);
    let second = node.ship();
    assert!(second.len() == 3 && first.iter().all(|entry| second.contains(entry)));
}

#[test]
fn one_seed_gives_one_history() {
    let history = |seed| {
        let node = Node::with(StoreOptions { seed, hash_seed: seed, ..options() });
        (0..200).for_each(|user| node.set(&format!("{{{user}}}"), "x"));
        node.ship();
        node.flush_all().unwrap();
        node.ship()
    };
    assert_eq!(history(3), history(3));
    assert_ne!(history(3), history(4));
}
