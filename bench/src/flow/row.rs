//! The rows of `roost bench flow`: what each measures, and its target.

use clap::ValueEnum;

use crate::args::flag_value;
use crate::report::{Section, Target};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Row {
    Modes,
    Throughput,
    Flink,
    Live,
}

impl Row {
    pub fn section(self) -> Section {
        let (measure, target) = match self {
            Self::Modes => (
                "the sample program with all tasks as stream, all as batch, and auto",
                Target::at_most(1.1),
            ),
            Self::Throughput => {
                ("records a second of `roost flow run`, on one core", Target::at_least(1e6))
            }
            Self::Flink => {
                ("records a second and core, locally and on Flink", Target::at_least(5.0))
            }
            Self::Live => ("events and bids through the router, on Redis", Target::under(10.0)),
        };
        Section::new(&flag_value(self), measure, target)
    }
}
