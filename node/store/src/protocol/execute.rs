//! Runs an operation on a key, and composes the replies to classic commands.

use super::compose::{self, MetaReply, error};
use super::execute_meta;
use super::request::{Action, Direction, KeyOp, expiry};
use super::rules::{Ending, store};
use crate::cell::Cell;
use crate::item::bits;
use crate::store::Access;
use crate::{Blocked, Counter, Counters, Position, Store};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Done {
    /// There is something new to ship.
    pub wrote: bool,
    /// A write ended in an error or was too large. An unmet condition is no failure.
    pub failed: bool,
    /// Its reply would hold a value that is longer than allowed, so nothing was done.
    pub needs_room: bool,
}

impl Store {
    /// Runs `op` and appends its reply to `out`, unless that holds a value of over `room` bytes.
    /// `position` is that of its key.
    #[inline]
    pub fn execute(
        &self,
        op: &KeyOp<'_>,
        position: Position,
        now_ms: u64,
        counters: &Counters,
        out: &mut Vec<u8>,
        room: usize,
    ) -> Result<Done, Blocked> {
        let key = op.key();
        let counted = match &op.action {
            &Action::Get { with_cas, touch: None } => self.look(key, position, now_ms, |item| {
                let Some(item) = item else { return (Some(Counter::GetMisses), Access::Noted) };
                if item.value.len() > room {
                    return (None, Access::Unnoted);
                }
                compose::value_block(out, key, &item, with_cas);
                (Some(Counter::GetHits), Access::Noted)
            })?,
            Action::MetaGet(meta) => {
                let reply = MetaReply { key, meta, out };
                execute_meta::try_plain_get(self, position, now_ms, reply, room)?
            }
            _ => None,
        };
        match counted {
            Some(counter) => {
                counters.add(counter, 1);
                Ok(Done::default())
            }
            None => self.execute_locked(op, position, now_ms, counters, out, room),
        }
    }

    fn execute_locked(
        &self,
        op: &KeyOp<'_>,
        position: Position,
        now_ms: u64,
        counters: &Counters,
        out: &mut Vec<u8>,
        room: usize,
    ) -> Result<Done, Blocked> {
        let start = out.len();
        let result = self.update(op.key(), position, now_ms, |cell| {
            if op.returns_value() && cell.live().is_some_and(|item| item.value.len() > room) {
                return Ok((Ending::NeedsRoom, false));
            }
            Ok((run(cell, op, out)?, cell.wrote))
        });
        if op.noreply || result.is_err() {
            out.truncate(start);
        }
        let (ending, wrote) = result?;
        if let Ending::Counted(counter) = ending {
            counters.add(counter, 1);
        }
        let failed = matches!(ending, Ending::Failed | Ending::Counted(Counter::StoreTooLarge));
        Ok(Done { wrote, failed, needs_room: matches!(ending, Ending::NeedsRoom) })
    }
}

#[inline]
fn run(cell: &mut Cell<'_>, op: &KeyOp<'_>, out: &mut Vec<u8>) -> Result<Ending, Blocked> {
    let key = op.key();
    let (reply, counter): (&[u8], _) = match &op.action {
        Action::Store(storage) => {
            let (counter, _) = store(cell, storage, None, false)?;
            let reply: &[u8] = match counter {
                Counter::Stored | Counter::CasHits => b"STORED\r\n",
                Counter::CasBadval => b"EXISTS\r\n",
                Counter::CasMisses => b"NOT_FOUND\r\n",
                _ => b"NOT_STORED\r\n",
            };
            (reply, counter)
        }
        &Action::Get { with_cas, touch: exptime } => {
            if let Some(item) = cell.live() {
                compose::value_block(out, key, &item, with_cas);
            }
            (b"", touch(cell, exptime)?)
        }
        &Action::Touch(exptime) => match touch(cell, Some(exptime))? {
            Counter::TouchHits => (b"TOUCHED\r\n", Counter::TouchHits),
            counter => (b"NOT_FOUND\r\n", counter),
        },
        Action::Delete if cell.live().is_some() => {
            cell.delete()?;
            (b"DELETED\r\n", Counter::DeleteHits)
        }
        Action::Delete => {
            cell.delete_unseen()?;
            (b"NOT_FOUND\r\n", Counter::DeleteMisses)
        }
        &Action::Count(direction, delta) => return count(cell, direction, delta, out),
        Action::MetaGet(meta) => return execute_meta::get(cell, MetaReply { key, meta, out }),
        Action::MetaSet(mode, value, meta) => {
            return execute_meta::set(cell, *mode, value, MetaReply { key, meta, out });
        }
        Action::MetaDelete(meta) => {
            return execute_meta::delete(cell, MetaReply { key, meta, out });
        }
        Action::MetaCount(direction, meta) => {
            return execute_meta::count(cell, *direction, MetaReply { key, meta, out });
        }
    };
    out.extend_from_slice(reply);
    Ok(Ending::Counted(counter))
}

fn touch(cell: &mut Cell<'_>, exptime: Option<i64>) -> Result<Counter, Blocked> {
    if cell.live().is_none() {
        return Ok(Counter::TouchMisses);
    }
    if let Some(exptime) = exptime {
        cell.touch(expiry(exptime, cell.now_ms))?;
    }
    cell.note(bits::FETCHED);
    Ok(Counter::TouchHits)
}

fn count(
    cell: &mut Cell<'_>,
    direction: Direction,
    delta: u64,
    out: &mut Vec<u8>,
) -> Result<Ending, Blocked> {
    let Some(old) = cell.live() else {
        out.extend_from_slice(b"NOT_FOUND\r\n");
        return Ok(Ending::Counted(direction.counter(false)));
    };
    let mut digits = itoa::Buffer::new();
    let Some(item) = direction.step(&old, delta, &mut digits) else {
        out.extend_from_slice(error::NOT_A_NUMBER);
        return Ok(Ending::Failed);
    };
    cell.set(item)?;
    compose::line(out, item.value);
    Ok(Ending::Counted(direction.counter(true)))
}
