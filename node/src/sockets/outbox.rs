//! A connection's commands for other nodes' users, gathered so that each owner gets one call.
//!
//! The connection runs on meanwhile. Each reply is put in its place in the output afterwards.

use bytes::Bytes;
use hyper::StatusCode;
use roost_model::wire::{Call, Command, CommandReply, Forwarded, Unsynced};
use roost_model::{Place, Slot, Stored};
use roost_net::{Courier, Failure, Patience};
use roost_store::protocol::KeyOp;

use super::commands::write_server_error;

const MAX_COMMANDS: usize = 128;
const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `noreply`: a failure is not shown.
    Silent,
    /// A meta write with `q`: a failure is shown, but clients do not look for one.
    Quiet,
    Answered,
    /// One key of a retrieval. A failure takes the place of the rest of that retrieval's reply.
    Retrieved,
}

impl Kind {
    pub fn of(op: &KeyOp<'_>) -> Self {
        match (op.is_noreply(), op.is_quiet_write()) {
            (true, _) => Self::Silent,
            (_, true) => Self::Quiet,
            _ => Self::Answered,
        }
    }
}

pub struct Parcel {
    pub place: Place,
    pub kind: Kind,
    pub is_write: bool,
    /// Where in the output the reply belongs.
    pub reply_at: usize,
}

/// The result of a command that ran on its owner.
#[derive(Clone)]
pub struct Ran {
    pub reply: Vec<u8>,
    pub write_failed: bool,
}

#[derive(Default)]
pub struct Outbox {
    parcels: Vec<Parcel>,
    commands: Vec<(Slot, (usize, Command))>,
    bytes: usize,
    /// Where the replies of the retrievals among the parcels end.
    retrieval_ends: Vec<usize>,
}

/// What the connection must still act on, once the replies are in its output.
#[derive(Default)]
pub struct Settled {
    pub silent_refusals: Vec<Place>,
    pub unsynced: Vec<Unsynced>,
    /// The retrieval that is still being run has been ended by an error.
    pub open_retrieval_failed: bool,
}

impl Outbox {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.parcels.is_empty()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.parcels.len() >= MAX_COMMANDS || self.bytes >= MAX_BYTES
    }

    /// If so, the slot's next command must not overtake it.
    #[inline]
    pub fn holds(&self, slot: Slot) -> bool {
        self.parcels.iter().any(|parcel| parcel.place.slot == slot)
    }

    pub fn holds_a_write(&self) -> bool {
        self.parcels.iter().any(|parcel| parcel.is_write)
    }

    pub fn add(&mut self, parcel: Parcel, command: Vec<u8>) {
        self.bytes += command.len();
        self.commands.push((parcel.place.slot, (self.parcels.len(), Command(command))));
        self.parcels.push(parcel);
    }

    #[inline]
    pub fn end_retrieval(&mut self, at: usize) {
        if !self.is_empty() {
            self.retrieval_ends.push(at);
        }
    }

    pub async fn settle(
        mut self,
        courier: &Courier,
        patience: Patience,
        out: &mut Vec<u8>,
    ) -> Settled {
        let mut results =
            vec![Err(Failure::unavailable("no node serves this user now")); self.parcels.len()];
        let mut unsynced = Vec::new();
        let call = |sent: &[(Slot, (usize, Command))]| Call::Forward {
            commands: sent.iter().map(|(_, (_, command))| command.clone()).collect(),
        };
        let taken = |sent: Vec<(Slot, (usize, Command))>, reply: Result<Bytes, Failure>| {
            let replies = match reply.and_then(|reply| decode(&reply)) {
                Ok(forwarded) => {
                    unsynced.extend(forwarded.unsynced);
                    forwarded.replies.into_iter().map(result_of).collect()
                }
                Err(failure) => vec![Some(Err(failure)); sent.len()],
            };
            let mut again = Vec::new();
            for (item, reply) in sent.into_iter().zip(replies) {
                match reply {
                    Some(result) => results[item.1.0] = result,
                    None => again.push(item),
                }
            }
            Ok(again)
        };
        // Whatever found no owner in time keeps the refusal that it started with.
        let _ = courier.scatter(std::mem::take(&mut self.commands), patience, call, taken).await;
        Settled { unsynced, ..self.splice(results, out) }
    }

    fn splice(&self, results: Vec<Result<Ran, Failure>>, out: &mut Vec<u8>) -> Settled {
        let local = std::mem::take(out);
        let (mut settled, mut copied) = (Settled::default(), 0);
        for (parcel, result) in self.parcels.iter().zip(results) {
            // An error has ended this parcel's retrieval.
            if parcel.reply_at < copied {
                continue;
            }
            out.extend_from_slice(&local[copied..parcel.reply_at]);
            copied = parcel.reply_at;
            let has_failed = result.as_ref().map_or(true, |ran| ran.write_failed);
            if has_failed && matches!(parcel.kind, Kind::Silent | Kind::Quiet) {
                settled.silent_refusals.push(parcel.place);
            }
            match (result, parcel.kind) {
                (_, Kind::Silent) => {}
                (Ok(ran), _) => out.extend_from_slice(&ran.reply),
                (Err(failure), Kind::Quiet | Kind::Answered) => write_server_error(&failure, out),
                (Err(failure), Kind::Retrieved) => {
                    write_server_error(&retrieval_failure(failure, parcel.is_write), out);
                    match self.retrieval_ends.iter().find(|&&end| end > parcel.reply_at) {
                        Some(&end) => copied = end,
                        None => return Settled { open_retrieval_failed: true, ..settled },
                    }
                }
            }
        }
        out.extend_from_slice(&local[copied..]);
        settled
    }
}

