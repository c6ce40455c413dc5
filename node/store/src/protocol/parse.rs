//! Finding the next text request in a byte stream, and reading the classic commands.

use super::compose::{self, error};
use super::line::{Line, invalid, is_key, refusal, value_length};
use super::parse_meta;
use super::reply::{FixedReply, ReplyFormat};
use super::request::{
    Action, Direction, KeyOp, Mode, Parsed, Request, Retrieval, StatsKind, Storage,
};
use super::words::Words;
use crate::number::{signed, unsigned};

/// The longest command line, with its line end.
pub const MAX_LINE_BYTES: usize = 2 << 10;
/// The longest line of `get`, `gets`, `gat` or `gats`.
pub const MAX_RETRIEVAL_LINE_BYTES: usize = 256 << 10;

/// Reads the first text request in `input`. The result does not depend on how the input arrived.
#[inline]
pub fn parse(input: &[u8]) -> Parsed<'_> {
    parse_meta::plain_get_key(input).map_or_else(|| parse_any(input), parse_meta::plain_get)
}

fn parse_any(input: &[u8]) -> Parsed<'_> {
    let line_end = |limit: usize| memchr::memchr(b'\n', &input[..input.len().min(limit)]);
    let Some(end) = line_end(MAX_LINE_BYTES).or_else(|| line_end(line_limit(input))) else {
        let used = line_limit(input);
        if input.len() < used {
            return Parsed::Incomplete { needed: input.len() + 1 };
        }
        let (reply, cause) = (FixedReply::Text(error::LINE_TOO_LONG), "a command line is too long");
        return Parsed::Request { request: Request::Fatal { reply, cause }, used };
    };
    let text = input[..end].strip_suffix(b"\r").unwrap_or(&input[..end]);
    let line = Line { input, used: end + 1 };
    let mut words = Words(text);
    let request = match words.next().unwrap_or_default() {
        b"get" => retrieval(text, words, false, false),
        b"gets" => retrieval(text, words, true, false),
        b"gat" => retrieval(text, words, false, true),
        b"gats" => retrieval(text, words, true, true),
        b"set" => return storage(line, words, Mode::Set, false),
        b"add" => return storage(line, words, Mode::Add, false),
        b"replace" => return storage(line, words, Mode::Replace, false),
        b"append" => return storage(line, words, Mode::Append, false),
        b"prepend" => return storage(line, words, Mode::Prepend, false),
        b"cas" => return storage(line, words, Mode::Set, true),
        b"incr" => count(words, Direction::Up),
        b"decr" => count(words, Direction::Down),
        b"touch" => with_number(words, error::BAD_EXPTIME, |word| signed(word).map(Action::Touch)),
        b"delete" => delete(words),
        b"mg" => parse_meta::get(words).unwrap_or_else(invalid),
        b"ms" => return parse_meta::note_quiet(parse_meta::set(line, words), words),
        command @ (b"md" | b"ma") => {
            let read = if command == b"md" { parse_meta::delete } else { parse_meta::count };
            return parse_meta::note_quiet(line.alone(read(words).unwrap_or_else(invalid)), words);
        }
        b"mn" => Request::Reply(FixedReply::Text(b"MN\r\n")),
        b"flush_all" => flush_all(words),
        b"stats" => stats(words),
        b"version" => Request::Reply(FixedReply::Text(compose::VERSION_REPLY)),
        b"verbosity" => verbosity(words),
        b"sync" if words.count() == 0 => Request::Sync(ReplyFormat::Text),
        b"quit" => Request::Quit(FixedReply::NONE),
        // Else a web page could make a browser send commands in the body of a request.
        _ if words.next_back().is_some_and(|word| word.starts_with(b"HTTP/")) => {
            let cause = "the client speaks HTTP, not memcached's protocol";
            Request::Fatal { reply: FixedReply::NONE, cause }
        }
        _ => invalid(error::UNKNOWN),
    };
    line.alone(request)
}

fn line_limit(input: &[u8]) -> usize {
    match Words(&input[..input.len().min(MAX_LINE_BYTES)]).next() {
        Some(b"get" | b"gets" | b"gat" | b"gats") => MAX_RETRIEVAL_LINE_BYTES,
        _ => MAX_LINE_BYTES,
    }
}

/// memcached answers a wrong number of words even under `noreply`.
fn wrong_word_count(lost_write: Option<&[u8]>) -> Request<'_> {
    Request::Invalid { reply: FixedReply::Text(error::UNKNOWN), skip: 0, lost_write }
}

#[inline]
fn retrieval<'a>(
    text: &'a [u8],
    mut keys: Words<'a>,
    with_cas: bool,
    touches: bool,
) -> Request<'a> {
    if keys.0.iter().all(|&byte| byte == b' ') {
        return invalid(error::UNKNOWN);
    }
    let touch = if touches { keys.next().and_then(signed) } else { None };
    if touches && touch.is_none() {
        return invalid(error::BAD_EXPTIME);
    }
    // A list that would pass as one key need not be split here.
    let mut unchecked = keys;
    if !is_key(keys.0) && !std::iter::from_fn(|| unchecked.next_key()).all(is_key) {
        return invalid(error::BAD_LINE);
    }
    let command = &text[..text.len() - keys.0.len()];
    Request::Retrieve(Retrieval { command, keys, with_cas, touch })
}

