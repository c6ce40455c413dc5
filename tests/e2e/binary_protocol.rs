//! memcached's binary protocol on a node's sockets, with keys that live here and elsewhere.

use crate::support::*;

const GET: u8 = 0x00;
const SET: u8 = 0x01;
const DELETE: u8 = 0x04;
const INCR: u8 = 0x05;
const NOOP: u8 = 0x0a;
const GETK: u8 = 0x0c;
const GETKQ: u8 = 0x0d;
const SETQ: u8 = 0x11;
const ADDQ: u8 = 0x12;
const INCRQ: u8 = 0x15;
const FLUSHQ: u8 = 0x18;
const SYNC: u8 = 0x73;
const OPAQUE: [u8; 4] = *b"abcd";
const REFUSED: u16 = 0x86;
const UNKNOWN: u16 = 0x84;

/// Flags and expiries are 0, and a count is by 1.
fn request(opcode: u8, key: &str, value: &str) -> Vec<u8> {
    let extras = match opcode {
        SET | SETQ | ADDQ => vec![0; 8],
        INCR | INCRQ => [&1u64.to_be_bytes()[..], &[0; 12]].concat(),
        _ => Vec::new(),
    };
    let body = [&extras, key.as_bytes(), value.as_bytes()].concat();
    let start = [0x80, opcode, 0, key.len() as u8, extras.len() as u8, 0, 0, 0];
    [&start[..], &(body.len() as u32).to_be_bytes(), &OPAQUE, &[0; 8], &body].concat()
}

/// A response's opcode, its status, and its key and value together.
fn response(wire: &mut Wire) -> (u8, u16, String) {
    let header = wire.bytes(24).unwrap();
    assert_eq!((header[0], &header[12..16]), (0x81, &OPAQUE[..]));
    let body = wire.bytes(u32::from_be_bytes(header[8..12].try_into().unwrap()) as usize).unwrap();
    let text = String::from_utf8_lossy(&body[header[4].into()..]).into();
    (header[1], u16::from_be_bytes([header[6], header[7]]), text)
}

/// Pipelines the requests, and returns all that they answer.
fn script(wire: &mut Wire, requests: &[Vec<u8>]) -> Vec<(u8, u16, String)> {
    wire.send([requests.concat(), request(NOOP, "", "")].concat());
    std::iter::repeat_with(|| response(wire)).take_while(|it| it.0 != NOOP).collect()
}

fn statuses(wire: &mut Wire, requests: &[Vec<u8>]) -> Vec<(u8, u16)> {
    script(wire, requests).into_iter().map(|(opcode, status, _)| (opcode, status)).collect()
}

#[test]
fn keys_of_any_bytes_are_forwarded_in_order_and_outlast_a_restart_and_an_export() {
    let mut up = Up::start(Options::default());
    let name = "a b\r\n\0";
    let keys = [up.key_on("node-2", name), up.key_on("node-1", name), name.into()];
    let (mut requests, mut expected) = (Vec::new(), Vec::new());
    for key in &keys {
        let steps = [(GETKQ, ""), (DELETE, ""), (SETQ, "41"), (ADDQ, "x"), (INCR, ""), (GETKQ, "")];
        requests.extend(steps.map(|(opcode, value)| request(opcode, key, value)));
        expected.extend([
            (DELETE, 1, "Not found".into()),
            (ADDQ, 2, "Data exists for key.".into()),
            (INCR, 0, "\0\0\0\0\0\0\0\x2a".into()),
            (GETKQ, 0, format!("{key}42")),
        ]);
    }
    let mut wire = up.store("node-1").wire;
    assert_eq!(script(&mut wire, &requests), expected);
    assert_eq!(statuses(&mut wire, &[request(SYNC, "", "")]), [(SYNC, 0)]);

    up.restart();
    let gets = keys.each_ref().map(|key| request(GET, key, ""));
    let values = vec![(GET, 0, "42".to_owned()); 3];
    assert_eq!(script(&mut up.store("node-1").wire, &gets), values);
    let exported = column(&json_lines(&up.export()), "key_base64");
    assert!(exported.len() == 3 && exported.contains(&"YSBiDQoA".into()), "{exported:?}");
}

