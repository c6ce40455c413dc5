//! The rows of the comparison: what each measures, and its targets.

use std::collections::BTreeMap;

use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::args::flag_value;
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::{Outcome, Section, Target};

pub const MILLION: usize = 1_000_000;
pub const PRODUCTION: &str = "production";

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
    Waits,
    Page,
    CounterApp,
    Counter,
    Memtier,
    Bids,
    RedisCost,
    Stalls,
    Flush,
    OneUser,
    Copies,
    Forwarded,
    DeadHolder,
    Growth,
    GrowthStalls,
    Disk,
}

/// A name that `--only` takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    /// The rows that show what a real app gets.
    Production,
    One(Row),
}

impl Choice {
    pub fn parser() -> impl TypedValueParser<Value = Self> {
        let rows = Row::value_variants().iter().filter_map(Row::to_possible_value);
        PossibleValuesParser::new([PossibleValue::new(PRODUCTION)].into_iter().chain(rows))
            .map(|name| Row::from_str(&name, false).map_or(Self::Production, Self::One))
    }

    pub fn includes(self, row: Row) -> bool {
        use Row::*;
        match self {
            Self::One(chosen) => chosen == row,
            Self::Production => matches!(
                row,
                PipelineRedis | Waits | Page | CounterApp | Counter | Memtier | Bids | RedisCost
            ),
        }
    }
}

pub type Sections = BTreeMap<Row, Section>;

pub const fn ratio(must_reach: f64, aim: f64) -> Target {
    Target::with_aim(AtLeast(must_reach), AtLeast(aim))
}

impl Row {
    pub fn runs_by_default(self) -> bool {
        !matches!(self, Self::Growth | Self::GrowthStalls | Self::Disk)
    }

    pub fn has_peer(self) -> bool {
        self < Self::Bids && self != Self::Waits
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
            Self::Waits => "p90 in ms, with Redis 10 ms away",
            Self::Page => "ms for five dependent reads, a write in one of ten, Redis 1 ms away",
            Self::Bids => "ms across a flush and a host joining; 1M users, one process a host",
            Self::RedisCost => "Redis's CPU us and bytes for each new key",
            Self::Stalls => "the longest wait of a probe in ms, at 1M items",
            Self::Flush => "seconds to flush 1M dirty keys",
            Self::OneUser => "one user with 1M keys",
            Self::Copies => "reads per CPU second of plain keys that seldom change",
            Self::Forwarded => "p50 in us of a set and its sync, on a plain key",
            Self::DeadHolder => "ms for a set and its sync, when a node with a copy has just died",
            Self::Growth => "CPU us per operation and bytes per item, at 1M and 10M items",
            Self::GrowthStalls => "the longest wait of a probe in ms, at 10M items",
            Self::Disk => "10M keys on Kvrocks, under a node's cap of a tenth of their bytes",
            Self::Memtier => "memtier_benchmark's operations per wall second, on default settings",
        }
    }

    /// Returns the target of the row's main figure.
    pub fn target(self) -> Target {
        match self {
            Self::Latency => ratio(0.95, 1.15),
            Self::LatencyRedis => ratio(1.5, 2.0),
            Self::Operations => ratio(1.2, 1.5),
            Self::Pipeline | Self::Multiget => ratio(1.7, 3.0),
            Self::PipelineRedis => ratio(1.4, 2.2),
            Self::Memory => Target::with_aim(AtMost(0.95), AtMost(0.7)),
            Self::Router => ratio(1.0, 1.5),
            Self::Waits => Target::at_most(1.3),
            Self::Page => ratio(5.0, 10.0),
            Self::CounterApp => ratio(1.0, 1.3),
            Self::Counter => ratio(3.0, 5.0),
            Self::Memtier => ratio(0.95, 1.1),
            Self::Bids => Target::with_aim(AtMost(1.5), AtMost(1.1)),
            Self::RedisCost => Target::with_aim(AtMost(0.7), AtMost(0.4)),
            Self::Stalls | Self::GrowthStalls | Self::OneUser => Target::under(10.0),
            // The target is half of the default flush interval.
            Self::Flush => Target::under(30.0),
            Self::Copies => Target::at_least(0.9),
            Self::Forwarded | Self::Disk => Target::NONE,
            Self::DeadHolder => Target::with_aim(AtMost(1.0), AtMost(0.6)),
            Self::Growth => Target::under(1.3),
        }
    }
}
