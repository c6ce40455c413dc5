//! JsFlow, Roost's language for streaming tasks.

mod diagnostic;
mod eval;
mod expression;
mod syntax;

pub use diagnostic::Diagnostic;
pub use expression::{Expression, Reads};
