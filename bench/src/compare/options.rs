//! The command line of `roost bench compare`.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;

use super::row::Row;
use crate::args;
use crate::lab::Durability;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The rows to run [default: all but growth and growth-stalls]
    #[arg(long, value_name = "ROW,…", value_delimiter = ',')]
    pub(super) only: Vec<Row>,
    /// Interleaved rounds of each rate and latency
    #[arg(long, value_name = "N", default_value = "21", value_parser = args::one_to(100))]
    pub(super) rounds: usize,
    /// Rounds of the slow rows: memtier, and those that load a million keys each time
    #[arg(long, value_name = "N", default_value = "1", value_parser = args::one_to(100))]
    pub(super) slow_rounds: usize,
    /// The length of one measurement
    #[arg(long, default_value = "300ms", value_parser = args::duration)]
    pub(super) duration: Duration,
    /// Multiplies the numbers of keys, users and memtier's threads, from 0.0001 to 1
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = args::scale)]
    pub(super) scale: f64,
    /// Roost's modes. The router row and the slow rows take the first
    #[arg(long, value_name = "MODE,…", value_delimiter = ',', default_value = "queued,local")]
    pub(super) durability: Vec<Durability>,
    /// The kinds of key to measure Roost with
    #[arg(long, value_name = "KIND,…", value_delimiter = ',', default_value = "user,shared")]
    pub(super) keys: Vec<Keys>,
    /// Bid requests a second
    #[arg(long, value_name = "N", default_value = "10000", value_parser = args::one_to(100_000))]
    pub(super) bid_rate: usize,
    /// Write the bid row's latency over time to this SVG file
    #[arg(long, value_name = "FILE")]
    pub(super) plot: Option<PathBuf>,
    /// The binary to measure [default: this one]
    #[arg(long, value_name = "PATH")]
    pub(super) roost: Option<PathBuf>,
    /// Another Roost binary, to measure in the same rounds of the store, router and counter rows
    #[arg(long, value_name = "PATH")]
    pub(super) baseline: Option<PathBuf>,
    /// The example app's binary [default: examples/shop beside Roost's]
    #[arg(long, value_name = "PATH")]
    pub(super) shop: Option<PathBuf>,
    /// Measure the peers alone, and judge nothing
    #[arg(long, conflicts_with_all = ["roost", "baseline", "plot"])]
    pub(super) peers_only: bool,
    /// Print the report as one line of JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Keys {
    User,
    Shared,
    #[value(skip)]
    OneUser,
}

impl Options {
    pub(super) fn wants(&self, row: Row) -> bool {
        if self.only.is_empty() { row.runs_by_default() } else { self.only.contains(&row) }
    }

    pub(super) fn scaled(&self, count: usize) -> usize {
        args::scaled(count, self.scale)
    }

    /// Returns the builds to start, each with its name: the measured one, and then any baseline.
    pub(super) fn builds(&self) -> impl Iterator<Item = (&str, Option<PathBuf>)> {
        let baseline = self.baseline.clone().map(|path| ("baseline", Some(path)));
        [("roost", None)].into_iter().chain(baseline)
    }

    /// Returns the modes to start Roost in, which are none under `--peers-only`.
    pub(super) fn modes(&self) -> &[Durability] {
        if self.peers_only { &[] } else { &self.durability }
    }
}
