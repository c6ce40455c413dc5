//! A connection's commands for other nodes' keys, gathered so that each owner gets one call.
//!
//! The connection runs on meanwhile. Each reply is put in its place in the output afterwards.

use roost_failure::{Failure, Outcome};
use roost_model::wire::Command;
use roost_model::{KeyKind, Place, Slot};
use roost_store::protocol::{KeyOp, ReplyFormat};

const MAX_COMMANDS: usize = 128;
const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyKind {
    /// `noreply`: a failure is not shown.
    Silent,
    /// A meta write with `q`, or a quiet binary one: a failure is shown, but clients do not look for one.
    Quiet,
    Answered,
    /// One key of a retrieval. A failure takes the place of the rest of that retrieval's reply.
    Retrieved,
    /// A binary read whose error would pass for a miss, after which PHP overwrites the session that
    /// it could not read. A failure closes the connection instead.
    AnsweredOrClosed,
}

impl ReplyKind {
    pub fn of(op: &KeyOp<'_>) -> Self {
        match (op.is_noreply(), op.is_quiet_write()) {
            (true, _) => Self::Silent,
            (_, true) => Self::Quiet,
            _ if op.error_reads_as_miss() => Self::AnsweredOrClosed,
            _ => Self::Answered,
        }
    }

    pub fn is_awaited(self) -> bool {
        !matches!(self, Self::Silent | Self::Quiet)
    }
}

pub struct PendingCommand {
    pub place: Place,
    pub key_kind: KeyKind,
    pub kind: ReplyKind,
    pub format: ReplyFormat,
    pub is_write: bool,
    pub is_delete: bool,
    /// Where in the output the reply belongs.
    pub reply_at: usize,
}

/// A command, with its slot and the index of its entry.
pub type Sendable = (Slot, (usize, Command));

#[derive(Default)]
pub struct Outbox {
    pub pending: Vec<PendingCommand>,
    pub commands: Vec<Sendable>,
    bytes: usize,
    /// Where the replies of the retrievals among the commands end.
    pub retrieval_ends: Vec<usize>,
}

impl Outbox {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.pending.len() >= MAX_COMMANDS || self.bytes >= MAX_BYTES
    }

    /// Whether a command for the slot waits here, which the slot's next must not overtake.
    #[inline]
    pub fn holds(&self, slot: Slot) -> bool {
        self.pending.iter().any(|entry| entry.place.slot == slot)
    }

    /// Whether `op` must wait until the outbox has been sent. A delete may release a lock, which
    /// must follow the writes that it guarded, whichever nodes own them. A run of deletes stays one batch.
    #[inline]
    pub fn holds_back(&self, op: &KeyOp<'_>) -> bool {
        !self.is_empty()
            && op.is_delete()
            && self.pending.iter().any(|entry| entry.is_write && !entry.is_delete)
    }

    pub fn holds_a_write(&self) -> bool {
        self.pending.iter().any(|entry| entry.is_write)
    }

    pub fn add(&mut self, entry: PendingCommand, command: Command) {
        self.bytes += command.bytes.len();
        self.commands.push((entry.place.slot, (self.pending.len(), command)));
        self.pending.push(entry);
    }

    #[inline]
    pub fn end_retrieval(&mut self, at: usize) {
        if !self.is_empty() {
            self.retrieval_ends.push(at);
        }
    }
}

/// A `gat` may have touched its other keys, even if this one was refused.
pub fn retrieval_failure(failure: Failure, is_write: bool) -> Failure {
    if is_write { failure.after_an_effect() } else { failure }
}

pub fn write_server_error(failure: &Failure, format: ReplyFormat, out: &mut Vec<u8>) {
    let message = format!("{}: {}", failure.outcome.as_str(), failure.message);
    format.write_server_error(failure.outcome == Outcome::Refused, &message, out);
}
