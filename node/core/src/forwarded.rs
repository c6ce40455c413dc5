//! The owner's side of commands that another node has forwarded. It never forwards again.

use std::collections::BTreeSet;

use roost_failure::Failure;
use roost_model::copies::HolderId;
use roost_model::wire::{Command, CommandReply, Forwarded, Unsynced};
use roost_model::{KeyKind, Slot};
use roost_store::Counters;
use roost_store::protocol::{KeyOp, Parsed, Protocol, Request};

use crate::Core;

impl Core {
    /// The replies' values may take `room` bytes.
    pub async fn run_forwarded(
        &self,
        commands: &[Command],
        mut room: usize,
        sender: HolderId,
        counters: &Counters,
    ) -> Result<Forwarded, Failure> {
        let since = self.since();
        let ops = commands.iter().map(|command| op_in(&command.bytes)).collect::<Option<Vec<_>>>();
        let ops = ops.ok_or_else(|| Failure::bad_request("not a command on one key"))?;
        let (mut replies, mut ran, mut wrote) = (Vec::new(), false, false);
        let (mut dependencies, mut plain_slots) = (Vec::new(), BTreeSet::new());
        // Once one of a slot's commands is put off, the rest are too, to keep their order.
        let mut deferred: Vec<Option<Slot>> = Vec::new();
        for (op, command) in ops.iter().zip(commands) {
            let position = self.store.locate(op.key());
            let slot = position.place.map(|place| place.slot);
            if deferred.contains(&slot) {
                replies.push(CommandReply::SendAgain);
                continue;
            }
            if op.is_write() {
                self.note_forwarded_write(sender, position, command.returned_copy);
            }
            let mut reply = Vec::new();
            let execute = |now_ms| match &command.attempt {
                None => self.store.execute(op, position, now_ms, counters, &mut reply, room),
                Some(it) => self.store.execute_locked(
                    op,
                    (position, Some(it)),
                    now_ms,
                    counters,
                    &mut reply,
                    room,
                ),
            };
            plain_slots.extend(slot.filter(|_| position.kind == KeyKind::Plain));
            replies.push(match self.operate(position.place, execute).await {
                Ok(done) if done.needs_room => break,
                Ok(done) => {
                    (ran, wrote) = (true, wrote || done.wrote);
                    dependencies.extend(done.dependency);
                    room = room.saturating_sub(reply.len());
                    self.note_write();
                    if !op.is_write() {
                        self.note_forwarded_read(sender, op.key(), position);
                    }
                    CommandReply::Ran { reply, write_failed: done.failed }
                }
                Err(failure) if failure.is_misdirected() => {
                    deferred.push(slot);
                    CommandReply::SendAgain
                }
                Err(failure) => CommandReply::Refused { cause: failure.message.into() },
            });
        }
        replies.resize(ops.len(), CommandReply::NoRoom);
        // The other node's gate cannot see our dirty keys, so ours is passed in its stead.
        if ran {
            self.pass_commands(since, &dependencies).await?;
        }
        let is_unsynced = wrote && !self.is_queued();
        let unsynced =
            is_unsynced.then(|| Unsynced { session: self.session(), since: Some(since.losses) });
        let versions =
            plain_slots.into_iter().filter_map(|it| Some((it, self.store.latest_version(it)?)));
        Ok(Forwarded { replies, unsynced, versions: versions.collect() })
    }
}

fn op_in(command: &[u8]) -> Option<KeyOp<'_>> {
    match Protocol::of(command).parse(command) {
        Parsed::Request { request: Request::Key(op), .. } => Some(op),
        Parsed::Request { request: Request::Retrieve(retrieval), .. } => retrieval.ops().next(),
        _ => None,
    }
}
