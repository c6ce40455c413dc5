//! JsFlow, Roost's language for streaming tasks.
//!
//! Text becomes a tree in `syntax`, a checked [`Task`] in `plan`, and running state in `engine`.
//! Nothing here opens a file or reads a clock.

mod diagnostic;
mod engine;
mod eval;
mod expression;
mod files;
mod plan;
mod syntax;

pub use diagnostic::Diagnostic;
pub use engine::{Engine, Output};
pub use expression::{Expression, Reads};
pub use files::{RunError, RunReport, run_files};
pub use plan::{Task, TaskSet};