struct StorageNumbers {
    flags: u64,
    exptime: i64,
    length: usize,
    cas: Option<u64>,
}

impl StorageNumbers {
    #[inline]
    fn read(words: &mut Words<'_>, with_cas: bool) -> Option<Self> {
        Some(Self {
            flags: unsigned(words.next()?)?,
            exptime: signed(words.next()?)?,
            length: value_length(words.next()?)?,
            cas: if with_cas { Some(unsigned(words.next()?)?) } else { None },
        })
    }
}

#[inline]
fn storage<'a>(line: Line<'a>, mut words: Words<'a>, mode: Mode, with_cas: bool) -> Parsed<'a> {
    let key = words.next_key().unwrap_or_default();
    let noreply = words.end_in_noreply();
    let lost_write = noreply.then_some(key);
    let mut rest = words;
    let Some(StorageNumbers { flags, exptime, length, cas }) =
        StorageNumbers::read(&mut rest, with_cas).filter(|_| rest.count() <= 1)
    else {
        return malformed_storage(line, words, with_cas, lost_write);
    };
    let (true, Ok(flags)) = (is_key(key), u32::try_from(flags)) else {
        return line.refuse_value(error::BAD_LINE, length, lost_write);
    };
    line.with_value(length, lost_write, |value| {
        let action = Action::Store(Storage { mode, value, flags, exptime, cas });
        KeyOp { key: key.into(), action, noreply }
    })
}

#[cold]
fn malformed_storage<'a>(
    line: Line<'a>,
    mut words: Words<'a>,
    with_cas: bool,
    lost_write: Option<&'a [u8]>,
) -> Parsed<'a> {
    let (count, numbers) = (words.count(), 3 + usize::from(with_cas));
    // Good numbers after surplus words mean a key with spaces. Its value must not run as commands.
    let surplus = count.saturating_sub(numbers + usize::from(lost_write.is_some()));
    if surplus > 0
        && words.nth(surplus - 1).is_some()
        && let Some(StorageNumbers { length, .. }) = StorageNumbers::read(&mut words, with_cas)
    {
        return line.refuse_value(error::BAD_LINE, length, lost_write);
    }
    line.alone(if count == numbers || count == numbers + 1 {
        refusal(error::BAD_LINE, 0, lost_write)
    } else {
        wrong_word_count(lost_write)
    })
}

fn count(words: Words<'_>, direction: Direction) -> Request<'_> {
    with_number(words, error::BAD_DELTA, |word| Some(Action::Count(direction, unsigned(word)?)))
}

/// Reads `KEY NUMBER [noreply]`.
fn with_number<'a>(
    mut words: Words<'a>,
    bad_number: &'static [u8],
    action: impl FnOnce(&[u8]) -> Option<Action<'a>>,
) -> Request<'a> {
    let key = words.next_key().unwrap_or_default();
    let noreply = words.end_in_noreply();
    let lost_write = noreply.then_some(key);
    let (Some(number), ..=1) = (words.next(), words.count()) else {
        return wrong_word_count(lost_write);
    };
    match action(number) {
        _ if !is_key(key) => refusal(error::BAD_LINE, 0, lost_write),
        Some(action) => Request::Key(KeyOp { key: key.into(), action, noreply }),
        None => refusal(bad_number, 0, lost_write),
    }
}

fn delete(mut words: Words<'_>) -> Request<'_> {
    let Some(key) = words.next_key() else { return wrong_word_count(None) };
    let noreply = words.end_in_noreply();
    let lost_write = noreply.then_some(key);
    match (words.next(), words.next(), words.next()) {
        // Old clients send a delay, which must be 0.
        (None | Some(b"0" | b"noreply"), None, _) | (Some(b"0"), Some(b"noreply"), None) => {
            if !is_key(key) {
                return refusal(error::BAD_LINE, 0, lost_write);
            }
            Request::Key(KeyOp { key: key.into(), action: Action::Delete, noreply })
        }
        (_, _, None) => refusal(error::DELETE_USAGE, 0, lost_write),
        _ => wrong_word_count(lost_write),
    }
}

fn flush_all(mut words: Words<'_>) -> Request<'_> {
    let noreply = words.end_in_noreply();
    let exptime = match words.count() {
        3.. => return wrong_word_count(None),
        count if count == usize::from(noreply) => Some(0),
        _ => words.next().and_then(signed),
    };
    match exptime {
        Some(exptime) => Request::FlushAll { exptime, quiet: noreply, format: ReplyFormat::Text },
        None => invalid(if noreply { b"" } else { error::BAD_EXPTIME }),
    }
}

fn stats(mut words: Words<'_>) -> Request<'_> {
    match words.next().map_or(Some(StatsKind::General), StatsKind::named) {
        Some(kind) => Request::Stats(kind, ReplyFormat::Text),
        None => invalid(error::UNKNOWN),
    }
}

fn verbosity(mut words: Words<'_>) -> Request<'_> {
    if !(1..=2).contains(&words.count()) {
        wrong_word_count(None)
    } else if words.end_in_noreply() {
        Request::Reply(FixedReply::NONE)
    } else if words.next().and_then(unsigned).is_some() {
        Request::Reply(FixedReply::Text(b"OK\r\n"))
    } else {
        invalid(error::BAD_LINE)
    }
}
