//! Requests and replies built once. Using one is a copy, and a number written into a fixed place.

use anyhow::{Result, ensure};

use super::options::{MAX_KEYS, Options};

const DIGITS: usize = 10;
/// Keys numbered from here up are never stored, whatever `--keys` an earlier run had.
pub const ABSENT: u64 = 9 * MAX_KEYS;

pub type Digits = [u8; DIGITS];

pub fn digits(number: u64) -> Digits {
    const PAIRS: [[u8; 2]; 100] = {
        let (mut pairs, mut pair) = ([[0; 2]; 100], 0);
        while pair < 100 {
            pairs[pair as usize] = [b'0' + pair / 10, b'0' + pair % 10];
            pair += 1;
        }
        pairs
    };
    let (mut digits, mut rest) = ([0; DIGITS], number);
    for pair in digits.rchunks_exact_mut(2) {
        pair.copy_from_slice(&PAIRS[(rest % 100) as usize]);
        rest /= 100;
    }
    digits
}

/// Bytes with gaps for a key's number.
#[derive(Clone, Default)]
pub struct Template {
    bytes: Vec<u8>,
    gaps: Vec<usize>,
}

impl Template {
    fn text(mut self, text: &str) -> Self {
        self.bytes.extend_from_slice(text.as_bytes());
        self
    }

    fn gap(mut self) -> Self {
        self.gaps.push(self.bytes.len());
        self.bytes.extend_from_slice(&digits(0));
        self
    }

    fn pad_to(mut self, length: usize) -> Self {
        self.bytes.resize(length, b'x');
        self
    }

    fn then(mut self, other: &Self) -> Self {
        self.gaps.extend(other.gaps.iter().map(|gap| gap + self.bytes.len()));
        self.bytes.extend_from_slice(&other.bytes);
        self
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn append_to(&self, output: &mut Vec<u8>, digits: &Digits) {
        let start = output.len();
        output.extend_from_slice(&self.bytes);
        for gap in &self.gaps {
            output[start + gap..][..DIGITS].copy_from_slice(digits);
        }
    }

    pub fn filled(&self, number: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes, &digits(number));
        bytes
    }

    pub fn is_start_of(&self, input: &[u8], digits: &Digits) -> bool {
        let Some(input) = input.get(..self.len()) else { return false };
        let mut from = 0;
        self.gaps.iter().all(|&gap| {
            let before = std::mem::replace(&mut from, gap + DIGITS)..gap;
            input[gap..from] == *digits && input[before.clone()] == self.bytes[before]
        }) && input[from..] == self.bytes[from..]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Classic,
    Meta,
    Resp,
}

pub struct Templates {
    pub protocol: Protocol,
    pub key: Template,
    pub value: Template,
    pub set: Template,
    /// A whole `mg` or `GET`, or one key of a `get` line.
    pub get: Template,
    /// The line that announces a value.
    pub hit_line: Template,
    /// That line and the value, which holds its key's number so that a mix-up shows.
    pub hit: Template,
}

impl Templates {
    pub fn new(options: &Options) -> Result<Self> {
        let Options { key_prefix, key_bytes, value_bytes, meta, resp, exptime, .. } = options;
        ensure!(
            !key_prefix.contains(|c: char| c.is_whitespace() || c.is_control()),
            "--key-prefix must not hold spaces or control characters"
        );
        let text = |text: &str| Template::default().text(text);
        let key = if options.user_keys {
            text("{u").gap().text("}:").text(key_prefix)
        } else {
            text(key_prefix).gap()
        };
        ensure!(key.len() <= *key_bytes, "this key prefix needs --key-bytes {} or more", key.len());
        let key = key.pad_to(*key_bytes);
        let value = if *value_bytes >= DIGITS { text("").gap() } else { text("") };
        let value = value.pad_to(*value_bytes);
        let block = value.clone().text("\r\n");

        let protocol = match (meta, resp) {
            (true, _) => Protocol::Meta,
            (_, true) => Protocol::Resp,
            _ => Protocol::Classic,
        };
        let (set_line, get, hit_line) = match protocol {
            Protocol::Classic => (
                text("set ").then(&key).text(&format!(" 0 {exptime} ")),
                text(" ").then(&key),
                text("VALUE ").then(&key).text(" 0 "),
            ),
            Protocol::Meta => (
                text("ms ").then(&key).text(" "),
                text("mg ").then(&key).text(" v\r\n"),
                text("VA "),
            ),
            Protocol::Resp => {
                let key = text(&format!("${key_bytes}\r\n")).then(&key).text("\r\n");
                let set_line = text("*3\r\n$3\r\nSET\r\n").then(&key).text("$");
                (set_line, text("*2\r\n$3\r\nGET\r\n").then(&key), text("$"))
            }
        };
        let length = format!("{value_bytes}\r\n");
        let hit_line = hit_line.text(&length);
        let (set, hit) = (set_line.text(&length).then(&block), hit_line.clone().then(&block));
        Ok(Self { protocol, key, value, set, get, hit_line, hit })
    }
}
