//! The rules for storing and counting, which classic and meta commands share.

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

impl Direction {
    pub(super) fn counter(self, hit: bool) -> Counter {
        match (self, hit) {
            (Self::Up, true) => Counter::IncrHits,
            (Self::Up, false) => Counter::IncrMisses,
            (Self::Down, true) => Counter::DecrHits,
            (Self::Down, false) => Counter::DecrMisses,
        }
    }

    /// The item after counting by `delta`, or `None` if it holds no number.
    pub(super) fn step<'a>(
        self,
        old: &Item<'_>,
        delta: u64,
        digits: &'a mut itoa::Buffer,
    ) -> Option<Item<'a>> {
        let before = number::unsigned(old.value)?;
        let after = match self {
            Self::Up => before.wrapping_add(delta),
            Self::Down => before.saturating_sub(delta),
        };
        let value = digits.format(after).as_bytes();
        // memcached makes a new item only when the number grows longer.
        let bits = if value.len() > old.value.len() { 0 } else { old.bits };
        Some(Item { value, flags: old.flags, expires_at: old.expires_at, bits, ..Item::default() })
    }
}
