//! The same random binary requests, sent to the store and to a real memcached.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::net::UnixStream;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::Node;
use crate::memcached::Memcached;
use crate::packets::{COUNTS, DELETE, GET, NOOP, Packet, random_packet, wire};

/// Returns all the responses to `request`.
fn ask(socket: &mut UnixStream, request: &Packet) -> Vec<Packet> {
    let end = Packet { opaque: u32::MAX, ..Packet::new(NOOP, "") };
    socket.write_all(&wire(&[request.clone(), end.clone()])).unwrap();
    std::iter::repeat_with(|| Packet::read(socket)).take_while(|it| *it != end).collect()
}

/// One server, with its `cas` tokens numbered in the order in which they were first seen.
struct Side<S> {
    send: S,
    tokens: BTreeMap<u64, u64>,
}

impl<S: FnMut(&Packet) -> Vec<Packet>> Side<S> {
    /// With `token_offset`, the request has the key's token plus that.
    fn run(&mut self, request: &Packet, token_offset: Option<u64>) -> Vec<Packet> {
        let cas = token_offset.filter(|_| !request.key.is_empty()).map_or(0, |offset| {
            (self.send)(&Packet::new(GET, &request.key))[0].cas.max(1) + offset
        });
        let mut responses = (self.send)(&Packet { cas, ..request.clone() });
        for response in responses.iter_mut().filter(|it| it.cas != 0) {
            let next = self.tokens.len() as u64 + 1;
            response.cas = *self.tokens.entry(response.cas).or_insert(next);
        }
        responses
    }
}

/// Reads the reply to `mg t f v`, with the time to live rounded and memcached's padding dropped.
fn item_in(reply: &str) -> Option<(i64, &str, &str)> {
    let (line, value) = reply.strip_prefix("VA ")?.split_once("\r\n")?;
    let (seconds, flags) = line.split_once(" t")?.1.split_once(' ')?;
    let value = value.strip_suffix("\r\n")?.trim_end_matches(' ');
    Some(((seconds.parse::<i64>().unwrap() + 500) / 1000, flags, value))
}

/// Returns the first difference. `distort` is applied to the store's responses.
fn compare(seed: u64, requests: usize, distort: impl Fn(&mut Packet)) -> Result<(), String> {
    let (mut memcached, node) = (Memcached::start(), Node::new());
    let mut socket = memcached.connect();
    let mut theirs = Side { send: |it: &Packet| ask(&mut socket, it), tokens: BTreeMap::new() };
    let send = |request: &Packet| {
        let mut responses = node.ask(std::slice::from_ref(request));
        responses.iter_mut().for_each(&distort);
        responses
    };
    let mut ours = Side { send, tokens: BTreeMap::new() };
    let mut random = fastrand::Rng::with_seed(seed);
    for step in 0..requests {
        let request = random_packet(&mut random);
        let offset = random.choice([None, None, None, Some(0), Some(1)]).unwrap();
        let context = || format!("seed {seed}, step {step}, token + {offset:?}, {request:?}");
        let (expected, got) = (theirs.run(&request, offset), ours.run(&request, offset));
        if expected != got {
            return Err(format!("{}: {got:?}, not {expected:?}", context()));
        }
        // No binary response shows an expiry, and quiet ones show nothing. A meta command cannot
        // name the longest key in base64.
        if (1..100).contains(&request.key.len()) {
            let look = format!("mg {} b t f v\r\n", BASE64_STANDARD.encode(&request.key));
            let (expected, got) = (memcached.send(&look), node.send(&look).replace('|', "\r\n"));
            if item_in(&expected) != item_in(&got) {
                return Err(format!("{} leaves {got:?}, not {expected:?}", context()));
            }
        }
        // memcached pads a number that has become shorter.
        if COUNTS.contains(&request.opcode) {
            let [get, delete] = [GET, DELETE].map(|opcode| Packet::new(opcode, &request.key));
            if (theirs.send)(&get)[0].value.ends_with(b" ") {
                assert_eq!(theirs.run(&delete, None), ours.run(&delete, None));
            }
        }
    }
    Ok(())
}

#[test]
fn binary_responses_match_memcached() {
    for seed in 0..4 {
        compare(seed, 8_000, |_| {}).unwrap_or_else(|difference| panic!("{difference}"));
    }
}

#[test]
fn the_comparison_catches_a_wrong_status() {
    let difference = compare(0, 8_000, |it| it.status = it.status.min(5)).unwrap_err();
    assert!(difference.contains("status: 5"), "{difference}");
}

#[test]
fn requests_of_every_shape_get_the_status_that_memcached_gives() {
    let (memcached, node) = (Memcached::start(), Node::new());
    let shapes = [0, 4, 8, 20].into_iter().flat_map(|extras| [0, 1, 251].map(|key| (extras, key)));
    for (extras, key) in shapes {
        // memcached loses its place in the input after most opcodes that it does not know.
        for opcode in (0..=0x1a).chain([0x1c, 0x1d, 0x1e, 0x23, 0x24]) {
            let request =
                Packet { extras: vec![0; extras], ..Packet::new(opcode, "k".repeat(key)) };
            let mut socket = memcached.connect();
            let requests = [request.clone(), Packet::new(NOOP, "")];
            // Quitq has no response, and the connection ends.
            let Some(got) = node.ask(&requests).into_iter().next() else {
                assert_eq!((opcode, extras, key), (0x17, 0, 0));
                continue;
            };
            socket.write_all(&wire(&requests)).unwrap();
            let expected = Packet::read(&mut socket);
            assert_eq!((got.opcode, got.status), (expected.opcode, expected.status), "{request:?}");
        }
    }
}
