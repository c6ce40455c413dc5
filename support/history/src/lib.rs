//! Checks the history of one key for linearizability: each operation must seem to take effect at
//! one instant between its call and its return.
//!
//! ```
//! use std::time::Duration;
//! use roost_history::{Command, Operation, Outcome, Reply, check};
//!
//! let at = |ms, command, reply| Operation {
//!     client: "ann".into(),
//!     command,
//!     called: Duration::from_millis(ms),
//!     returned: Duration::from_millis(ms + 1),
//!     outcome: Outcome::Ok(reply),
//! };
//! let set = at(0, Command::Set(7), Reply::Stored);
//! assert!(check(None, &[set.clone(), at(2, Command::Get, Reply::Value(7))]).is_ok());
//! assert!(check(None, &[set, at(2, Command::Get, Reply::NotFound)]).is_err());
//! ```
//!
//! The search is our own. Porcupine's is exponential in the operations whose outcome is unknown,
//! and only a wall clock bounds it, so a seed would not replay its verdict.

mod budget;
mod effect;
mod excerpt;
mod operation;
mod search;
mod states;
mod unknown;

pub use crate::excerpt::Excerpt;
pub use crate::operation::{Command, Operation, Outcome, Reply};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The excerpt's culprit is an operation that no order of those before it explains.
    #[error("no order of the operations explains the marked one:\n{0}")]
    NotLinearizable(Excerpt),
    /// The history may be right or wrong. Fewer writes at a time, or distinct values, help.
    #[error("the search gave up at the marked operation, as too many orders are possible:\n{0}")]
    GaveUp(Excerpt),
}

/// Checks the operations, in any order, on a key that held `initial` before them.
///
/// The work is bounded by the length of the history, and the same history gets the same verdict.
/// A fault is easiest to see when no two writes store the same value.
pub fn check(initial: Option<u64>, history: &[Operation]) -> Result<(), Error> {
    search::run(initial, history)
}
