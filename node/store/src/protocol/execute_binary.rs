//! Running the binary protocol's commands on a key.

use super::packet::{Response, Status};
use super::request::{Binary, BinaryAction, Mode, expiry};
use super::rules::{self, Outcome, Uncountable, Unmet};
use crate::locked_key::LockedKey;
use crate::store::Access;
use crate::{Blocked, Counter, Item, number};

pub(super) struct BinaryReply<'a> {
    pub key: &'a [u8],
    pub command: &'a Binary<'a>,
    pub out: &'a mut Vec<u8>,
}

impl BinaryReply<'_> {
    /// Answers a command that shows an item. Its quiet form omits a miss.
    #[inline]
    fn item(&mut self, item: Option<Item<'_>>, with_key: bool) {
        let (id, key) = (self.command.id, if with_key { self.key } else { b"" });
        match item {
            Some(Item { value, flags, cas, .. }) => {
                let (status, extras) = (Status::Success, &flags.to_be_bytes());
                Response { status, cas, extras, key, value }.write(id, self.out);
            }
            None if self.command.quiet => {}
            None if with_key => {
                Response { status: Status::NotFound, key, ..Response::default() }
                    .write(id, self.out);
            }
            None => self.error(Status::NotFound),
        }
    }

    /// Answers a write. Its quiet form omits this.
    #[inline]
    fn success(&mut self, cas: u64, value: &[u8]) {
        if !self.command.quiet {
            Response { cas, value, ..Response::default() }.write(self.command.id, self.out);
        }
    }

    fn error(&mut self, status: Status) {
        Response::of(status).write(self.command.id, self.out);
    }
}

/// Answers a `get` under the read lock.
///
/// It stays out of line, so that it adds nothing to the inlined path of a text read.
#[inline(never)]
pub(super) fn show(
    item: Option<Item<'_>>,
    mut reply: BinaryReply<'_>,
) -> (Option<Counter>, Access) {
    reply.item(item, matches!(reply.command.action, BinaryAction::Get { with_key: true, .. }));
    (Some(if item.is_some() { Counter::GetHits } else { Counter::GetMisses }), Access::Bump)
}

pub(super) fn run(
    locked: &mut LockedKey<'_>,
    mut reply: BinaryReply<'_>,
) -> Result<Outcome, Blocked> {
    let counter = match reply.command.action {
        BinaryAction::Get { with_key, touch } => {
            reply.item(locked.live(), with_key);
            rules::touch(locked, touch)?
        }
        BinaryAction::Touch(exptime) => {
            reply.item(locked.live().map(|item| Item { value: b"", ..item }), false);
            rules::touch(locked, Some(exptime))?
        }
        BinaryAction::Store(ref storage) => {
            let (counter, cas) = rules::store(locked, storage, None, false)?;
            match (counter, storage.mode) {
                (Counter::Stored | Counter::CasHits, _) => reply.success(cas, b""),
                (Counter::CasBadval, _) | (_, Mode::Add) => reply.error(Status::Exists),
                (Counter::CasMisses, _) | (_, Mode::Replace) => reply.error(Status::NotFound),
                _ => reply.error(Status::NotStored),
            }
            counter
        }
        BinaryAction::Delete { cas } => {
            let deleted = rules::delete(locked, cas)?;
            match deleted {
                Ok(()) => reply.success(0, b""),
                Err(Unmet::Missing) => reply.error(Status::NotFound),
                Err(Unmet::Changed) => reply.error(Status::Exists),
            }
            if deleted.is_ok() { Counter::DeleteHits } else { Counter::DeleteMisses }
        }
        BinaryAction::Count { direction, delta, initial, exptime, cas } => {
            let mut digits = itoa::Buffer::new();
            let (item, counter) = match (direction.step(locked, delta, cas, &mut digits), initial) {
                (Ok(item), _) => (item, direction.counter(true)),
                (Err(Uncountable::Missing), Some(initial)) => {
                    let value = digits.format(initial).as_bytes();
                    let expires_at = expiry(exptime, locked.now_ms);
                    (Item { value, expires_at, ..Item::default() }, Counter::Created)
                }
                (Err(why), _) => {
                    reply.error(match why {
                        Uncountable::Missing => Status::NotFound,
                        Uncountable::Changed => Status::Exists,
                        Uncountable::NotANumber => Status::NotANumber,
                    });
                    return Ok(why.outcome(direction));
                }
            };
            let count = number::unsigned(item.value).unwrap_or_default();
            reply.success(locked.set(item)?, &count.to_be_bytes());
            counter
        }
    };
    Ok(Outcome::Counted(counter))
}
