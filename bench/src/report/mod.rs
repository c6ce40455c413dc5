//! The reports that the commands print: plain ones, and scorecards of figures against targets.

mod figures;
mod plain;
mod scorecard;

pub use self::figures::{Bound, Outcome, Section, Series, Spread, Target};
pub use self::plain::{Verdict, print};
pub use self::scorecard::{Scorecard, Setup, number, percentiles_ms, tail};
