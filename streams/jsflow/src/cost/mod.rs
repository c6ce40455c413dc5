//! What a task costs as stream and as batch, and the choice between them.

mod choice;
mod constants;
mod estimate;
mod explain;
mod measures;
mod operator;
mod tally;
mod walk;

use std::fmt;

pub use self::choice::{Candidate, Choice, Refusal, choose};
pub use self::estimate::{Cost, Estimate};
pub use self::explain::explain;
pub use self::measures::{Counts, Measures, Traffic};
pub(crate) use self::measures::{Meter, TrafficMeter};
pub use self::tally::Tally;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Stream,
    Batch,
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(if *self == Self::Stream { "stream" } else { "batch" })
    }
}

/// Three digits or so, in the largest of `units` that keeps it above 1.
fn scaled(mut amount: f64, step: f64, units: &[&str]) -> String {
    let mut units = units.iter().peekable();
    while amount >= step && units.len() > 1 {
        amount /= step;
        units.next();
    }
    let digits = if amount >= 100.0 || amount.fract() == 0.0 {
        0
    } else if amount >= 10.0 {
        1
    } else {
        2
    };
    format!("{amount:.digits$}{}", units.peek().map_or("", |unit| unit))
}

fn bytes(amount: f64) -> String {
    scaled(amount.round(), 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"])
}

fn seconds(amount: f64) -> String {
    scaled(amount * 1e6, 1000.0, &[" µs", " ms", " s"])
}

fn number(amount: f64) -> String {
    scaled(amount, 1000.0, &["", "k", "M", "G"])
}
