//! Runs an operation on a key, and composes the replies to classic commands.

use roost_model::wire::Attempt;

use super::compose::{self, MetaReply, error};
use super::execute_binary::{self, BinaryReply};
use super::execute_meta;
use super::request::{Action, Direction, KeyOp};
use super::rules::{Outcome, Uncountable, delete, store, touch};
use crate::locked_key::LockedKey;
use crate::store::Access;
use crate::{Blocked, Counter, Counters, Dependency, Item, Position, Store};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Done {
    /// There is something new to ship.
    pub wrote: bool,
    /// A write ended in an error or was too large. An unmet condition is no failure.
    pub failed: bool,
    /// Its reply would hold a value that is longer than allowed, so nothing was done.
    pub needs_room: bool,
    /// The unshipped write that the operation made or saw.
    pub dependency: Option<Dependency>,
}

impl Store {
    /// Runs `op` and appends its reply to `out`, unless that holds a value of over `room` bytes.
    /// `position` is that of its key.
    ///
    /// Copying its result through the stack stalls the processor, so the path of a read is inlined
    /// by force. That saves 3% of a pipelined command's CPU.
    #[inline(always)]
    pub fn execute(
        &self,
        op: &KeyOp<'_>,
        position: Position,
        now_ms: u64,
        counters: &Counters,
        out: &mut Vec<u8>,
        room: usize,
    ) -> Result<Done, Blocked> {
        let (counted, dependency) = match op.is_plain_read() {
            true => self.lookup(
                op.key(),
                position,
                now_ms,
                #[inline(always)]
                |item| show(op, item, now_ms, out, room),
            )?,
            false => (None, None),
        };
        match counted {
            Some(counter) => {
                counters.add(counter, 1);
                Ok(Done { dependency, ..Done::default() })
            }
            None => self.execute_locked(op, (position, None), now_ms, counters, out, room),
        }
    }

    /// Answers a read from this node's copy of another's key, or returns `None`. `now` is
    /// the wall clock, and that of the copies' leases as read after the command arrived.
    #[inline]
    pub fn read_copy(
        &self,
        op: &KeyOp<'_>,
        position: Position,
        now @ (now_ms, _): (u64, u64),
        counters: &Counters,
        out: &mut Vec<u8>,
        room: usize,
    ) -> Option<Done> {
        if !op.is_plain_read() || position.lendable().is_none() {
            return None;
        }
        let shown = self.lookup_copy(
            op.key(),
            position,
            now,
            #[inline(always)]
            |item| show(op, item, now_ms, out, room),
        );
        let Some(counter) = shown? else {
            return Some(Done { needs_room: true, ..Done::default() });
        };
        let is_hit = counter == Counter::GetHits;
        counters.add(if is_hit { Counter::CopyHits } else { Counter::CopyMisses }, 1);
        Some(Done::default())
    }

    /// As [`execute`](Self::execute), with the key locked. An attempt runs only where it cannot take
    /// effect twice.
    pub fn execute_locked(
        &self,
        op: &KeyOp<'_>,
        (position, attempt): (Position, Option<&Attempt>),
        now_ms: u64,
        counters: &Counters,
        out: &mut Vec<u8>,
        room: usize,
    ) -> Result<Done, Blocked> {
        let start = out.len();
        let is_blind = op.is_blind() && attempt.is_none_or(|it| it.lost_in.is_none());
        let result = self.update(op.key(), position, is_blind, now_ms, |locked| {
            if let Some((&attempt, place)) = attempt.zip(position.place) {
                locked
                    .admit_attempt((attempt, place.slot), |item| op.leaves_as_is(item, now_ms))?;
            }
            if op.returns_value() && locked.live().is_some_and(|item| item.value.len() > room) {
                return Ok((Outcome::NeedsRoom, false, None));
            }
            Ok((run(locked, op, out)?, locked.wrote, locked.dependency()))
        });
        if op.noreply || result.is_err() {
            out.truncate(start);
        }
        let (outcome, wrote, dependency) = result?;
        if let Outcome::Counted(counter) = outcome {
            counters.add(counter, 1);
        }
        let failed = matches!(outcome, Outcome::Failed | Outcome::Counted(Counter::StoreTooLarge));
        Ok(Done { wrote, failed, needs_room: matches!(outcome, Outcome::NeedsRoom), dependency })
    }
}

