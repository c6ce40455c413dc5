//! Requests and their replies. `|` stands for a line end.

use roost_model::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use roost_store::Done;
use roost_store::protocol::{
    FixedReply, MAX_LINE_BYTES, MAX_RETRIEVAL_LINE_BYTES, Request, expiry,
};

use crate::harness::{Node, START_MS, request};

const BAD_LINE: &str = "CLIENT_ERROR bad command line format|";
const LONG_LINE: &str = "CLIENT_ERROR line too long|";

/// Runs each case, named first, on an empty store.
#[track_caller]
fn check(cases: &[(&str, &str, &str)]) {
    for (name, send, reply) in cases {
        assert_eq!(Node::new().send(send), *reply, "{name}");
    }
}

#[test]
fn storage() {
    check(&[
        ("set", "set a 5 0 2|hi|get a b a|", "STORED|VALUE a 5 2|hi|VALUE a 5 2|hi|END|"),
        ("user key", "set {u}:a 0 0 1|x|get {u}:a|", "STORED|VALUE {u}:a 0 1|x|END|"),
        ("line ends in a value", "set a 0 0 4|x|y|get a|", "STORED|VALUE a 0 4|x|y|END|"),
        ("add", "add a 0 0 1|x|add a 0 0 1|y|mg a v|", "STORED|NOT_STORED|VA 1|x|"),
        ("add after delete", "ms a 0||delete a|add a 0 0 0||", "HD|DELETED|STORED|"),
        ("replace", "replace a 0 0 0||ms a 0||replace a 0 0 0||", "NOT_STORED|HD|STORED|"),
        (
            "join",
            "ms a 1|m|append a 0 0 1|z|prepend a 0 0 1|b|mg a v|",
            "HD|STORED|STORED|VA 3|bmz|",
        ),
        ("cas", "cas a 0 0 0 1||ms a 0||cas a 0 0 0 0||", "NOT_FOUND|HD|EXISTS|"),
        ("control bytes", "ms \x10\t\0é 1|x|get \x10\t\0é|", "HD|VALUE \x10\t\0é 0 1|x|END|"),
        ("spare spaces", " set  a 0  0 1 |x|get  a |", "STORED|VALUE a 0 1|x|END|"),
    ]);
}

#[test]
fn counting_and_touching() {
    check(&[
        ("wraps", "ms a 20|18446744073709551615|incr a 3|", "HD|2|"),
        ("stops at zero, unpadded", "ms a 2|42|decr a 50|mg a v|", "HD|0|VA 1|0|"),
        ("touch", "touch a 9|ms a 0||touch a 9|mg a t|", "NOT_FOUND|HD|TOUCHED|HD t9|"),
        ("gat", "ms a 1|x|gat 70 a b|mg a t|", "HD|VALUE a 0 1|x|END|HD t70|"),
        ("gat into the past", "ms a 1|x|gat -1 a|get a|", "HD|VALUE a 0 1|x|END|END|"),
        ("absolute expiry", "ms a 0 T1700000050||mg a t|", "HD|HD t50|"),
        ("absolute and past", "ms a 0 T2592001||mg a|", "HD|EN|"),
        ("after 2038", "ms a 0 T4700000000||mg a t|", "HD|HD t3000000000|"),
    ]);
}

#[test]
fn meta_commands() {
    check(&[
        ("flags in order", "ms a 2 F3 T9|hi|mg a s Oz f k t v|", "HD|VA 2 s2 Oz f3 ka t9|hi|"),
        ("quiet", "ms a 0 q||mg b q|md a q|md a q|mn|", "NF|MN|"),
        ("one winner", "mg a N30 t|mg a N30 s|", "HD t30 W|HD s0 Z|"),
        ("early refresh", "ms a 0 T10||mg a R5|mg a R20|mg a R20|", "HD|HD|HD W|HD Z|"),
        (
            "stale",
            "ms a 1|x|md a I|mg a h|mg a h|ms a 0||mg a|",
            "HD|HD|HD h0 X W|HD h1 Z X|HD|HD|",
        ),
        ("unnoted", "ms a 0||mg a u|mg a h|mg a h|", "HD|HD|HD h0|HD h1|"),
        ("append creates", "ms a 1 MA N40|x|ms a 1 MA N9|y|mg a t v|", "HD|HD|VA 2 t40|xy|"),
        ("count", "ma a N0 J7 v|ma a D5 M- v t|", "VA 1|7|VA 1 t-1|2|"),
        ("count and touch", "ms a 1|9|ma a T30|mg a t v|", "HD|HD|VA 2 t30|10|"),
        ("base64 with a space", "ms YSBi 1 b k|x|mg YSBi b v|", "HD kYSBi b|VA 1|x|"),
        (
            "a return in a meta key",
            "mg a\rb v|mg a\rb|",
            "CLIENT_ERROR bad command line format|CLIENT_ERROR bad command line format|",
        ),
        ("bad base64", "mg a b|", "CLIENT_ERROR error decoding key|"),
        ("bad flag skips the value", "ms a 2 v v|mn|", "CLIENT_ERROR duplicate flag|"),
    ]);
}

