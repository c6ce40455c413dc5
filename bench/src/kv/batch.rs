//! One connection's requests in flight, and the check of their replies. No IO.

use anyhow::{Result, bail, ensure};

use super::templates::{ABSENT, Digits, Protocol, Templates, digits};
use crate::stats::{CauseCounts, excerpt};

pub const MAX_LINE_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub struct Tally {
    pub sets: u64,
    pub gets: u64,
    pub hits: u64,
    pub misses: u64,
    pub unexpected_misses: u64,
    pub errors: CauseCounts,
}

impl Tally {
    pub fn operations(&self) -> u64 {
        self.sets + self.gets
    }

    pub fn merge(&mut self, other: &Self) {
        self.sets += other.sets;
        self.gets += other.gets;
        self.hits += other.hits;
        self.misses += other.misses;
        self.unexpected_misses += other.unexpected_misses;
        self.errors.merge(&other.errors);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Stored,
    Value { key: Digits, is_stored: bool },
    EndOfGet,
}

pub struct Batch<'t> {
    templates: &'t Templates,
    requests: Vec<u8>,
    expected: Vec<Expected>,
    answered: usize,
    get_failed: bool,
}

impl<'t> Batch<'t> {
    pub fn new(templates: &'t Templates) -> Self {
        let (requests, expected) = Default::default();
        Self { templates, requests, expected, answered: 0, get_failed: false }
    }

    pub fn clear(&mut self) {
        self.requests.clear();
        self.expected.clear();
        self.answered = 0;
    }

    pub fn requests(&self) -> &[u8] {
        &self.requests
    }

    pub fn is_answered(&self) -> bool {
        self.answered == self.expected.len()
    }

    pub fn set(&mut self, number: u64) {
        self.templates.set.append_to(&mut self.requests, &digits(number));
        self.expected.push(Expected::Stored);
    }

    pub fn get(&mut self, numbers: impl Iterator<Item = u64>) {
        if self.templates.protocol == Protocol::Classic {
            self.requests.extend_from_slice(b"get");
        }
        for number in numbers {
            let key = digits(number);
            self.templates.get.append_to(&mut self.requests, &key);
            self.expected.push(Expected::Value { key, is_stored: number < ABSENT });
        }
        if self.templates.protocol == Protocol::Classic {
            self.requests.extend_from_slice(b"\r\n");
        }
        self.expected.push(Expected::EndOfGet);
    }

    /// Checks the whole replies that start `input`, and says how many bytes they took.
    /// After an error the connection is out of step.
    pub fn check(&mut self, input: &[u8], tally: &mut Tally) -> Result<usize> {
        let mut used = 0;
        while let Some(&expected) = self.expected.get(self.answered) {
            let rest = &input[used..];
            let Some(length) = self.check_one(expected, rest, tally)? else { return Ok(used) };
            used += length;
            self.answered += 1;
        }
        ensure!(used == input.len(), "a reply to no request: {}", excerpt(&input[used..]));
        Ok(used)
    }

    /// Checks one reply and returns its length, or `None` if more input is needed.
    fn check_one(
        &mut self,
        expected: Expected,
        input: &[u8],
        tally: &mut Tally,
    ) -> Result<Option<usize>> {
        let Templates { protocol, hit, hit_line, .. } = self.templates;
        let answers_each_key = *protocol != Protocol::Classic;
        match expected {
            Expected::Value { key, is_stored: true } if hit.is_start_of(input, &key) => {
                tally.hits += 1;
                return Ok(Some(hit.len()));
            }
            Expected::EndOfGet if answers_each_key => {
                tally.gets += u64::from(!std::mem::take(&mut self.get_failed));
                return Ok(Some(0));
            }
            _ => {}
        }
        let Some(end) = memchr::memchr(b'\n', input) else {
            ensure!(input.len() < MAX_LINE_BYTES, "a line with no end: {}", excerpt(input));
            return Ok(None);
        };
        let line = &input[..=end];
        match (expected, line, protocol) {
            (Expected::Stored, b"STORED\r\n", Protocol::Classic)
            | (Expected::Stored, b"HD\r\n", Protocol::Meta)
            | (Expected::Stored, b"+OK\r\n", Protocol::Resp) => {
                tally.sets += 1;
            }
            (Expected::EndOfGet, b"END\r\n", _) => tally.gets += 1,
            (Expected::Value { key, is_stored }, ..) if hit_line.is_start_of(line, &key) => {
                ensure!(is_stored, "a value for a key that was never stored");
                ensure!(input.len() < hit.len(), "a value that is not its key's");
                return Ok(None);
            }
            (Expected::Value { is_stored, .. }, ..) if is_miss(line, *protocol) => {
                tally.misses += 1;
                tally.unexpected_misses += u64::from(is_stored);
                // A classic get leaves a miss out, so this line answers what comes next.
                return Ok(Some(if answers_each_key { line.len() } else { 0 }));
            }
            _ if is_refusal(line, *protocol) => {
                tally.errors.add(&excerpt(line), 1);
                match expected {
                    Expected::Value { .. } if answers_each_key => self.get_failed = true,
                    Expected::Value { .. } => {
                        let rest = self.expected[self.answered..].iter();
                        self.answered += rest.take_while(|&&e| e != Expected::EndOfGet).count();
                    }
                    Expected::Stored | Expected::EndOfGet => {}
                }
            }
            _ => bail!("an unexpected reply: {}", excerpt(line)),
        }
        Ok(Some(line.len()))
    }
}

