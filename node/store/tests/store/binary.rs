//! What the binary protocol does where it cannot be compared with memcached.

use roost_model::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use roost_store::protocol::{Parsed, Protocol, Request};

use crate::harness::{Node, describe, request, text};
use crate::packets::{DELETE, GET, GETKQ, INCR, NOOP, Packet, SET, SETQ, STAT, responses, wire};

fn statuses(node: &Node, requests: &[Packet]) -> Vec<u16> {
    node.ask(requests).iter().map(|response| response.status).collect()
}

#[test]
fn a_refused_body_is_skipped_and_never_runs() {
    let node = Node::new();
    node.set("k", "old");
    let (delete, long_key) = (Packet::new(DELETE, "k").bytes(), [b'k'; MAX_KEY_BYTES + 1]);
    let cases = [
        (Packet::store(SET, "k", delete.repeat(MAX_VALUE_BYTES / delete.len() + 1)), 0x03),
        (Packet::store(SET, long_key, &delete), 0x04),
        (Packet::store(SET, "", &delete), 0x04),
        (Packet::store(GET, "k", &delete), 0x04),
        (Packet { value: delete.clone(), ..Packet::new(DELETE, "k") }, 0x04),
        (Packet::store(0xee, "k", &delete), 0x81),
    ];
    for (refused, status) in cases {
        assert_eq!(statuses(&node, &[refused, Packet::new(NOOP, "")]), [status, 0]);
        assert_eq!(node.get("k").unwrap(), "old");
    }
    assert_eq!(statuses(&node, &[Packet::store(SET, "k", vec![0; MAX_VALUE_BYTES])]), [0]);
}

#[test]
fn a_huge_value_is_refused_before_it_arrives() {
    let mut input = Packet::store(SET, "k", "").bytes();
    input[8..12].fill(0xff);
    assert!(matches!(request(&input), Request::Invalid { skip: 0xffff_fff6, .. }));
}

#[test]
fn input_that_cannot_be_followed_ends_the_connection() {
    let mut short_body = Packet::store(SET, "k", "").bytes();
    short_body[11] = 8;
    let bad_multi_get = Packet::new(GETKQ, [b'k'; MAX_KEY_BYTES + 1]).bytes();
    for input in [&short_body[..], &bad_multi_get, b"delete k\r\n"] {
        let parsed = Protocol::Binary.parse(input);
        assert!(matches!(parsed, Parsed::Request { request: Request::Fatal { .. }, .. }));
    }
}

#[test]
fn a_binary_request_is_no_command_in_text() {
    let (node, mut out) = (Node::new(), Vec::new());
    let input =
        [b"ms k 0\r\n\r\n", &Packet::new(DELETE, "k").bytes()[..], b"\r\nmg k\r\n"].concat();
    node.serve(&input, &mut out).unwrap();
    assert_eq!(text(&out), "HD\r\nERROR\r\nHD\r\n");
}

#[test]
fn only_a_quiet_write_that_is_refused_names_its_key() {
    for (opcode, expected) in [(SETQ, Some(&b"k"[..])), (SET, None)] {
        let input = Packet::store(opcode, "k", vec![0; MAX_VALUE_BYTES + 1]).bytes();
        let Request::Invalid { lost_write, .. } = request(&input) else { panic!() };
        assert_eq!(lost_write, expected);
    }
}

#[test]
fn an_operation_says_whether_it_is_quiet_and_wrote_or_failed() {
    let node = Node::new();
    node.set("{u}:full", &"v".repeat(MAX_VALUE_BYTES));
    let appendq = Packet { value: "x".into(), ..Packet::new(0x19, "{u}:full") };
    let gatq = Packet { extras: vec![0; 4], ..Packet::new(0x1e, "{u}:a") };
    let cases = [
        (Packet::store(SETQ, "{u}:a", "x"), "quiet-write wrote"),
        (Packet::store(0x12, "{u}:a", "x"), "quiet-write"),
        (Packet::count(0x15, "{u}:a", 1, 0, 0), "quiet-write failed"),
        (Packet::count(INCR, "{u}:a", 1, 0, 0), "failed"),
        (appendq, "quiet-write failed"),
        (gatq, "hides-errors wrote"),
        (Packet::new(GETKQ, "{u}:a"), "hides-errors"),
        (Packet::new(0x0c, "{u}:a"), "hides-errors"),
        (Packet::new(GET, "{u}:a"), ""),
    ];
    for (packet, expected) in cases {
        let input = packet.bytes();
        let Request::Key(op) = request(&input) else { panic!("{packet:?}") };
        let done = node.execute(&op, &mut Vec::new()).unwrap();
        let facts = [
            op.is_quiet_write().then_some("quiet-write"),
            op.error_reads_as_miss().then_some("hides-errors"),
            done.wrote.then_some("wrote"),
            done.failed.then_some("failed"),
        ];
        assert_eq!(Vec::from_iter(facts.into_iter().flatten()).join(" "), expected, "{packet:?}");
        assert_eq!(op.is_write(), ![GET, 0x0c, GETKQ].contains(&packet.opcode));
    }
}

#[test]
fn a_value_without_room_is_not_read() {
    let node = Node::new();
    node.set("k", "four");
    let (input, mut out) = (Packet::new(GET, "k").bytes(), Vec::new());
    let Request::Key(op) = request(&input) else { panic!() };
    let position = node.store.locate(op.key());
    let done = node.store.execute(&op, position, node.now_ms, &node.counters[0], &mut out, 3);
    assert!(done.unwrap().needs_room && out.is_empty());
}

#[test]
fn a_delete_that_misses_ships_what_a_text_one_does() {
    let (binary, text) = (Node::new(), Node::new());
    assert_eq!(
        statuses(&binary, &[Packet::new(DELETE, "k"), Packet::new(DELETE, "{u}:k")]),
        [1, 1]
    );
    text.send("delete k|delete {u}:k|");
    assert_eq!(describe(&binary.ship()), describe(&text.ship()));
}

#[test]
fn a_server_error_keeps_the_opcode_and_the_opaque() {
    let input = wire(&[Packet { opaque: 77, ..Packet::store(SETQ, "k", "") }]);
    let Request::Key(op) = request(&input) else { panic!() };
    for (was_refused, status) in [(true, 0x86), (false, 0x84)] {
        let mut out = Vec::new();
        op.reply_format().write_server_error(was_refused, "why", &mut out);
        let expected = Packet { status, opaque: 77, value: "why".into(), ..Packet::new(SETQ, "") };
        assert_eq!(responses(&out), [expected]);
    }
}

#[test]
fn statistics_are_those_of_text() {
    let node = Node::new();
    node.set("k", "x");
    for kind in ["", "settings", "items", "slabs"] {
        let line = |it: &Packet| match it.key.is_empty() {
            true => "END|".into(),
            false => format!("STAT {} {}|", text(&it.key), text(&it.value)),
        };
        let lines: String = node.ask(&[Packet::new(STAT, kind)]).iter().map(line).collect();
        assert_eq!(lines, node.send(&format!("stats {kind}|")));
    }
}
