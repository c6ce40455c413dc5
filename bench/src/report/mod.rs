//! The reports that the commands print: plain ones, and scorecards of figures against targets.

pub mod figures;
mod plain;
pub mod scorecard;

pub use self::plain::{Verdict, print};
