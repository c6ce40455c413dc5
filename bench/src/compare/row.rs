//! The rows of the comparison: what each measures, and its targets.

use std::collections::BTreeMap;

use clap::ValueEnum;

use crate::args::flag_value;
use crate::report::Bound::{AtLeast, AtMost, Under};
use crate::report::{Outcome, Section, Target};

pub const MILLION: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Row {
    Latency,
    LatencyRedis,
    Operations,
    Pipeline,
    Multiget,
    PipelineRedis,
    Memory,
    Router,
    Counter,
    CounterApp,
    Bids,
    Stalls,
    Flush,
    OneUser,
    Growth,
    GrowthStalls,
    Memtier,
}

pub type Sections = BTreeMap<Row, Section>;

impl Row {
    pub fn runs_by_default(self) -> bool {
        !matches!(self, Self::Growth | Self::GrowthStalls)
    }

    pub fn has_peer(self) -> bool {
        self < Self::Bids || self == Self::Memtier
    }

    pub fn section(self) -> Section {
        Section::new(&flag_value(self), self.measure(), self.target())
    }

    pub fn not_run(self, why: &str) -> Section {
        self.section().without_figures(Outcome::NotRun, format!("not run: {why}"))
    }

    fn measure(self) -> &'static str {
        match self {
            Self::Latency => "p50 in us, 1 connection",
            Self::LatencyRedis => "p50 in us, 1 connection; Redis over loopback TCP",
            Self::Operations => "operations per CPU second, 50 connections",
            Self::Pipeline => "operations per CPU second, pipeline 16, with mg and ms",
            Self::Multiget => "operations per CPU second, 16 keys in each get",
            Self::PipelineRedis => "operations per CPU second, pipeline 16; Roost with mg and ms",
            Self::Memory => "resident bytes per item, at 1M items",
            Self::Router => "requests per CPU second of the router alone",
            Self::Counter => "requests per CPU second of all server processes; built-in counter",
            Self::CounterApp => "requests per CPU second of all server processes; example app",
            Self::Bids => "ms through the router, 1M users, across a flush and a node joining",
            Self::Stalls => "the longest wait of a probe in ms, at 1M items",
            Self::Flush => "seconds to flush 1M dirty keys",
            Self::OneUser => "one user with 1M keys",
            Self::Growth => "CPU us per operation and bytes per item, at 1M and 10M items",
            Self::GrowthStalls => "the longest wait of a probe in ms, at 10M items",
            Self::Memtier => "memtier_benchmark's mean latency in ms, 1000 threads",
        }
    }

    pub fn target(self) -> Target {
        let ratio = |must_reach, aim| Target::with_aim(AtLeast(must_reach), AtLeast(aim));
        match self {
            Self::Latency => ratio(0.95, 1.15),
            Self::LatencyRedis => ratio(1.5, 2.0),
            Self::Operations => ratio(1.2, 1.5),
            Self::Pipeline | Self::Multiget => ratio(1.7, 3.0),
            Self::PipelineRedis => ratio(1.4, 2.2),
            Self::Memory => Target::with_aim(AtMost(0.95), AtMost(0.7)),
            Self::Router => ratio(1.0, 1.5),
            Self::Counter => ratio(1.5, 3.0),
            Self::CounterApp => ratio(0.9, 1.5),
            Self::Bids => Target::with_aim(Under(10.0), Under(2.0)),
            Self::Stalls | Self::GrowthStalls | Self::OneUser => Target::under(10.0),
            // The target is half of the default flush interval.
            Self::Flush => Target::under(30.0),
            Self::Growth => Target::under(1.3),
            Self::Memtier => Target::NONE,
        }
    }
}
