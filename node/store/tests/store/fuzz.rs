//! Damaged input: nothing panics, and it does not matter how the bytes arrive.

use fastrand::Rng;
use roost_store::protocol::{self, MAX_LINE_BYTES, Parsed, Protocol, Request};

use crate::commands::{OLDER_TOKEN, TOKEN, random_command};
use crate::harness::Node;
use crate::packets::{random_packet, responses};

fn damaged_input(random: &mut Rng) -> Vec<u8> {
    let text: String = (0..8).map(|_| random_command(random).text).collect();
    let mut input = text.replace(TOKEN, "1").replace(OLDER_TOKEN, "2").into_bytes();
    for _ in 0..random.usize(..8) {
        let at = random.usize(..input.len());
        let (removed, inserted) = match random.u8(..40) {
            0 => (0, vec![random.choice(*b" k9").unwrap(); MAX_LINE_BYTES - random.usize(..30)]),
            1..5 => (0, vec![b'9'; random.usize(..300)]),
            5..20 => (random.usize(..2), vec![random.choice(*b" \r\n\0-\x80").unwrap()]),
            _ => (1, vec![random.u8(..); random.usize(..2)]),
        };
        input.splice(at..at + removed, inserted);
    }
    input
}

/// Checks that each prefix of each request either asks for more, and no more than the request
/// holds, or already gives the same result.
fn is_independent_of_splits(mut input: &[u8], parse: impl Fn(&[u8]) -> Parsed<'_>) -> bool {
    loop {
        let whole = parse(input);
        let Parsed::Request { request, used } = &whole else { return true };
        let agrees = |length| match parse(&input[..length]) {
            Parsed::Incomplete { needed } => length < needed && needed <= *used,
            parsed => parsed == whole,
        };
        if *used == 0 || !(0..=input.len().min(used + 3)).all(agrees) {
            return false;
        }
        input = match request {
            Request::Fatal { .. } => return true,
            Request::Invalid { skip, .. } => input.get(used + skip..).unwrap_or_default(),
            _ => &input[*used..],
        };
    }
}

#[test]
fn damaged_input_parses_the_same_however_it_is_split_and_runs_without_a_panic() {
    let node = Node::new();
    for seed in 0..3_000 {
        let input = damaged_input(&mut Rng::with_seed(seed));
        assert!(is_independent_of_splits(&input, protocol::parse), "seed {seed}");
        let mut out = Vec::new();
        node.serve(&input, &mut out).unwrap();
        let is_binary = Protocol::of(&input) == Protocol::Binary;
        assert!(is_binary || out.is_empty() || out.ends_with(b"\r\n"), "seed {seed}");
    }
}

#[test]
fn damaged_binary_input_parses_the_same_however_it_is_split_and_gets_whole_responses() {
    let node = Node::new();
    for seed in 0..3_000 {
        let random = &mut Rng::with_seed(seed);
        let mut input: Vec<u8> = (0..8).flat_map(|_| random_packet(random).bytes()).collect();
        for _ in 0..random.usize(..12) {
            let at = random.usize(1..input.len());
            input[at] = if random.bool() { random.u8(..) } else { random.u8(..21) };
        }
        assert!(is_independent_of_splits(&input, |it| Protocol::Binary.parse(it)), "seed {seed}");
        let mut out = Vec::new();
        node.serve(&input, &mut out).unwrap();
        assert!(responses(&out).iter().all(|it| it.status <= 0x81), "seed {seed}");
    }
}

#[test]
fn the_check_catches_a_parser_that_does_not_wait() {
    fn hasty(input: &[u8]) -> Parsed<'_> {
        match input {
            b"get a" => protocol::parse(b"get a\n"),
            _ => protocol::parse(input),
        }
    }
    assert!(!is_independent_of_splits(b"get ab\r\n", hasty));
}