/// A `gat` may have touched its other keys, even if this one was refused.
pub fn retrieval_failure(failure: Failure, is_write: bool) -> Failure {
    if is_write { failure.after_an_effect() } else { failure }
}

fn decode(reply: &[u8]) -> Result<Forwarded, Failure> {
    Forwarded::decode(reply).map_err(|e| Failure::unknown(StatusCode::BAD_GATEWAY, e.to_string()))
}

fn result_of(reply: CommandReply) -> Option<Result<Ran, Failure>> {
    match reply {
        CommandReply::Ran { reply, write_failed } => Some(Ok(Ran { reply, write_failed })),
        CommandReply::Refused { cause } => Some(Err(Failure::unavailable(cause))),
        CommandReply::SendAgain => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In `script`, a local reply is its text, `|` ends a retrieval, and `R`, `A`, `Q` or `S` is a parcel
    /// of that kind, which fails if `!` follows.
    fn check(script: &str) -> (String, usize, bool) {
        let (mut outbox, mut out, mut results) = (Outbox::default(), Vec::new(), Vec::new());
        for step in script.split(' ') {
            let kind = match step.trim_end_matches('!') {
                "R" => Kind::Retrieved,
                "A" => Kind::Answered,
                "Q" => Kind::Quiet,
                "S" => Kind::Silent,
                local => {
                    out.extend_from_slice(local.as_bytes());
                    if local == "|" {
                        outbox.end_retrieval(out.len());
                    }
                    continue;
                }
            };
            let place = Place { slot: Slot(0), tag: 0 };
            outbox.add(Parcel { place, kind, is_write: false, reply_at: out.len() }, Vec::new());
            let reply = if kind == Kind::Silent { "" } else { step }.into();
            results.push(match step.ends_with('!') {
                true => Err(Failure::unavailable("x")),
                false => Ok(Ran { reply, write_failed: false }),
            });
        }
        let settled = outbox.splice(results, &mut out);
        let text = String::from_utf8(out).unwrap().replace("SERVER_ERROR refused: x\r\n", "!");
        (text, settled.silent_refusals.len(), settled.open_retrieval_failed)
    }

    #[test]
    fn replies_take_their_places() {
        assert_eq!(check("a A A b S R c R | d"), ("aAAbRcR|d".into(), 0, false));
        assert_eq!(check("A! a S! A"), ("!aA".into(), 1, false));
        assert_eq!(check("Q a Q!"), ("Qa!".into(), 1, false));
    }

    #[test]
    fn an_error_ends_its_own_retrieval_and_no_other() {
        assert_eq!(check("R | a R! b R R! | R | c"), ("R|a!R|c".into(), 0, false));
        assert_eq!(check("R | R! a R"), ("R|!".into(), 0, true));
    }
}
