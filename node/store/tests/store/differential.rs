//! The same random commands, sent to the store and to a real memcached.
//!
//! The commands avoid the differences that docs/protocol.md lists. Two cannot be avoided, and
//! are evened out after each count: memcached pads a shorter number, and drops `T` for a longer one.

use std::collections::BTreeMap;

use crate::commands::{OLDER_TOKEN, TOKEN, random_command};
use crate::harness::Node;
use crate::memcached::Memcached;

/// One server, with its `cas` tokens numbered in the order in which they were first seen.
struct Side<S> {
    send: S,
    tokens: BTreeMap<u64, usize>,
}

impl<S: FnMut(&str) -> String> Side<S> {
    fn run(&mut self, key: &str, command: &str) -> String {
        let mut command = command.to_owned();
        if command.contains('<') {
            let reply = (self.send)(&format!("mg {key} u c\r\n"));
            let token = reply.split_whitespace().find_map(|word| word.strip_prefix('c'));
            let token: u64 = token.map_or(9, |token| token.parse().unwrap());
            command = command.replace(TOKEN, &token.to_string());
            command = command.replace(OLDER_TOKEN, &(token - 1).to_string());
        }
        let reply = (self.send)(&command);
        reply.split_inclusive('\n').map(|line| self.normalise(line)).collect()
    }

    fn normalise(&mut self, line: &str) -> String {
        let Some(bare) = line.strip_suffix("\r\n") else { return line.into() };
        let mut normalise = |(at, word): (usize, &str)| {
            let after = |letter| word.strip_prefix(letter)?.parse::<u64>().ok();
            let token = if at == 4 && line.starts_with("VALUE") { after("") } else { after("c") };
            if let Some(token @ 1..) = token {
                let next = self.tokens.len();
                format!("#{}", self.tokens.entry(token).or_insert(next))
            } else if let Some(seconds) = after("t") {
                format!("t~{}", (seconds + 500) / 1000)
            } else {
                word.into()
            }
        };
        bare.split(' ').enumerate().map(&mut normalise).collect::<Vec<_>>().join(" ") + "\r\n"
    }
}

/// Returns the first difference. `distort` is applied to the store's replies.
fn compare(seed: u64, commands: usize, distort: impl Fn(String) -> String) -> Result<(), String> {
    let (mut memcached, node) = (Memcached::start(), Node::new());
    let mut theirs = Side { send: |input: &str| memcached.send(input), tokens: BTreeMap::new() };
    let send = |input: &str| distort(node.send(input).replace('|', "\r\n"));
    let mut ours = Side { send, tokens: BTreeMap::new() };
    // So that no token is 1, whose predecessor means "no token".
    (theirs.send)("ms warm 0\r\n\r\n");

    let mut random = fastrand::Rng::with_seed(seed);
    let mut history = Vec::new();
    for _ in 0..commands {
        let command = random_command(&mut random);
        let mut both = |text: &str| (theirs.run(command.key, text), ours.run(command.key, text));
        let (expected, got) = both(&command.text);
        history.push(command.text.clone());
        if expected != got {
            let recent = &history[history.len().saturating_sub(20)..];
            return Err(format!("seed {seed}: {got:?}, not {expected:?}, after {recent:#?}"));
        }
        if ["incr", "decr", "ma"].iter().any(|name| command.text.starts_with(name)) {
            let expiry = if command.text.contains(" T") { " T2000" } else { "" };
            let (padded, plain) = both(&format!("mg {} u v{expiry}\r\n", command.key));
            if padded != plain {
                let value = |reply: &str| reply.lines().nth(1).map(|it| it.trim_end().to_owned());
                if value(&padded) != value(&plain) {
                    return Err(format!("seed {seed}: {plain:?}, not {padded:?}"));
                }
                both(&format!("delete {}\r\n", command.key));
            }
        }
    }
    Ok(())
}

#[test]
fn replies_match_memcached() {
    for seed in 0..4 {
        compare(seed, 8_000, |reply| reply).unwrap_or_else(|difference| panic!("{difference}"));
    }
}

#[test]
fn the_comparison_catches_a_wrong_reply() {
    let difference = compare(0, 8_000, |reply| reply.replace(" W", " Z")).unwrap_err();
    assert!(difference.contains(" W"), "{difference}");
}
