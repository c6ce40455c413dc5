//! What the hot path asks of the allocator.

use roost_store::StoreOptions;

use crate::harness::{Node, options};
use crate::packets::{GET, GETKQ, INCR, NOOP, Packet, SET, wire};

fn allocations(node: &Node, input: impl AsRef<[u8]>) -> u64 {
    let mut out = Vec::with_capacity(4096);
    allocation_counter::measure(|| node.serve(input.as_ref(), &mut out).unwrap()).count_total
}

#[test]
fn gets_and_overwrites_of_the_same_size_allocate_nothing() {
    let mut node = Node::new();
    // Once for each of the two arenas that take turns.
    for _ in 0..2 {
        node.send("set {u}:a 0 0 2|10|set b 0 0 2|10|");
        node.ship();
    }
    node.now_ms += 5_000;
    assert_eq!(allocations(&node, "get {u}:a b c\r\ngets b\r\nmg {u}:a v k t c f\r\n"), 0);
    assert_eq!(allocations(&node, "set {u}:a 0 0 2\r\n11\r\nms b 2 T9\r\n12\r\nincr b 1\r\n"), 0);
    let reads = [Packet::new(GET, "b"), Packet::new(GETKQ, "{u}:a"), Packet::new(NOOP, "")];
    assert_eq!(allocations(&node, wire(&reads)), 0);
    let writes = [Packet::store(SET, "b", "10"), Packet::count(INCR, "b", 1, 0, 0)];
    assert_eq!(allocations(&node, wire(&writes)), 0);
    assert_eq!(allocations(&node, "set b 0 0 3\r\n100\r\n"), 1);
}

#[test]
fn a_new_item_is_one_allocation_and_at_most_230_bytes() {
    // The number of items to a slot when a million are spread over 256.
    const ITEMS: u64 = 3_906;
    let node = Node::with(StoreOptions { seed: 2, ..options() });
    let input: String =
        (0..ITEMS).map(|user| format!("set {{{user:036}}}:k 0 0 100\r\n{user:0100}\r\n")).collect();
    let mut out = Vec::with_capacity(input.len());
    let used = allocation_counter::measure(|| node.serve(input.as_bytes(), &mut out).unwrap());
    // The rest is the growth of the tables and of the dirty list.
    assert!(used.count_total < ITEMS + 100, "{used:?}");
    let usage = node.store.usage();
    assert_eq!(usage.keys, ITEMS);
    assert!((192..=230).contains(&(usage.bytes / ITEMS)), "{usage:?}");
}
