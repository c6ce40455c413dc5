//! The command line of `roost bench flow`.

use std::time::Duration;

use clap::ValueEnum;
use clap::builder::PossibleValuesParser;
use serde::{Deserialize, Serialize};

use super::cases::CASES;
use super::row::Row;
use crate::args;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The rows to run [default: all]
    #[arg(long, value_name = "ROW,…", value_delimiter = ',')]
    pub(super) only: Vec<Row>,
    /// The cases of the row `modes` to run [default: all]
    #[arg(long, value_name = "CASE,…", value_delimiter = ',', value_parser = PossibleValuesParser::new(CASES.map(|case| case.name)))]
    pub(super) cases: Vec<String>,
    /// Threads for batch work in the row `modes` [default: the cores available]
    #[arg(long, value_name = "N", value_parser = args::one_to(1024))]
    pub(super) threads: Option<usize>,
    /// Timed intervals of each case, and runs of `throughput` [default: 2 to 5, by their length]
    #[arg(long, value_name = "N", value_parser = args::one_to(100))]
    pub(super) rounds: Option<usize>,
    /// The length of each phase of the row `live`
    #[arg(long, default_value = "20s", value_parser = args::duration)]
    pub(super) duration: Duration,
    /// Multiplies the rates of records, events and bids, and the number of users, from 0.0001 to 1
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = args::scale)]
    pub(super) scale: f64,
    /// Print the report as one line of JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Makes this process one contender of the row `modes`
    #[arg(long, hide = true, value_name = "JSON")]
    pub(super) contender: Option<String>,
}

impl Options {
    pub(super) fn scaled(&self, count: usize) -> usize {
        args::scaled(count, self.scale)
    }
}

/// A value of `roost flow run --mode`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ValueEnum)]
pub enum RunMode {
    Stream,
    Batch,
    Auto,
}

impl RunMode {
    pub const ALL: [Self; 3] = [Self::Stream, Self::Batch, Self::Auto];
}