#[test]
fn other_commands() {
    check(&[
        ("version", "version|version x|", "VERSION 1.6.18|VERSION 1.6.18|"),
        ("verbosity", "verbosity|verbosity 1|verbosity noreply|", "ERROR|OK|"),
        ("stats", "stats noreply|", "ERROR|"),
        ("sync", "sync|sync x|", "OK|ERROR|"),
        ("quit", "quit now|mn|", ""),
        ("flush", "ms a 0||ms {u} 0||flush_all|get a {u}|", "HD|HD|OK|END|"),
        ("HTTP", "POST / HTTP/1.1||mn|", ""),
    ]);
}

#[test]
fn a_refused_value_never_runs_as_commands() {
    let long = "k".repeat(MAX_KEY_BYTES + 1);
    check(&[
        ("long key", &format!("set {long} 0 0 2|mn|"), BAD_LINE),
        ("long meta key", &format!("ms {long} 2|mn|"), BAD_LINE),
        ("space in key", "set a b 0 0 2|mn|", BAD_LINE),
        ("spaces in key", "cas a b c 0 0 2 1|mn|", BAD_LINE),
        ("space in key, noreply", "set a b 0 0 2 noreply|mn|", ""),
        ("return in key", "set a\rb 0 0 2|mn|", BAD_LINE),
        ("wide flags", "set a 4294967296 0 2|mn|", BAD_LINE),
        ("wide meta flags", "ms a 2 F4294967296|mn|", BAD_LINE),
    ]);
}

#[test]
fn limits() {
    let value = "v".repeat(MAX_VALUE_BYTES);
    let too_large = format!("ms a 1|x|set a 0 0 {}|{value}v|mg a v|", value.len() + 1);
    let kept = "HD|SERVER_ERROR object too large for cache|VA 1|x|";
    let padded =
        |command: &str, bytes| format!("{command}{}|", " ".repeat(bytes - command.len() - 2));
    check(&[
        ("largest value", &format!("ms a {}|{value}|mg a s|", value.len()), "HD|HD s1048576|"),
        ("the old value outlives a set that is too large", &too_large, kept),
        ("long key in a list", &format!("get a {}|", &value[..=MAX_KEY_BYTES]), BAD_LINE),
        ("longest line", &padded("mn", MAX_LINE_BYTES), "MN|"),
        ("longer line", &padded("mn", MAX_LINE_BYTES + 1), LONG_LINE),
        ("longest retrieval", &padded("gats 0 a", MAX_RETRIEVAL_LINE_BYTES), "END|"),
        ("longer retrieval", &padded("get a", MAX_RETRIEVAL_LINE_BYTES + 1), LONG_LINE),
    ]);
}

#[test]
fn a_refused_noreply_write_names_its_key() {
    for line in ["set k 0 0 2000000", "set k x 0 1", "incr k x", "touch k x", "delete k 5"] {
        let silent = format!("{line} noreply\r\n");
        let lost = request(silent.as_bytes());
        let is_named = matches!(
            lost,
            Request::Invalid { reply: FixedReply::NONE, lost_write: Some(b"k"), .. }
        );
        assert!(is_named, "{line}");
        let answered = format!("{line}\r\n");
        assert!(matches!(request(answered.as_bytes()), Request::Invalid { lost_write: None, .. }));
    }
}

#[test]
fn an_operation_says_whether_it_wrote_or_failed() {
    let node = Node::new();
    node.set("{u}:full", &"v".repeat(MAX_VALUE_BYTES));
    let cases = [
        ("set {u}:a 0 0 1 noreply\r\nx\r\n", true, false),
        ("add {u}:a 0 0 1\r\nx\r\n", false, false),
        ("incr {u}:a 1 noreply\r\n", false, true),
        ("append {u}:full 0 0 1 noreply\r\nx\r\n", false, true),
        ("mg {u}:a N0\r\n", false, false),
        ("mg {u}:a T9\r\n", true, false),
        ("delete {u}:none\r\n", false, false),
    ];
    for (input, wrote, failed) in cases {
        let Request::Key(op) = request(input.as_bytes()) else { panic!("{input}") };
        assert!(op.is_write());
        let Done { wrote: did_write, failed: did_fail, needs_room, .. } =
            node.execute(&op, &mut Vec::new()).unwrap();
        assert_eq!((did_write, did_fail, needs_room), (wrote, failed, false), "{input}");
    }
}

#[test]
fn a_retrieval_can_be_forwarded_key_by_key() {
    let Request::Retrieve(retrieval) = request(b" gats 30 a b\r\n") else { panic!() };
    let commands: Vec<_> = retrieval.ops().map(|op| retrieval.command_for(op.key())).collect();
    assert_eq!(commands, [b"gats 30 a\r\n", b"gats 30 b\r\n"]);
}

#[test]
fn items_age_and_expire() {
    let mut node = Node::new();
    node.send("set a 0 10 1|x|");
    node.now_ms += 9_999;
    assert_eq!(node.send("mg a l t|mg a l|"), "HD l9 t1|HD l0|");
    node.now_ms += 1;
    assert_eq!(node.send("get a|touch a 5|"), "END|NOT_FOUND|");
    assert_eq!(node.store.usage().keys, 0);
    assert!(expiry(i64::MAX, START_MS) < 1 << 53);
}
