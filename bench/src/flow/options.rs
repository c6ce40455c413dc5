//! The command line of `roost bench flow`.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::PossibleValuesParser;
use serde::{Deserialize, Serialize};

use super::cases::CASES;
use super::row::Row;
use crate::args::{self, flag_value};

const WORKLOAD: &str = "workload";

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The rows to run; `workload` is those from `values` on [default: all]
    #[arg(long, value_name = "ROW,…", value_delimiter = ',', value_parser = choices())]
    only: Vec<String>,
    /// The cases of the row `modes` to run [default: all]
    #[arg(long, value_name = "CASE,…", value_delimiter = ',', value_parser = PossibleValuesParser::new(CASES.map(|case| case.name)))]
    pub(super) cases: Vec<String>,
    /// Threads for batch work in the row `modes` [default: the cores available]
    #[arg(long, value_name = "N", value_parser = args::one_to(1024))]
    pub(super) threads: Option<usize>,
    /// Timed intervals of each case, and runs or deaths in other rows [default: 2 to 5, by their length]
    #[arg(long, value_name = "N", value_parser = args::one_to(100))]
    pub(super) rounds: Option<usize>,
    /// The length of each phase of the row `live`. A round of `readable` takes a quarter of it
    #[arg(long, default_value = "20s", value_parser = args::duration)]
    pub(super) duration: Duration,
    /// Multiplies the rates of records, events and bids, and the numbers of users, events and tasks, from 0.0001 to 1
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = args::scale)]
    pub(super) scale: f64,
    /// The workload's users
    #[arg(long, value_name = "N", default_value = "50000", value_parser = args::one_to(10_000_000))]
    pub(super) users: usize,
    /// The workload's events. `event-bytes` and `recovery` take up to twice as many, and `precision` five times
    #[arg(long, value_name = "N", default_value = "500000", value_parser = args::one_to(10_000_000))]
    pub(super) events: usize,
    /// Fixes the workload's events, but for the moment at which they end
    #[arg(long, default_value = "1")]
    pub(super) seed: u64,
    /// Another Roost binary, against which `readable` and `hopping` are judged
    #[arg(long, value_name = "PATH")]
    pub(super) baseline: Option<PathBuf>,
    /// A folder for the events of the row `values`, and the values that it read
    #[arg(long, value_name = "DIR")]
    pub(super) keep: Option<PathBuf>,
    /// A variable for the processes of the workload's clusters; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = args::variable)]
    pub(super) server_env: Vec<(String, String)>,
    /// Print the report as one line of JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Makes this process one contender of the row `modes`
    #[arg(long, hide = true, value_name = "JSON")]
    pub(super) contender: Option<String>,
}

fn choices() -> PossibleValuesParser {
    let rows = Row::value_variants().iter().filter_map(Row::to_possible_value);
    PossibleValuesParser::new(rows.chain([WORKLOAD.into()]))
}

impl Options {
    pub(super) fn wants(&self, row: Row) -> bool {
        let names =
            |name: &String| *name == flag_value(row) || (name == WORKLOAD && row.is_of_workload());
        self.only.is_empty() || self.only.iter().any(names)
    }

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
