//! Reading the meta commands `mg`, `ms`, `md` and `ma`.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use roost_model::limits::MAX_KEY_BYTES;

use super::compose::error;
use super::line::{Line, invalid, is_key, value_length};
use super::request::{Action, Direction, KeyOp, Meta, Mode, Parsed, Request};
use super::words::Words;
use crate::number::{signed, unsigned};

/// The most words that may follow the key.
const MAX_WORDS: usize = 17;
/// The longest opaque token, with its `O`.
const MAX_OPAQUE_BYTES: usize = 32;

const PLAIN_GET_START: &[u8] = b"mg ";
const PLAIN_GET_END: &[u8] = b" v\r\n";

type Refusal = &'static [u8];

/// A meta command's key and flags.
struct Head<'a> {
    key: Cow<'a, [u8]>,
    meta: Meta<'a>,
    opaque_bytes: usize,
}

/// Returns the key if `input` starts with `mg KEY v`, which is all that most clients send. One
/// search ends both the key and the line.
#[inline]
pub(super) fn plain_get_key(input: &[u8]) -> Option<&[u8]> {
    let rest = input.strip_prefix(PLAIN_GET_START)?;
    let length = memchr::memchr3(b' ', b'\r', b'\n', rest)?;
    let (key, end) = rest.split_at(length);
    ((1..=MAX_KEY_BYTES).contains(&length) && end.starts_with(PLAIN_GET_END)).then_some(key)
}

#[inline]
pub(super) fn plain_get(key: &[u8]) -> Parsed<'_> {
    let action = Action::MetaGet(Meta { words: Words(b" v"), with_value: true, ..Meta::default() });
    let request = Request::Key(KeyOp { key: key.into(), action, noreply: false });
    Parsed::Request { request, used: PLAIN_GET_START.len() + key.len() + PLAIN_GET_END.len() }
}

