//! The reports that the commands print: plain ones, and scorecards of figures against targets.

mod figures;
mod plain;
mod scorecard;

pub use self::figures::{Bound, Outcome, Samples, Section, Series, Target};
pub use self::plain::{Verdict, print};
pub use self::scorecard::{Scorecard, Setup, latency_note, percentiles_ms, rounded};
