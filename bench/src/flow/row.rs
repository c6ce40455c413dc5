//! The rows of `roost bench flow`: what each measures, and its target.

use clap::ValueEnum;

use crate::args::flag_value;
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::{Section, Target};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, ValueEnum)]
pub enum Row {
    Modes,
    Throughput,
    Flink,
    Live,
    Values,
    EventBytes,
    UserBytes,
    Precision,
    Recovery,
    Start,
    Training,
    Readable,
    Hopping,
}

impl Row {
    pub fn is_of_workload(self) -> bool {
        self >= Self::Values
    }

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
            Self::Values => ("every value of the example features, on two nodes", Target::ZERO),
            Self::EventBytes => (
                "a node's memory for an exact 30-day count",
                Target::with_aim(AtMost(100.0), AtMost(20.0)),
            ),
            Self::UserBytes => (
                "a node's memory for the per-user tasks",
                Target::with_aim(AtMost(5000.0), AtMost(2000.0)),
            ),
            Self::Precision => {
                ("a node's memory for a 7-day sum of busy users", Target::at_most(1.2))
            }
            Self::Recovery => {
                ("from a node's death until its users' features are fresh", Target::at_most(1.5))
            }
            Self::Start => ("CPU time to start tasks on an empty topic", Target::at_most(12.0)),
            Self::Training => {
                ("`roost flow features`, on one core", Target::with_aim(AtLeast(1e5), AtLeast(5e5)))
            }
            Self::Readable => {
                ("from publishing until the feature is readable", Target::at_most(1.0))
            }
            Self::Hopping => {
                ("a hopping `group by` over a file, on one core", Target::at_least(1.0))
            }
        };
        Section::new(&flag_value(self), measure, target)
    }
}
