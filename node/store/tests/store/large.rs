//! A slot whose index has split, several levels deep.

use roost_model::UserId;
use roost_store::protocol::Protocol;
use roost_store::{Blocked, Lookahead, StoreOptions};

use crate::harness::{Node, SLOT, START_MS, options, place};

/// Over sixteen full hash tables' worth.
const KEYS: usize = 60_000;

fn key(number: usize) -> String {
    format!("{{one}}:{number:06}")
}

fn filled(options: StoreOptions, exptime: impl Fn(usize) -> u32) -> Node {
    let node = Node::with(options);
    let set = |number| format!("set {} 0 {} 6 noreply|{number:06}|", key(number), exptime(number));
    node.send(&(0..KEYS).map(set).collect::<String>());
    node
}

#[test]
fn every_key_is_found_shipped_listed_and_swept() {
    let mut node = filled(options(), |number| number as u32 % 2);
    assert!((0..KEYS).all(|number| node.get(&key(number)) == Some(format!("{number:06}"))));
    assert_eq!((node.ship().len(), node.get("{one}:absent")), (KEYS, None));

    let listed = node.store.keys_of(&UserId::parse("one").unwrap(), START_MS, 18 * 1000).unwrap();
    assert!(listed.truncated);
    let names = listed.keys.iter().map(|pair| pair.key.clone());
    assert!(names.eq((0..1000).map(|n| key(n).into_bytes())));

    let before = node.store.usage().bytes;
    node.now_ms += 2000;
    assert_eq!(node.sweep(), KEYS / 2);
    assert!(node.store.usage().bytes < before * 6 / 10);
    assert!((0..KEYS).all(|number| node.get(&key(number)).is_some() == (number % 2 == 0)));
    node.flush_all().unwrap();
    assert_eq!((node.store.usage().keys, node.ship().len()), (0, KEYS / 2));
}

#[test]
fn a_large_user_is_evicted_whole() {
    let node = filled(StoreOptions { memory_cap: Some(KEYS * 90), ..options() }, |_| 0);
    assert_eq!((node.ship().len(), node.evict()), (KEYS, KEYS * 80));
    assert_eq!(node.store.usage().keys, 0);
    assert_eq!(node.try_get(&key(7)), Err(Blocked::NotLoaded(place(&key(7)))));
}

#[test]
fn readers_and_a_sweep_miss_nothing_while_the_index_splits() {
    let mut node = Node::new();
    node.send(&(0..2000).map(|n| format!("set {{dying}}:{n} 0 1 1|x|")).collect::<String>());
    (0..500).for_each(|number| node.set(&key(number), "kept"));
    node.ship();
    node.now_ms += 2000;
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (500..KEYS).for_each(|number| node.set(&key(number), "new")));
        let mut swept = 0;
        while !writer.is_finished() {
            assert!((0..500).all(|number| node.get(&key(number)).as_deref() == Some("kept")));
            // Only once the first splits are under way.
            swept += if node.store.usage().keys > 12_000 { node.sweep() } else { 0 };
        }
        assert_eq!(swept + node.sweep(), 2000);
    });
    assert_eq!(node.store.usage().keys, KEYS as u64);
}

#[test]
fn a_lookahead_places_keys_as_the_store_does() {
    let (node, mut lookahead) = (filled(options(), |_| 0), Lookahead::default());
    let input = b"get {one}:000001 b\r\nset c 0 0 7\r\nget d e\r\nmg {two}:f v\r\n";
    let scanned = lookahead.scan(&node.store, Protocol::Text, input).to_vec();
    roost_store::Store::prefetch(&scanned, |_| &node.store);
    assert_eq!(scanned.len(), 6);
    // A scanned key, part of one, one after keys that were skipped, and one that was passed.
    for key in [&input[4..16], &input[4..9], &input[45..52], &input[17..18], b"elsewhere"] {
        assert_eq!(lookahead.locate(&node.store, key), node.store.locate(key));
    }
}

#[test]
fn a_flush_that_a_freeze_cuts_short_says_so() {
    let node = filled(options(), |_| 0);
    let flushed = std::thread::scope(|scope| {
        let flusher = scope.spawn(|| node.store.flush_partition(0, START_MS).unwrap());
        while node.store.usage().keys == KEYS as u64 {
            std::hint::spin_loop();
        }
        node.store.freeze_slot(SLOT);
        flusher.join().unwrap()
    });
    assert_eq!(flushed == roost_store::Flushed::Wholly, node.store.usage().keys == 0);
}