/// Answers a plain read. `None` if it lacks room, or must change the item after all.
#[inline(always)]
fn show(
    op: &KeyOp<'_>,
    item: Option<Item<'_>>,
    now_ms: u64,
    out: &mut Vec<u8>,
    room: usize,
) -> (Option<Counter>, Access) {
    let key = op.key();
    match (&op.action, item) {
        (Action::MetaGet(meta), _) => {
            execute_meta::show(item, now_ms, MetaReply { key, meta, out }, room)
        }
        (_, Some(item)) if item.value.len() > room => (None, Access::NoBump),
        (Action::Binary(command), _) => {
            execute_binary::show(item, BinaryReply { key, command, out })
        }
        (action, Some(item)) => {
            let with_cas = matches!(action, Action::Get { with_cas: true, .. });
            compose::value_block(out, key, &item, with_cas);
            (Some(Counter::GetHits), Access::Bump)
        }
        (_, None) => (Some(Counter::GetMisses), Access::Bump),
    }
}

#[inline]
fn run(locked: &mut LockedKey<'_>, op: &KeyOp<'_>, out: &mut Vec<u8>) -> Result<Outcome, Blocked> {
    let key = op.key();
    let (reply, counter): (&[u8], _) = match &op.action {
        Action::Store(storage) => {
            let (counter, _) = store(locked, storage, None, false)?;
            let reply: &[u8] = match counter {
                Counter::Stored | Counter::CasHits => b"STORED\r\n",
                Counter::CasBadval => b"EXISTS\r\n",
                Counter::CasMisses => b"NOT_FOUND\r\n",
                _ => b"NOT_STORED\r\n",
            };
            (reply, counter)
        }
        &Action::Get { with_cas, touch: exptime } => {
            if let Some(item) = locked.live() {
                compose::value_block(out, key, &item, with_cas);
            }
            (b"", touch(locked, exptime)?)
        }
        &Action::Touch(exptime) => match touch(locked, Some(exptime))? {
            Counter::TouchHits => (b"TOUCHED\r\n", Counter::TouchHits),
            counter => (b"NOT_FOUND\r\n", counter),
        },
        Action::Delete => match delete(locked, None)? {
            Ok(()) => (b"DELETED\r\n", Counter::DeleteHits),
            Err(_) => (b"NOT_FOUND\r\n", Counter::DeleteMisses),
        },
        &Action::Count(direction, delta) => return count(locked, direction, delta, out),
        Action::MetaGet(meta) => return execute_meta::get(locked, MetaReply { key, meta, out }),
        Action::MetaSet(mode, value, meta) => {
            return execute_meta::set(locked, *mode, value, MetaReply { key, meta, out });
        }
        Action::MetaDelete(meta) => {
            return execute_meta::delete(locked, MetaReply { key, meta, out });
        }
        Action::MetaCount(direction, meta) => {
            return execute_meta::count(locked, *direction, MetaReply { key, meta, out });
        }
        Action::Binary(command) => {
            return execute_binary::run(locked, BinaryReply { key, command, out });
        }
    };
    out.extend_from_slice(reply);
    Ok(Outcome::Counted(counter))
}

fn count(
    locked: &mut LockedKey<'_>,
    direction: Direction,
    delta: u64,
    out: &mut Vec<u8>,
) -> Result<Outcome, Blocked> {
    let mut digits = itoa::Buffer::new();
    let item = match direction.step(locked, delta, None, &mut digits) {
        Ok(item) => item,
        Err(why) => {
            let is_missing = matches!(why, Uncountable::Missing);
            out.extend_from_slice(if is_missing { b"NOT_FOUND\r\n" } else { error::NOT_A_NUMBER });
            return Ok(why.outcome(direction));
        }
    };
    locked.set(item)?;
    compose::line(out, item.value);
    Ok(Outcome::Counted(direction.counter(true)))
}
