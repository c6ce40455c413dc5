//! Judges one user's history, an operation at a time. No IO.
//!
//! A user's requests never overlap, except that one with an unknown outcome may land at any later
//! time, or never.

mod count;
mod events;
mod history;
pub mod master;
mod outage;
mod register;
#[cfg(test)]
mod tests;

use self::count::Count;
pub use self::events::Events;
use self::history::Judgement;
pub use self::history::{Check, Guarantee, Operation, Outcome, Violation};
pub use self::outage::{Excuse, FailedRequest, Outage};
use self::register::Register;

/// The number of keys that each user has in the app.
pub const KEYS: usize = 3;
/// The number of other users under whom a client keeps a key, if it does so at all.
pub const OTHERS: usize = 6;

#[derive(Default)]
pub struct Checker {
    count: Count,
    registers: [Register; KEYS],
    others: [Register; OTHERS],
    pub events: Events,
}

impl Checker {
    pub fn judge(
        &mut self,
        operation: Operation,
        outcome: &Outcome,
        guarantee: Guarantee,
    ) -> Judgement {
        match operation {
            Operation::Add => self.count.judge(true, outcome, guarantee),
            Operation::ReadCount => self.count.judge(false, outcome, guarantee),
            Operation::Put { key, value } => {
                self.registers[key].swap(Some(value), outcome, guarantee)
            }
            Operation::Delete { key } => self.registers[key].swap(None, outcome, guarantee),
            Operation::Get { key } => self.registers[key].read(outcome, guarantee),
            Operation::PutOther { other, value } => {
                // A request is fenced by its own user's slot, so it may land on this key late.
                let unfenced = Outcome::Unknown { reached: None };
                let is_unknown = matches!(outcome, Outcome::Unknown { .. });
                let outcome = if is_unknown { &unfenced } else { outcome };
                self.others[other].swap(Some(value), outcome, guarantee)
            }
            Operation::GetOther { other } => self.others[other].read(outcome, guarantee),
            Operation::Publish { id } => self.events.publish(id, outcome),
            Operation::Republish { id } => events::republish(id, outcome),
            Operation::ReadEvents => self.events.read(outcome, guarantee),
        }
    }
}
