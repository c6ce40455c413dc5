//! Judges one user's history, an operation at a time. No IO.
//!
//! A user's requests never overlap, except that one with an unknown outcome may land at any later
//! time, or never.

mod count;
mod events;
mod history;
pub mod master;
mod register;
#[cfg(test)]
mod tests;

use self::count::Count;
pub use self::events::Events;
use self::history::Judgement;
pub use self::history::{Check, Guarantee, Operation, Outcome, Violation};
use self::register::Register;

/// The number of keys that each user has in the app.
pub const KEYS: usize = 3;

#[derive(Default)]
pub struct Checker {
    count: Count,
    registers: [Register; KEYS],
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
            Operation::Publish { id } => self.events.publish(id, outcome),
            Operation::Republish { id } => events::republish(id, outcome),
            Operation::ReadEvents => self.events.read(outcome, guarantee),
        }
    }
}
