//! The command line of `roost bench compare`.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;

use super::row::{Choice, PRODUCTION, Row};
use crate::args;
use crate::lab::Durability;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The rows to run; production is those that show a real app's speed [default: all but growth,
    /// growth-stalls and disk]
    #[arg(long, value_name = "ROW,…", value_delimiter = ',', value_parser = Choice::parser())]
    only: Vec<Choice>,
    /// Interleaved rounds of each rate and latency
    #[arg(long, value_name = "N", default_value = "21", value_parser = args::one_to(100))]
    pub(super) rounds: usize,
    /// Rounds of the slow rows: those that fill a new server each time
    #[arg(long, value_name = "N", default_value = "1", value_parser = args::one_to(100))]
    pub(super) slow_rounds: usize,
    /// The length of one measurement
    #[arg(long, default_value = "300ms", value_parser = args::duration)]
    pub(super) duration: Duration,
    /// Multiplies the numbers of keys and users, from 0.0001 to 1
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = args::scale)]
    pub(super) scale: f64,
    /// Roost's modes. Only the store and counter rows take more than the first
    #[arg(long, value_name = "MODE,…", value_delimiter = ',', default_value = "queued,local")]
    #[arg(default_value_if("only", PRODUCTION, "queued"))]
    pub(super) durability: Vec<Durability>,
    /// The kinds of key to measure Roost with
    #[arg(long, value_name = "KIND,…", value_delimiter = ',', default_value = "user,replicated")]
    #[arg(default_value_if("only", PRODUCTION, "user"))]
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
    /// Another Roost binary, to measure in the same rounds. redis-cost is judged against it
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
    Plain,
    #[value(alias = "shared")]
    Replicated,
    #[value(skip)]
    OneUser,
}

impl Options {
    pub(super) fn wants(&self, row: Row) -> bool {
        let is_chosen = self.only.iter().any(|choice| choice.includes(row));
        is_chosen || self.only.is_empty() && row.runs_by_default()
    }

    /// Returns the rounds of a row whose turns are long or many.
    pub(super) fn fewer_rounds(&self) -> usize {
        self.rounds.div_ceil(3)
    }

    pub(super) fn scaled(&self, count: usize) -> usize {
        args::scaled(count, self.scale)
    }

    /// Returns the builds to start, each with its name: the measured one, and then any baseline.
    /// `production` sets the baseline beside no row, as it shows only what is judged.
    pub(super) fn builds(&self) -> impl Iterator<Item = (&str, Option<PathBuf>)> {
        let baseline = self.baseline.clone().filter(|_| !self.only.contains(&Choice::Production));
        let baseline = baseline.map(|path| ("baseline", Some(path)));
        [("roost", None)].into_iter().chain(baseline)
    }

    /// Returns the modes to start Roost in, which are none under `--peers-only`.
    pub(super) fn modes(&self) -> &[Durability] {
        if self.peers_only { &[] } else { &self.durability }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn production_names_its_rows_in_the_default_mode() {
        let options: Options = args::parse("compare --only memory,production").unwrap();
        assert!([Row::Memory, Row::Page, Row::RedisCost].iter().all(|&row| options.wants(row)));
        assert!(!options.wants(Row::Stalls));
        assert_eq!(
            (options.durability, options.keys),
            (vec![Durability::Queued], vec![Keys::User])
        );
    }
}
