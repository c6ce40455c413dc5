//! The rules for changing an item, which classic, meta and binary commands share.

use roost_model::limits::MAX_VALUE_BYTES;

use super::request::{Direction, Mode, Storage, expiry};
use crate::item::{Item, bits};
use crate::locked_key::LockedKey;
use crate::{Blocked, Counter, number};

/// How an operation ended, as far as the statistics and the caller care.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Counted(Counter),
    Uncounted,
    Failed,
    NeedsRoom,
}

/// Applies a storage command. Returns its outcome, and the new `cas` token or 0.
///
/// With `vivify`, appending to a missing item creates it with that `exptime`. With `invalidate`, a
/// value whose token is out of date is stored as stale.
#[inline]
pub(super) fn store(
    locked: &mut LockedKey<'_>,
    storage: &Storage<'_>,
    vivify: Option<i64>,
    invalidate: bool,
) -> Result<(Counter, u64), Blocked> {
    let Storage { mode, value, flags, exptime, cas } = *storage;
    let new = Item { value, flags, expires_at: expiry(exptime, locked.now_ms), ..Item::default() };
    let joined;
    let (counter, item) = match (mode, cas, locked.live()) {
        (Mode::Set, None, _) | (Mode::Add, _, None) | (Mode::Replace, None, Some(_)) => {
            (Counter::Stored, new)
        }
        (Mode::Add, _, Some(_)) | (Mode::Replace, None, None) => {
            return Ok((Counter::NotStored, 0));
        }
        (Mode::Set | Mode::Replace, Some(_), None) => return Ok((Counter::CasMisses, 0)),
        (Mode::Set | Mode::Replace, Some(cas), Some(old)) => {
            if cas == old.cas {
                (Counter::CasHits, new)
            } else if invalidate && (1..old.cas).contains(&cas) {
                let bits = bits::STALE | (old.bits & bits::TOKEN_SENT);
                (Counter::CasHits, Item { expires_at: old.expires_at, bits, ..new })
            } else {
                return Ok((Counter::CasBadval, 0));
            }
        }
        (Mode::Append | Mode::Prepend, _, None) => {
            let Some(exptime) = vivify else { return Ok((Counter::NotStored, 0)) };
            (Counter::Stored, Item { expires_at: expiry(exptime, locked.now_ms), ..new })
        }
        (Mode::Append | Mode::Prepend, _, Some(old)) => {
            if cas.is_some_and(|cas| cas != 0 && cas != old.cas) {
                return Ok((Counter::CasBadval, 0));
            }
            if old.value.len() + value.len() > MAX_VALUE_BYTES {
                return Ok((Counter::StoreTooLarge, 0));
            }
            let parts = if mode == Mode::Append { [old.value, value] } else { [value, old.value] };
            joined = parts.concat();
            let Item { flags, expires_at, .. } = old;
            (Counter::Stored, Item { value: &joined, flags, expires_at, ..new })
        }
    };
    Ok((counter, locked.set(item)?))
}

/// Counts as a use of the item, and gives it a new expiry if there is an `exptime`.
pub(super) fn touch(locked: &mut LockedKey<'_>, exptime: Option<i64>) -> Result<Counter, Blocked> {
    if locked.live().is_none() {
        return Ok(Counter::TouchMisses);
    }
    if let Some(exptime) = exptime {
        locked.touch(expiry(exptime, locked.now_ms))?;
    }
    locked.set_local_bits(bits::FETCHED);
    Ok(Counter::TouchHits)
}

/// Why an item was not deleted.
#[derive(Clone, Copy)]
pub(super) enum Unmet {
    Missing,
    /// It has another `cas` token.
    Changed,
}

/// Deletes the item, if it has the token `cas` or none is given.
pub(super) fn delete(
    locked: &mut LockedKey<'_>,
    cas: Option<u64>,
) -> Result<Result<(), Unmet>, Blocked> {
    match (locked.live(), cas) {
        (None, None) => locked.delete_unseen().map(|()| Err(Unmet::Missing)),
        (None, Some(_)) => Ok(Err(Unmet::Missing)),
        (Some(item), Some(cas)) if cas != item.cas => Ok(Err(Unmet::Changed)),
        (Some(_), _) => locked.delete().map(|_| Ok(())),
    }
}

#[derive(Clone, Copy)]
pub(super) enum Uncountable {
    Missing,
    /// The item has another `cas` token.
    Changed,
    NotANumber,
}

impl Uncountable {
    pub fn outcome(self, direction: Direction) -> Outcome {
        match self {
            Self::Missing => Outcome::Counted(direction.counter(false)),
            Self::Changed => Outcome::Uncounted,
            Self::NotANumber => Outcome::Failed,
        }
    }
}

impl Direction {
    pub(super) fn counter(self, hit: bool) -> Counter {
        match (self, hit) {
            (Self::Up, true) => Counter::IncrHits,
            (Self::Up, false) => Counter::IncrMisses,
            (Self::Down, true) => Counter::DecrHits,
            (Self::Down, false) => Counter::DecrMisses,
        }
    }

    /// The item after counting by `delta`, for the caller to store. A `cas` token of 0 is none.
    pub(super) fn step<'a>(
        self,
        locked: &LockedKey<'_>,
        delta: u64,
        cas: Option<u64>,
        digits: &'a mut itoa::Buffer,
    ) -> Result<Item<'a>, Uncountable> {
        let old = locked.live().ok_or(Uncountable::Missing)?;
        // memcached calls an empty value no number before it looks at the token.
        if !old.value.is_empty() && cas.is_some_and(|cas| cas != 0 && cas != old.cas) {
            return Err(Uncountable::Changed);
        }
        let before = number::unsigned(old.value).ok_or(Uncountable::NotANumber)?;
        let after = match self {
            Self::Up => before.wrapping_add(delta),
            Self::Down => before.saturating_sub(delta),
        };
        let value = digits.format(after).as_bytes();
        // memcached makes a new item only when the number grows longer.
        let bits = if value.len() > old.value.len() { 0 } else { old.bits };
        Ok(Item { value, flags: old.flags, expires_at: old.expires_at, bits, ..Item::default() })
    }
}
