//! Writers against a shipper and an evictor, on real threads.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;

use roost_model::{Address, Entry};
use roost_store::{Blocked, StoreOptions};

use crate::harness::{CLAIM, Node, START_MS, options, place, text};

const WRITERS: u64 = 4;
const WRITES: u64 = 5_000;
const USERS: u64 = 30;

#[derive(Default)]
struct Queue(Mutex<BTreeMap<Address, Entry>>);

impl Queue {
    fn put(&self, entry: Entry) {
        let mut entries = self.0.lock().unwrap();
        let held = entries.entry(entry.address().clone()).or_insert_with(|| entry.clone());
        if entry.record().version > held.record().version {
            *held = entry;
        }
    }

    fn entries(&self) -> Vec<Entry> {
        self.0.lock().unwrap().values().cloned().collect()
    }

    fn count(&self, key: &str) -> u64 {
        let entries = self.0.lock().unwrap();
        let entry = entries.get(&options().layout.address_of(key.as_bytes()));
        entry.map_or(0, |entry| text(entry.record().value.unwrap()).parse().unwrap())
    }
}

fn key(user: u64) -> String {
    format!("{{{user}}}:count")
}

fn add_one(node: &Node, queue: &Queue, key: &str) -> u64 {
    loop {
        match node.store.add(key.as_bytes(), place(key), 1, 0, START_MS) {
            Ok(count) => return count.unwrap(),
            Err(Blocked::NotLoaded(user)) if node.store.begin_user_load(CLAIM, user.tag) => {
                node.store.load_user(CLAIM, user.tag, &queue.entries());
                node.store.end_user_load(CLAIM, user.tag, true);
            }
            Err(blocked) => assert!(matches!(blocked, Blocked::NotLoaded(_))),
        }
    }
}

fn write(node: &Node, queue: &Queue, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    for write in 0..WRITES {
        let key = key(random.u64(..USERS));
        let count = add_one(node, queue, &key);
        if write % 50 == 0 {
            let dependency = node.store.dependency_on(key.as_bytes(), place(&key));
            while dependency.is_some_and(|dependency| !node.store.is_shipped(dependency)) {
                thread::yield_now();
            }
            assert!(queue.count(&key) >= count, "the gate opened before {key} was queued");
        }
    }
}

fn ship(node: &Node, queue: &Queue) {
    let mut generation = node.store.take_dirty(0);
    while !generation.is_empty() {
        for (entry, _) in node.store.next_entries(&mut generation, 4, usize::MAX) {
            queue.put(entry);
        }
    }
    node.store.finish(generation);
}

#[test]
fn concurrent_writers_lose_nothing_to_shipping_or_eviction() {
    let node = &Node::with(StoreOptions { memory_cap: Some(100_000), ..options() });
    node.set("ballast", &"x".repeat(92_000));
    let (queue, mut freed) = (&Queue::default(), 0);
    thread::scope(|scope| {
        let writers: Vec<_> =
            (0..WRITERS).map(|seed| scope.spawn(move || write(node, queue, seed))).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            ship(node, queue);
            freed += node.store.evict(0, START_MS);
            thread::yield_now();
        }
    });
    ship(node, queue);
    assert!(freed > 0);
    assert_eq!((0..USERS).map(|user| queue.count(&key(user))).sum::<u64>(), WRITERS * WRITES);
    assert_eq!(node.store.unshipped_bytes(), 0);
}