#[inline]
pub(super) fn get(mut words: Words<'_>) -> Result<Request<'_>, Refusal> {
    let key = key(&mut words, error::TOO_MANY_GET_FLAGS)?;
    Head::read(key, words)?.into_request(Action::MetaGet)
}

#[inline]
pub(super) fn set<'a>(line: Line<'a>, mut words: Words<'a>) -> Parsed<'a> {
    let key = key(&mut words, error::TOO_MANY_FLAGS);
    let (key, length) = match (key, words.next().and_then(value_length)) {
        (Ok(key), Some(length)) => (key, length),
        (Ok(_), None) => return line.alone(invalid(error::BAD_LINE)),
        (Err(error::BAD_LINE), Some(length)) => {
            return line.refuse_value(error::BAD_LINE, length, None);
        }
        (Err(reply), _) => return line.alone(invalid(reply)),
    };
    let checked = Head::read(key, words).and_then(|head| {
        let mode = match head.meta.mode {
            None | Some(b'S') => Mode::Set,
            Some(b'E') => Mode::Add,
            Some(b'R') => Mode::Replace,
            Some(b'A') => Mode::Append,
            Some(b'P') => Mode::Prepend,
            Some(_) => return Err(error::BAD_SET_MODE),
        };
        head.check_opaque()?;
        Ok((head, mode))
    });
    match checked {
        Ok((Head { key, meta, .. }, mode)) => line.with_value(length, None, |value| KeyOp {
            key,
            action: Action::MetaSet(mode, value, meta),
            noreply: false,
        }),
        Err(reply) => line.refuse_value(reply, length, None),
    }
}

pub(super) fn delete(mut words: Words<'_>) -> Result<Request<'_>, Refusal> {
    let key = key(&mut words, error::TOO_MANY_FLAGS)?;
    Head::read(key, words).or(Err(error::BAD_OR_DUPLICATE_FLAG))?.into_request(Action::MetaDelete)
}

pub(super) fn count(mut words: Words<'_>) -> Result<Request<'_>, Refusal> {
    let key = key(&mut words, error::TOO_MANY_FLAGS)?;
    let head = Head::read(key, words).or(Err(error::BAD_OR_DUPLICATE_FLAG))?;
    let direction = match head.meta.mode {
        None | Some(b'I' | b'+') => Direction::Up,
        Some(b'D' | b'-') => Direction::Down,
        Some(_) => return Err(error::BAD_COUNT_MODE),
    };
    head.into_request(|meta| Action::MetaCount(direction, meta))
}

/// A refused write with `q` keeps its reply, and counts as lost all the same.
#[inline]
pub(super) fn note_quiet<'a>(mut parsed: Parsed<'a>, mut words: Words<'a>) -> Parsed<'a> {
    if let Parsed::Request { request: Request::Invalid { lost_write, .. }, .. } = &mut parsed {
        *lost_write = words.next_key().filter(|_| words.any(|word| word == b"q"));
    }
    parsed
}

/// Takes the key, and checks the number of words that follow it.
#[inline]
fn key<'a>(words: &mut Words<'a>, too_many: Refusal) -> Result<&'a [u8], Refusal> {
    let key = words.next_key().ok_or(error::UNKNOWN)?;
    if !is_key(key) {
        return Err(error::BAD_LINE);
    }
    if words.0.len() > 2 * MAX_WORDS && Words(words.0).count() > MAX_WORDS {
        return Err(too_many);
    }
    Ok(key)
}

impl<'a> Head<'a> {
    /// Like memcached, it stops at an unknown or repeated flag, and else names the last bad one.
    #[inline]
    fn read(key: &'a [u8], words: Words<'a>) -> Result<Self, Refusal> {
        let meta = Meta { words, ..Meta::default() };
        let mut head = Self { key: key.into(), meta, opaque_bytes: 0 };
        let (mut seen, mut refusal) = (0u128, None);
        for word in words {
            let letter = word[0];
            if letter >= 127 || seen & (1 << letter) != 0 {
                return Err(error::DUPLICATE_FLAG);
            }
            seen |= 1 << letter;
            match head.take_flag(letter, &word[1..]) {
                Ok(()) => {}
                Err(error::BAD_FLAG) => return Err(error::BAD_FLAG),
                Err(error::BAD_LINE) => refusal = refusal.or(Some(error::BAD_LINE)),
                Err(reply) => refusal = Some(reply),
            }
        }
        refusal.map_or(Ok(head), Err)
    }

    #[inline]
    fn take_flag(&mut self, letter: u8, token: &[u8]) -> Result<(), Refusal> {
        let meta = &mut self.meta;
        match letter {
            b'v' => meta.with_value = true,
            b'q' => meta.quiet = true,
            b'u' => meta.no_bump = true,
            b'I' => meta.invalidate = true,
            b'T' => meta.exptime = Some(signed(token).ok_or(error::BAD_TOKEN)?),
            b'N' => meta.vivify = Some(signed(token).ok_or(error::BAD_TOKEN)?),
            b'R' => meta.recache = Some(signed(token).ok_or(error::BAD_TOKEN)?),
            b'C' => meta.cas = Some(unsigned(token).ok_or(error::BAD_TOKEN)?),
            b'D' => meta.delta = Some(unsigned(token).ok_or(error::BAD_META_DELTA)?),
            b'J' => meta.initial = unsigned(token).ok_or(error::BAD_INITIAL)?,
            b'F' => {
                let flags = unsigned(token).and_then(|flags| flags.try_into().ok());
                meta.flags = flags.ok_or(error::BAD_LINE)?;
            }
            b'M' => match token {
                [mode] => meta.mode = Some(*mode),
                _ => return Err(error::BAD_MODE_LENGTH),
            },
            b'b' => {
                meta.base64 = true;
                self.key = STANDARD.decode(&self.key).or(Err(error::BAD_BASE64))?.into();
            }
            b'O' => self.opaque_bytes = 1 + token.len(),
            // These only shape the reply, or are hints for proxies.
            b'c' | b'f' | b'h' | b'k' | b'l' | b's' | b't' | b'L' | b'P' => {}
            _ => return Err(error::BAD_FLAG),
        }
        Ok(())
    }

    fn check_opaque(&self) -> Result<(), Refusal> {
        if self.opaque_bytes > MAX_OPAQUE_BYTES { Err(error::LONG_OPAQUE) } else { Ok(()) }
    }

    #[inline]
    fn into_request(
        self,
        action: impl FnOnce(Meta<'a>) -> Action<'a>,
    ) -> Result<Request<'a>, Refusal> {
        self.check_opaque()?;
        Ok(Request::Key(KeyOp { key: self.key, action: action(self.meta), noreply: false }))
    }
}
