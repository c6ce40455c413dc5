//! What a reply proves: what the key held before the operation, and what it held after.

use crate::operation::{Command, Operation, Outcome, Reply};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precondition {
    Anything,
    Absent,
    Present,
    Is(u64),
    /// The key exists, with another value.
    IsNot(u64),
    /// The reply is not one that the command can get.
    Impossible,
}

impl Precondition {
    pub fn holds(self, key: Option<u64>) -> bool {
        match self {
            Self::Anything => true,
            Self::Absent => key.is_none(),
            Self::Present => key.is_some(),
            Self::Is(value) => key == Some(value),
            Self::IsNot(value) => key.is_some_and(|held| held != value),
            Self::Impossible => false,
        }
    }

    /// Returns the one value that the precondition tells from all others.
    pub fn value(self) -> Option<u64> {
        match self {
            Self::Is(value) | Self::IsNot(value) => Some(value),
            _ => None,
        }
    }
}

/// A write's reply fixes what it left, whatever it found. The search relies on that.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    None,
    To(Option<u64>),
}

#[derive(Clone, Copy, Debug)]
pub struct Effect {
    pub needs: Precondition,
    pub change: Change,
}

impl Effect {
    /// Returns the effect of an operation that was answered.
    pub fn of(operation: &Operation) -> Option<Self> {
        use Precondition::{Absent, Anything, Impossible, Is, IsNot, Present};
        let Outcome::Ok(reply) = operation.outcome else { return None };
        let (needs, change) = match (operation.command, reply) {
            (Command::Get, Reply::Value(value)) => (Is(value), Change::None),
            (Command::Set(new), Reply::Stored) => (Anything, Change::To(Some(new))),
            (Command::Add(new), Reply::Stored) => (Absent, Change::To(Some(new))),
            (Command::Add(_), Reply::NotStored) => (Present, Change::None),
            (Command::Delete, Reply::Deleted) => (Present, Change::To(None)),
            (Command::Incr(by), Reply::Value(new)) => {
                (Is(new.wrapping_sub(by)), Change::To(Some(new)))
            }
            (Command::Cas { expected, new }, Reply::Stored) => {
                (Is(expected), Change::To(Some(new)))
            }
            (Command::Cas { expected, .. }, Reply::Exists) => (IsNot(expected), Change::None),
            (
                Command::Get | Command::Delete | Command::Incr(_) | Command::Cas { .. },
                Reply::NotFound,
            ) => (Absent, Change::None),
            _ => (Impossible, Change::None),
        };
        Some(Self { needs, change })
    }

    pub fn is_read(self) -> bool {
        matches!(self.change, Change::None)
    }
}