fn is_miss(line: &[u8], protocol: Protocol) -> bool {
    match protocol {
        Protocol::Classic => line == b"END\r\n" || line.starts_with(b"VALUE "),
        Protocol::Meta => line == b"EN\r\n",
        Protocol::Resp => line == b"$-1\r\n",
    }
}

fn is_refusal(line: &[u8], protocol: Protocol) -> bool {
    line.starts_with(if protocol == Protocol::Resp { b"-" } else { b"SERVER_ERROR" })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL: &str = "kv --key-prefix k --key-bytes 12 --value-bytes 11";
    const HIT: &str = "VALUE k0000000002x 0 11\r\n0000000002x\r\n";

    fn templates(arguments: &str) -> Result<Templates> {
        Templates::new(&crate::args::parse(arguments)?)
    }

    /// Feeds `replies` a byte at a time to a get of an absent and a stored key, then a set.
    fn check(arguments: &str, replies: &str) -> Result<Tally> {
        let templates = templates(arguments)?;
        let (mut batch, mut tally, mut used) = (Batch::new(&templates), Tally::default(), 0);
        batch.get([ABSENT, 2].into_iter());
        batch.set(1);
        for end in 1..=replies.len() {
            used += batch.check(&replies.as_bytes()[used..end], &mut tally)?;
        }
        ensure!(batch.is_answered(), "unanswered");
        Ok(tally)
    }

    #[test]
    fn user_keys_name_a_user_and_have_the_length_asked_for() {
        let templates = templates("kv --user-keys --key-bytes 22 --value-bytes 3").unwrap();
        let mut batch = Batch::new(&templates);
        batch.set(123_456_789);
        assert_eq!(batch.requests(), b"set {u0123456789}:bench:xx 0 0 3\r\nxxx\r\n");
        assert!(self::templates("kv --user-keys --key-bytes 19").is_err());
    }

    #[test]
    fn replies_are_counted_however_they_are_split() {
        let (meta, resp) = (format!("{SMALL} --meta"), format!("{SMALL} --resp"));
        let cases = [
            (SMALL, &*format!("{HIT}END\r\nSTORED\r\n"), [2, 1, 1, 0, 0]),
            (SMALL, "END\r\nSTORED\r\n", [2, 0, 2, 1, 0]),
            (SMALL, "SERVER_ERROR busy\r\nSTORED\r\n", [1, 0, 0, 0, 1]),
            (SMALL, &format!("{HIT}SERVER_ERROR a\r\nSERVER_ERROR b\r\n"), [0, 1, 1, 0, 2]),
            (&meta, "EN\r\nVA 11\r\n0000000002x\r\nHD\r\n", [2, 1, 1, 0, 0]),
            (&meta, "SERVER_ERROR busy\r\nEN\r\nHD\r\n", [1, 0, 1, 1, 1]),
            (&resp, "$-1\r\n$11\r\n0000000002x\r\n+OK\r\n", [2, 1, 1, 0, 0]),
            (&resp, "$-1\r\n$-1\r\n-OOM no room\r\n", [1, 0, 2, 1, 1]),
        ];
        for (arguments, replies, expected) in cases {
            let tally = check(arguments, replies).unwrap();
            let Tally { hits, misses, unexpected_misses, .. } = tally;
            let counts =
                [tally.operations(), hits, misses, unexpected_misses, tally.errors.total()];
            assert_eq!(counts, expected, "{replies}");
        }
    }

    #[test]
    fn wrong_replies_are_caught() {
        let cases = [
            ("VALUE k0000000002x 0 11\r\n0000000003x\r\n", "not its key's"),
            ("VALUE k0000000002x 0 11\r\n0000000002y\r\n", "not its key's"),
            ("VALUE k9000000000x 0 11\r\n", "never stored"),
            ("VALUE k0000000003x 0 11\r\n", "unexpected"),
            ("END\r\nNOT_STORED\r\n", "unexpected"),
            ("END\r\nSTORED\r\nSTORED\r\n", "no request"),
            (&"x".repeat(MAX_LINE_BYTES), "no end"),
        ];
        for (replies, cause) in cases {
            let error = check(SMALL, replies).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