#[test]
fn the_largest_values_travel_in_a_multi_get() {
    let up = Up::start(Options::default());
    let (value, mut wire) = ("v".repeat(1 << 20), up.store("node-1").wire);
    let keys = [up.key_on("node-2", "a"), up.key_on("node-1", "b"), up.key_on("node-2", "c")];
    assert_eq!(statuses(&mut wire, &keys.each_ref().map(|key| request(SETQ, key, &value))), []);
    let found = script(&mut wire, &keys.each_ref().map(|key| request(GETKQ, key, "")));
    assert!(found == keys.map(|key| (GETKQ, 0, key + &value)));
}

#[test]
fn a_connection_keeps_the_protocol_of_its_first_byte() {
    let up = Up::start(Options::default());
    let (mut text, mut binary) = (up.store("node-1"), up.store("node-1").wire);
    text.set("k", "x");
    text.wire.send(request(DELETE, "k", ""));
    assert_eq!(text.ask(""), "ERROR");
    assert_eq!(statuses(&mut binary, &[request(GET, "k", "")]), [(GET, 0)]);
    assert_eq!(binary.send("delete k\r\n").rest(), b"");
    assert_eq!(text.get("k").unwrap(), "x");
}

#[test]
fn a_refused_quiet_write_fails_the_request() {
    let (_app, up) = behind_roost(Options::default(), |exchange| {
        let (key, too_large) = (exchange.key("k"), "x".repeat((1 << 20) + 1));
        let (last, status) = match exchange.request.target() {
            "/large" => (request(SETQ, &key, &too_large), 3),
            "/no-number" => (request(INCRQ, &key, ""), 6),
            "/told" => (request(SET, &key, &too_large), 3),
            _ => (request(ADDQ, &key, "x"), 2),
        };
        let expected = [(last[1], status)];
        let requests = [request(SETQ, &key, "x"), last];
        assert_eq!(statuses(&mut exchange.store().wire, &requests), expected);
        exchange.ok("");
    });
    let mut browser = up.browser();
    for (refused, accepted) in [("/large", "/told"), ("/no-number", "/add")] {
        assert_contains(&browser.get(refused).failed(503, "unknown"), "refused");
        browser.get(accepted).ok();
    }
}

#[test]
fn a_refused_quiet_write_fails_the_next_sync() {
    let up = Up::start(Options::default().set("store.flush_all", false));
    let (key, mut wire) = (up.key_on("node-2", "k"), up.store("node-1").wire);
    let sync = || request(SYNC, "", "");
    let count = [request(SETQ, &key, "x"), request(INCRQ, &key, ""), sync(), sync()];
    assert_eq!(statuses(&mut wire, &count), [(INCRQ, 6), (SYNC, UNKNOWN), (SYNC, 0)]);
    let flush = [request(FLUSHQ, "", ""), sync()];
    assert_eq!(statuses(&mut wire, &flush), [(FLUSHQ, 0x20), (SYNC, UNKNOWN)]);
}

#[test]
fn a_dead_owner_gives_errors_and_never_a_miss() {
    let options = Options::default().set("timeouts.hold", "200ms").set("cluster.lease", "1m");
    let mut cluster = Cluster::start(&["a", "b"], options);
    let (own, other) = (cluster.key_on("a", "k"), cluster.key_on("b", "k"));
    let mut wire = cluster.store("a").wire;
    cluster.kill_node("b");
    let requests = [request(GET, &other, ""), request(SETQ, &other, "x"), request(SYNC, "", "")];
    let failures = script(&mut wire, &requests);
    assert_eq!(Vec::from_iter(failures.iter().map(|it| it.0)), [GET, SETQ, SYNC]);
    for (_, status, cause) in failures {
        let expected = if cause.starts_with("refused: ") { REFUSED } else { UNKNOWN };
        assert_eq!(status, expected, "{cause}");
    }

    // These reads close the connection instead, and the writes that were sent with them still run.
    for (read, last) in [(GETK, "2"), (GETKQ, "3")] {
        let steps = [(SET, &own, "1"), (read, &other, ""), (GETKQ, &own, ""), (SETQ, &own, last)];
        let mut wire = cluster.store("a").wire;
        wire.send(steps.map(|(opcode, key, value)| request(opcode, key, value)).concat());
        assert_eq!(response(&mut wire), (SET, 0, String::new()));
        assert_eq!(wire.rest(), b"");
        assert_eq!(cluster.store("a").get(&own).unwrap(), last);
    }
    cluster.node("a").wait_for_log("a binary read failed");
}
