//! Running the meta commands. Flags take effect in the order sent: `t T30` shows the old expiry.

use super::compose::{MetaReply, error};
use super::request::{Direction, Meta, Mode, Storage, expiry};
use super::rules::{self, Outcome, Uncountable, Unmet, store};
use crate::item::{Item, bits, seconds};
use crate::locked_key::LockedKey;
use crate::store::Access;
use crate::{Blocked, Counter};

/// Answers an `mg` under the read lock, or returns `None` if it may have to change the item.
#[inline]
pub(super) fn show(
    item: Option<Item<'_>>,
    now_ms: u64,
    mut reply: MetaReply<'_>,
    room: usize,
) -> (Option<Counter>, Access) {
    let meta = reply.meta;
    let access = if meta.no_bump { Access::NoBump } else { Access::Bump };
    match item {
        None => (Some(miss(&mut reply)), access),
        Some(item) if meta.with_value && item.value.len() > room => (None, Access::NoBump),
        Some(item) if item.has(bits::STALE) && !item.has(bits::TOKEN_SENT) => {
            (None, Access::NoBump)
        }
        Some(item) => {
            hit(&mut reply, &item, false, now_ms);
            (Some(Counter::GetHits), access)
        }
    }
}

pub(super) fn get(
    locked: &mut LockedKey<'_>,
    mut reply: MetaReply<'_>,
) -> Result<Outcome, Blocked> {
    let (meta, now_ms) = (reply.meta, locked.now_ms);
    let won = match locked.live() {
        Some(item) => {
            let won = hit(&mut reply, &item, false, now_ms);
            if let Some(exptime) = meta.exptime {
                locked.touch(expiry(exptime, now_ms))?;
            }
            won
        }
        None if meta.vivify.is_some() => {
            let expires_at = final_expiry(meta, 0, true, now_ms);
            let cas = locked.set(Item { expires_at, ..Item::default() })?;
            hit(&mut reply, &Item { cas, ..Item::default() }, true, now_ms)
        }
        None => return Ok(Outcome::Counted(miss(&mut reply))),
    };
    if won {
        locked.set_local_bits(bits::TOKEN_SENT);
    }
    if !meta.no_bump {
        locked.set_local_bits(bits::FETCHED);
    }
    Ok(Outcome::Counted(if meta.exptime.is_some() { Counter::TouchHits } else { Counter::GetHits }))
}

fn miss(reply: &mut MetaReply<'_>) -> Counter {
    if !reply.meta.quiet {
        reply.status(b"EN", None);
    }
    Counter::GetMisses
}

/// Writes the reply to an `mg` that found or `created` an item. Returns whether the client won the
/// right to refresh it.
#[inline]
fn hit(reply: &mut MetaReply<'_>, item: &Item<'_>, created: bool, now_ms: u64) -> bool {
    let meta = reply.meta;
    let (mut expires_at, mut needs_refresh) = (item.expires_at, created || item.has(bits::STALE));
    reply.start_hit(item.value);
    for word in meta.words {
        match word[0] {
            b'v' => {}
            b'c' => reply.number(b'c', item.cas),
            b'f' => reply.number(b'f', item.flags),
            b's' => reply.number(b's', item.value.len()),
            b't' => reply.time_to_live(expires_at, now_ms),
            b'h' => reply.number(b'h', u8::from(item.has(bits::FETCHED))),
            b'l' if item.accessed == 0 => reply.number(b'l', 0),
            b'l' => reply.number(b'l', seconds(now_ms).saturating_sub(item.accessed)),
            b'T' | b'N' => expires_at = expiry_after(word, meta, expires_at, created, now_ms),
            b'R' => {
                let due = meta.recache.map_or(0, |exptime| expiry(exptime, now_ms));
                needs_refresh |= (1..due).contains(&expires_at);
            }
            _ => reply.echo(word),
        }
    }
    let won = needs_refresh && !item.has(bits::TOKEN_SENT);
    let status_flags =
        [(b'Z', item.has(bits::TOKEN_SENT)), (b'X', item.has(bits::STALE)), (b'W', won)];
    for (letter, applies) in status_flags {
        if applies {
            reply.letter(letter);
        }
    }
    reply.finish_hit(item.value);
    won
}

