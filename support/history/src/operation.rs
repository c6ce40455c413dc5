//! What a client asked of the key, and what it heard.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    /// Who sent it, and through what. It is only shown.
    pub client: String,
    pub command: Command,
    /// All operations share one clock. Two that touch at an instant count as concurrent, so a
    /// caller whose clock can stand still does better to count its calls and returns.
    pub called: Duration,
    pub returned: Duration,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Command {
    /// Answers `Value` or `NotFound`.
    Get,
    /// Answers `Stored`.
    Set(u64),
    /// Answers `Stored`, or `NotStored` if the key exists.
    Add(u64),
    /// Answers `Deleted` or `NotFound`.
    Delete,
    /// Answers with the new `Value`, which wraps around, or `NotFound`.
    Incr(u64),
    /// Answers `Stored`, `Exists` or `NotFound`. `expected` is the value that was read with the
    /// token, so it stands for the token only if no value is stored twice.
    Cas { expected: u64, new: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    Value(u64),
    NotFound,
    Stored,
    NotStored,
    Deleted,
    Exists,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok(Reply),
    /// It never takes effect.
    Refused,
    /// It takes effect once, at any time after its call, or never.
    Unknown,
}

impl Command {
    /// Runs the command on a key, as a correct store does.
    pub fn apply(self, key: &mut Option<u64>) -> Reply {
        let (after, reply) = match (self, *key) {
            (Self::Set(new), _) | (Self::Add(new), None) => (Some(new), Reply::Stored),
            (_, None) => (None, Reply::NotFound),
            (Self::Get, Some(old)) => (Some(old), Reply::Value(old)),
            (Self::Add(_), Some(old)) => (Some(old), Reply::NotStored),
            (Self::Delete, Some(_)) => (None, Reply::Deleted),
            (Self::Incr(by), Some(old)) => {
                (Some(old.wrapping_add(by)), Reply::Value(old.wrapping_add(by)))
            }
            (Self::Cas { expected, new }, Some(old)) if old == expected => {
                (Some(new), Reply::Stored)
            }
            (Self::Cas { .. }, Some(old)) => (Some(old), Reply::Exists),
        };
        *key = after;
        reply
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { client, command, called, returned, outcome } = self;
        write!(f, "{called:?} to {returned:?} {client}: {command:?} -> ")?;
        match outcome {
            Outcome::Ok(reply) => write!(f, "{reply:?}"),
            Outcome::Refused => f.write_str("refused"),
            Outcome::Unknown => f.write_str("unknown"),
        }
    }
}
