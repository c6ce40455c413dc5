//! Lending a key, and reading a copy of it.

use std::sync::Arc;

use roost_model::Claim;
use roost_model::copies::KeyCopy;
use roost_store::protocol::Request;
use roost_store::{Blocked, CopyLease, StoreOptions};

use crate::harness::{CLAIM, Node, SLOT, options, place, request, text};

const UNTIL_US: u64 = 1000;

fn lease() -> Arc<CopyLease> {
    let lease = Arc::new(CopyLease::default());
    lease.extend_to(UNTIL_US);
    lease
}

fn holder(options: StoreOptions) -> Node {
    let node = Node::with(options);
    node.store.drop_slot(SLOT);
    node
}

fn lend(owner: &Node, key: &str) -> Option<KeyCopy> {
    owner.store.set_lent(place(key), true);
    owner.store.copy_of(key.as_bytes(), owner.now_ms)
}

fn shipped_copy(key: &str, value: &str) -> KeyCopy {
    let owner = Node::new();
    owner.set(key, value);
    owner.ship();
    lend(&owner, key).unwrap()
}

/// The reply to one meta command, if a copy gives it.
fn read(holder: &Node, command: &str, now_us: u64) -> Option<String> {
    let (command, mut out) = (format!("{command}\r\n"), Vec::new());
    let Request::Key(op) = request(command.as_bytes()) else { panic!("{command}") };
    let (store, now) = (&holder.store, (holder.now_ms, now_us));
    let done =
        store.read_copy(&op, store.locate(op.key()), now, &holder.counters[0], &mut out, 100);
    done.map(|_| text(&out).replace("\r\n", "|"))
}

#[test]
fn only_a_version_in_the_queue_is_copied() {
    let owner = Node::new();
    owner.set("k", "x");
    assert_eq!(lend(&owner, "k"), None);
    owner.ship();
    assert!(lend(&owner, "k").is_some());
    assert_eq!(owner.store.copy_of(b"{ann}:cart", owner.now_ms), None);
    owner.store.freeze_slot(SLOT);
    assert_eq!(lend(&owner, "k"), None);
}

#[test]
fn every_change_of_a_lent_key_is_blocked_and_nothing_else() {
    let owner = Node::new();
    owner.set("k", "1");
    owner.ship();
    lend(&owner, "k");
    for command in [
        "set k 0 0 1|x|",
        "append k 0 0 1|x|",
        "incr k 1|",
        "touch k 9|",
        "gat 9 k|",
        "delete k|",
        "md k I|",
        "mg k T9|",
    ] {
        assert_eq!(owner.try_send(command), Err(Blocked::Lent(place("k"))), "{command}");
    }
    assert_eq!(owner.send("add k 0 0 1|x|mg k v|"), "NOT_STORED|VA 1|1|");
    owner.store.set_lent(place("k"), false);
    owner.set("k", "2");
}

#[test]
fn a_cache_key_that_its_owner_has_lost_is_recalled_before_a_delete() {
    let owner = Node::new();
    owner.set("cache:k", "x");
    lend(&owner, "cache:k");
    owner.store.flush_cache(SLOT);
    assert_eq!(owner.try_send("delete cache:k|"), Err(Blocked::Lent(place("cache:k"))));
}

#[test]
fn a_copy_reads_as_its_key_does_until_its_lease_ends() {
    let (owner, mut holder, lease) = (Node::new(), holder(options()), lease());
    owner.send("set k 7 60 1|x|");
    owner.ship();
    for key in ["k", "absent"] {
        holder.store.keep_copy(&lend(&owner, key).unwrap(), &lease, 1, holder.now_ms);
        let command = format!("mg {key} v f t c");
        assert_eq!(read(&holder, &command, UNTIL_US - 1), Some(owner.send(&format!("{command}|"))));
    }
    for command in ["mg other v", "mg k v T9", "mg k v R9", "md k"] {
        assert_eq!(read(&holder, command, 0), None, "{command}");
    }
    assert_eq!(read(&holder, "mg k v", UNTIL_US), None);
    holder.now_ms += 60_000;
    assert_eq!(read(&holder, "mg k v", 0).unwrap(), "EN|");

    lease.end();
    lease.extend_to(2 * UNTIL_US);
    assert_eq!(read(&holder, "mg k v", 0), None);
    holder.store.sweep_unstored(0, holder.now_ms);
    assert_eq!(holder.store.usage(), Default::default());
}

#[test]
fn a_slots_copies_come_from_its_latest_owner_alone() {
    let (holder, [old, new]) = (holder(options()), [lease(), lease()]);
    let keep = |key, epoch, lease| {
        holder.store.keep_copy(
            &KeyCopy { epoch, ..shipped_copy(key, "x") },
            lease,
            9,
            holder.now_ms,
        );
    };
    let kept = || ["a", "b", "c"].map(|key| read(&holder, &format!("mg {key}"), 0).is_some());
    keep("a", 1, &old);
    keep("b", 2, &new);
    keep("c", 1, &old);
    assert_eq!(kept(), [false, true, false]);
    assert_eq!(holder.store.drop_copy(b"b", holder.store.locate(b"b")), Some(9));
    keep("a", 2, &new);
    assert_eq!(kept(), [true, false, false]);
    holder.store.open_slot(Claim { epoch: 3, ..CLAIM }, &[], true);
    keep("c", 2, &new);
    assert_eq!((kept(), holder.store.usage().copy_bytes), ([false; 3], 0));
}

#[test]
fn copies_make_room() {
    let (holder, lease) =
        (holder(StoreOptions { memory_cap: Some(100_000), ..options() }), lease());
    for key in
        (0..).map(|number| format!("k{number}")).take_while(|_| holder.store.has_room_for_copies())
    {
        holder.store.keep_copy(&shipped_copy(&key, &"x".repeat(1000)), &lease, 1, holder.now_ms);
    }
    while holder.evict() > 0 {}
    assert!(holder.store.has_room_for_copies() && !holder.store.wants_eviction());
}
