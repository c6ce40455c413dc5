//! Warming a slot, loading single users, and sweeping.

use roost_model::{Claim, UserId};
use roost_store::{Blocked, Store};

use crate::harness::{CLAIM, Node, SLOT, START_MS, describe, entry, options, place, text};

#[test]
fn a_slot_never_opened_is_not_held() {
    let read = Store::new(options()).read(b"{u}", place("{u}"), START_MS, |_| ());
    assert_eq!(read, Err(Blocked::NotHeld(SLOT)));
}

#[test]
fn a_warming_slot_serves_only_users_loaded_on_demand() {
    let node = Node::warming(options());
    node.store.load_page(CLAIM, &[entry("{u}:a", (1, 1), Some("x"))]);
    assert_eq!(node.try_get("{u}:a"), Err(Blocked::NotLoaded(place("{u}"))));
    assert_eq!(node.peek("{u}:a").unwrap(), "x");
    assert_eq!(node.flush_all(), Err(Blocked::NotHeld(SLOT)));

    node.load_user(place("{v}").tag, &[]);
    assert_eq!(node.get("{v}:a"), None);
    assert!(!node.store.begin_user_load(CLAIM, place("{v}").tag));

    node.store.finish_warming(CLAIM);
    assert_eq!((node.get("{u}:a").unwrap(), node.get("{never}")), ("x".into(), None));
    assert_eq!(node.ship(), []);
}

#[test]
fn a_load_that_failed_leaves_the_user_unloaded() {
    let (node, user) = (Node::warming(options()), place("{u}"));
    assert!(node.store.begin_user_load(CLAIM, user.tag));
    node.store.end_user_load(CLAIM, user.tag, false);
    assert_eq!(node.try_set("{u}:a", "x"), Err(Blocked::NotLoaded(user)));
}

#[test]
fn the_newer_version_wins_whichever_comes_first() {
    let node = Node::warming(options());
    let queue = [entry("{u}:a", (2, 1), None), entry("{u}:b", (1, 1), Some("old"))];
    let master = [entry("{u}:a", (1, 9), Some("old")), entry("{u}:b", (1, 2), Some("new"))];
    node.store.load_page(CLAIM, &queue);
    assert_eq!(node.sweep(), 0);
    node.store.load_page(CLAIM, &master);
    node.store.finish_warming(CLAIM);
    assert_eq!(node.send("get {u}:a {u}:b|"), "VALUE {u}:b 0 3|new|END|");
    assert_eq!(node.sweep(), 1);
}

#[test]
fn a_late_page_does_not_undo_a_delete() {
    let node = Node::warming(options());
    let page = [entry("{u}:a", (4, 900), Some("old"))];
    node.load_user(place("{u}").tag, &page);
    assert_eq!(node.send("delete {u}:a|"), "DELETED|");
    assert!(node.ship()[0].record().version > page[0].record().version);
    node.store.load_page(CLAIM, &page);
    node.store.finish_warming(CLAIM);
    assert_eq!(node.sweep(), 1);
    node.store.load_page(CLAIM, &page);
    node.store.load_user(CLAIM, place("{u}").tag, &page);
    assert_eq!(node.get("{u}:a"), None);
}

#[test]
fn a_tombstone_outlasts_every_load_of_its_user() {
    let (node, tag) = (Node::warming(options()), place("{u}").tag);
    let page = [entry("{u}:a", (1, 1), Some("old"))];
    assert!(node.store.begin_user_load(CLAIM, tag));
    node.load_user(tag, &page);
    node.store.finish_warming(CLAIM);
    node.send("delete {u}:a|");
    node.ship();
    assert_eq!(node.sweep(), 0);
    node.store.load_user(CLAIM, tag, &page);
    node.store.end_user_load(CLAIM, tag, true);
    assert_eq!((node.get("{u}:a"), node.sweep()), (None, 1));
}

#[test]
fn loads_under_another_epoch_are_ignored() {
    let (node, stale) = (Node::warming(options()), Claim { epoch: 4, ..CLAIM });
    node.store.load_page(stale, &[entry("{u}:a", (1, 1), Some("x"))]);
    node.store.finish_warming(stale);
    assert!(!node.store.begin_user_load(stale, place("{u}").tag));
    node.store.end_user_load(stale, place("{u}").tag, true);
    assert_eq!(node.peek("{u}:a"), None);
    assert_eq!(node.try_get("{u}:a"), Err(Blocked::NotLoaded(place("{u}"))));
}

#[test]
fn features_written_blind_outrank_what_loads_later() {
    let node = Node::warming(options());
    node.put_feature("{u}:f:set", Some("new")).unwrap();
    node.put_feature("{u}:f:gone", None).unwrap();
    let stored = ["{u}:f:gone", "{u}:f:set"].map(|key| entry(key, (4, 9), Some("old")));
    node.load_user(place("{u}").tag, &stored);
    assert_eq!((node.get("{u}:f:set").unwrap(), node.get("{u}:f:gone")), ("new".into(), None));
    assert_eq!(describe(&node.ship()), ["{u}:f:set=new", "{u}:f:gone"]);
}

#[test]
fn the_sweep_takes_only_what_is_dead_and_shipped_and_frees_its_memory() {
    let mut node = Node::new();
    node.send("set {u}:a 0 5 1|x|set {u}:b 0 50 1|x|");
    node.now_ms += 5_000;
    assert_eq!((node.sweep(), node.store.usage().keys), (0, 1));
    node.ship();
    assert_eq!(node.store.sweep(0, node.now_ms), 0);
    assert_eq!(node.sweep(), 1);
    node.now_ms += 45_000;
    assert_eq!(node.sweep(), 1);
    assert_eq!((node.store.usage(), node.store.unshipped_bytes()), (Default::default(), 0));
}

#[test]
fn a_users_keys_are_listed_live_and_in_order() {
    let node = Node::new();
    ["{u}:c", "{u}:a", "x:{u}", "{u}:gone", "{v}:a"].iter().for_each(|key| node.set(key, "12345"));
    node.send("delete {u}:gone|");
    let list = |max_bytes| {
        let listed = node.store.keys_of(&UserId::parse("u").unwrap(), START_MS, max_bytes).unwrap();
        let names: Vec<_> = listed.keys.iter().map(|pair| text(&pair.key)).collect();
        (names.join(" "), listed.truncated)
    };
    assert_eq!(list(30), ("x:{u} {u}:a {u}:c".into(), false));
    assert_eq!(list(29), ("x:{u} {u}:a".into(), true));
}

#[test]
fn the_counter_leaves_other_values_alone() {
    let node = Node::new();
    node.set("{u}:count", "many");
    assert_eq!(node.store.add(b"{u}:count", place("{u}"), 1, 0, START_MS), Ok(None));
    assert_eq!(node.get("{u}:count").unwrap(), "many");
}

#[test]
fn a_plain_key_is_set_without_being_loaded_and_the_set_wins() {
    let (node, not_loaded) = (Node::warming(options()), Err(Blocked::NotLoaded(place("k"))));
    for command in
        ["add k 0 0 1|x|", "append k 0 0 1|x|", "ms k 1 C1|x|", "delete k|", "touch k 0|"]
    {
        assert_eq!(node.try_send(command), not_loaded, "{command}");
    }
    node.set("k", "new");
    let older = [entry("k", (CLAIM.epoch - 1, 9), Some("old"))];
    node.store.load_page(CLAIM, &older);
    node.load_user(place("k").tag, &older);
    assert_eq!(node.get("k").unwrap(), "new");
}
