//! A write that is sent again to its key's next owner.

use roost_model::Version;
use roost_model::wire::Attempt;
use roost_store::Blocked;
use roost_store::protocol::Request;

use crate::harness::{CLAIM, Node, SLOT, entry, options, place, request, text};

const OLD: u64 = CLAIM.epoch - 1;
const RESENT: Attempt = Attempt {
    epoch: CLAIM.epoch,
    sent_after: Version { major: OLD, minor: 7 },
    lost_in: Some(OLD),
};

fn send(node: &Node, attempt: Attempt, command: &str) -> Result<String, Blocked> {
    let (command, mut out) = (command.replace('|', "\r\n"), Vec::new());
    let Request::Key(op) = request(command.as_bytes()) else { panic!("{command}") };
    let target = (node.store.locate(op.key()), Some(&attempt));
    node.store.execute_locked(&op, target, node.now_ms, &node.counters[0], &mut out, usize::MAX)?;
    Ok(text(&out).trim().into())
}

/// The old owner's last write to `k`, if any, had that count.
fn heir(last_write: Option<(u64, Option<&str>)>) -> Node {
    let node = Node::warming(options());
    let entries = Vec::from_iter(last_write.map(|(minor, value)| entry("k", (OLD, minor), value)));
    node.load_user(place("k").tag, &entries);
    node.store.finish_warming(CLAIM);
    node
}

#[test]
fn it_runs_if_the_key_is_unchanged_or_holds_its_result() {
    let cases = [
        (None, "add k 0 0 1|1|", Some("STORED")),
        (Some((7, Some("1"))), "incr k 1|", Some("2")),
        (Some((8, Some("2"))), "incr k 1|", None),
        (Some((8, Some("2"))), "add k 0 0 1|2|", None),
        (Some((8, Some("2"))), "set k 0 0 1|2|", Some("STORED")),
        (Some((8, Some("2"))), "set k 0 60 1|2|", None),
        (Some((9, Some("3"))), "set k 0 0 1|2|", None),
        (Some((8, Some("2"))), "touch k 0|", Some("TOUCHED")),
        (Some((8, None)), "delete k|", None),
    ];
    for (last_write, command, reply) in cases {
        let expected = reply.map(String::from).ok_or(Blocked::InDoubt);
        assert_eq!(send(&heir(last_write), RESENT, command), expected, "{command} {last_write:?}");
    }
}

#[test]
fn it_is_in_doubt_once_a_recent_delete_is_forgotten() {
    let node = heir(Some((9, None)));
    assert_eq!(node.sweep(), 1);
    assert_eq!(send(&node, RESENT, "add k 0 0 1|1|"), Err(Blocked::InDoubt));
}

#[test]
fn an_attempt_runs_under_its_own_epoch_and_only_after_the_one_before_cannot() {
    let late = Attempt { epoch: OLD, lost_in: None, ..RESENT };
    let early = Attempt { lost_in: Some(CLAIM.epoch), ..RESENT };
    for attempt in [late, early] {
        assert_eq!(send(&heir(None), attempt, "set k 0 0 1|1|"), Err(Blocked::NotHeld(SLOT)));
    }
    let unloaded = send(&Node::warming(options()), RESENT, "set k 0 0 1|1|");
    assert_eq!(unloaded, Err(Blocked::NotLoaded(place("k"))));
}
