//! Judges one user's history, an operation at a time. No IO.
//!
//! A user's requests never overlap, except that one with an unknown outcome may land at any later
//! time, or never.

mod count;
mod events;
pub mod mirror;
mod register;
#[cfg(test)]
mod tests;

use serde::Serialize;

use self::count::Count;
pub use self::events::Events;
use self::register::Register;

/// Keys that each user has in the app.
pub const KEYS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Adds one to the built-in counter, and sees the sum.
    Add,
    ReadCount,
    /// Sees a key's value, then replaces it by one that is larger than any before.
    Put {
        key: usize,
        value: u64,
    },
    /// Sees a key's value, then deletes it.
    Delete {
        key: usize,
    },
    Get {
        key: usize,
    },
    /// Sees how many events were accepted.
    Publish {
        id: u64,
    },
    /// Publishes an acknowledged event again.
    Republish {
        id: u64,
    },
    /// Sees the feature that counts the user's events.
    ReadEvents,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok {
        seen: Option<u64>,
        node: String,
    },
    Refused,
    /// `reached` is the node that had already passed the request to the app.
    Unknown {
        reached: Option<String>,
    },
}

/// What is promised at the time of an operation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stance {
    /// The cluster has recovered, so what is missing now is lost.
    pub recovered: bool,
    /// Local durability, and a node died or was cut off: losses are counted, not failed.
    pub may_lose: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    ReadYourWrites,
    MonotonicReads,
    NoLostWrite,
    NoAppliedRefusal,
    NoRevivedDelete,
    NoStaleOverwrite,
    EventCountedOnce,
    MasterEqualsNodes,
    WellFormedReply,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Violation {
    pub check: Check,
    pub detail: String,
}

/// The acknowledged writes that were lost where the stance allows it, or a violation.
type Judgement = Result<u64, Violation>;

impl Stance {
    fn missing_write(self) -> Check {
        if self.recovered { Check::NoLostWrite } else { Check::ReadYourWrites }
    }
}

#[derive(Default)]
pub struct Checker {
    count: Count,
    registers: [Register; KEYS],
    pub events: Events,
}

impl Checker {
    pub fn judge(&mut self, operation: Operation, outcome: &Outcome, stance: Stance) -> Judgement {
        match operation {
            Operation::Add => self.count.judge(true, outcome, stance),
            Operation::ReadCount => self.count.judge(false, outcome, stance),
            Operation::Put { key, value } => self.registers[key].swap(Some(value), outcome, stance),
            Operation::Delete { key } => self.registers[key].swap(None, outcome, stance),
            Operation::Get { key } => self.registers[key].read(outcome, stance),
            Operation::Publish { id } => {
                self.events.publish(id, outcome);
                Ok(0)
            }
            Operation::Republish { id } => events::republish(id, outcome).map(|()| 0),
            Operation::ReadEvents => self.events.read(outcome, stance).map(|()| 0),
        }
    }
}