/// An item's expiry once the flag `word` has taken effect.
fn expiry_after(word: &[u8], meta: &Meta<'_>, before: u64, created: bool, now_ms: u64) -> u64 {
    let exptime = match word[0] {
        b'T' => meta.exptime,
        b'N' if created => meta.vivify,
        _ => None,
    };
    exptime.map_or(before, |exptime| expiry(exptime, now_ms))
}

fn final_expiry(meta: &Meta<'_>, before: u64, created: bool, now_ms: u64) -> u64 {
    meta.words.fold(before, |before, word| expiry_after(word, meta, before, created, now_ms))
}

#[inline]
pub(super) fn set(
    locked: &mut LockedKey<'_>,
    mode: Mode,
    value: &[u8],
    mut reply: MetaReply<'_>,
) -> Result<Outcome, Blocked> {
    let Meta { flags, exptime, cas, vivify, invalidate, quiet, .. } = *reply.meta;
    let storage = Storage { mode, value, flags, exptime: exptime.unwrap_or(0), cas };
    let (counter, cas) = store(locked, &storage, vivify, invalidate)?;
    let code = match counter {
        Counter::Stored | Counter::CasHits => b"HD",
        Counter::CasBadval => b"EX",
        Counter::CasMisses => b"NF",
        _ => b"NS",
    };
    if !(quiet && code == b"HD") {
        reply.status(code, Some(cas));
    }
    Ok(Outcome::Counted(counter))
}

pub(super) fn delete(
    locked: &mut LockedKey<'_>,
    mut reply: MetaReply<'_>,
) -> Result<Outcome, Blocked> {
    let meta = reply.meta;
    let (code, outcome) = match locked.live() {
        None if meta.invalidate => (b"NF", Outcome::Counted(Counter::DeleteMisses)),
        Some(item) if meta.invalidate && meta.cas.is_none_or(|cas| cas == item.cas) => {
            locked.invalidate(meta.exptime.map(|exptime| expiry(exptime, locked.now_ms)))?;
            (b"HD", Outcome::Uncounted)
        }
        _ => match rules::delete(locked, meta.cas)? {
            Ok(()) => (b"HD", Outcome::Counted(Counter::DeleteHits)),
            Err(Unmet::Missing) => (b"NF", Outcome::Counted(Counter::DeleteMisses)),
            Err(Unmet::Changed) => (b"EX", Outcome::Counted(Counter::DeleteMisses)),
        },
    };
    if !(meta.quiet && code == b"HD") {
        reply.status(code, None);
    }
    Ok(outcome)
}

pub(super) fn count(
    locked: &mut LockedKey<'_>,
    direction: Direction,
    mut reply: MetaReply<'_>,
) -> Result<Outcome, Blocked> {
    let (meta, now_ms) = (reply.meta, locked.now_ms);
    let mut digits = itoa::Buffer::new();
    let delta = meta.delta.unwrap_or(1);
    let (item, created) = match direction.step(locked, delta, meta.cas, &mut digits) {
        Ok(item) => (item, false),
        Err(Uncountable::Missing) if meta.vivify.is_some() => {
            (Item { value: digits.format(meta.initial).as_bytes(), ..Item::default() }, true)
        }
        Err(why) => {
            match why {
                Uncountable::Missing => reply.status(b"NF", None),
                Uncountable::Changed => reply.status(b"EX", None),
                Uncountable::NotANumber => reply.out.extend_from_slice(error::NOT_A_NUMBER),
            }
            return Ok(why.outcome(direction));
        }
    };
    let mut expires_at = item.expires_at;
    let cas =
        locked.set(Item { expires_at: final_expiry(meta, expires_at, created, now_ms), ..item })?;
    if created || !meta.quiet {
        reply.start_hit(item.value);
        for word in meta.words {
            match word[0] {
                b'c' => reply.number(b'c', cas),
                b't' => reply.time_to_live(expires_at, now_ms),
                b'T' | b'N' => expires_at = expiry_after(word, meta, expires_at, created, now_ms),
                _ => reply.echo(word),
            }
        }
        reply.finish_hit(item.value);
    }
    Ok(Outcome::Counted(if created { Counter::Created } else { direction.counter(true) }))
}
