//! `roost bench flow`: tasks as stream and as batch, from files and live.

mod events;
mod flink;
mod live;
mod modes;
mod throughput;

use std::process::ExitCode;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::PossibleValuesParser;
use serde::{Deserialize, Serialize};

use crate::args;
use crate::compare::figures::{Bound, Outcome, Section, TableRow, Target};
use crate::compare::lab::describe::version;
use crate::compare::lab::{Core, find};
use crate::compare::{self, name_of};

type Lab<'o> = compare::lab::Lab<'o, Options>;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The rows to run [default: all]
    #[arg(long, value_name = "ROW,…", value_delimiter = ',')]
    only: Vec<Row>,
    /// The cases of the row `modes` to run [default: all]
    #[arg(long, value_name = "CASE,…", value_delimiter = ',', value_parser = PossibleValuesParser::new(modes::case_names()))]
    cases: Vec<String>,
    /// Threads for batch work in the row `modes` [default: the cores available]
    #[arg(long, value_name = "N", value_parser = args::one_to(1024))]
    threads: Option<usize>,
    /// Timed intervals of each case, and runs of `throughput` [default: 2 to 5, by their length]
    #[arg(long, value_name = "N", value_parser = args::one_to(100))]
    rounds: Option<usize>,
    /// The length of each phase of the row `live`
    #[arg(long, default_value = "20s", value_parser = args::duration)]
    duration: Duration,
    /// Multiplies the rates of records, events and bids, and the number of users, from 0.0001 to 1
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = args::scale)]
    scale: f64,
    /// Print the report as one line of JSON
    #[arg(long)]
    json: bool,
    /// Makes this process one contender of the row `modes`
    #[arg(long, hide = true, value_name = "JSON")]
    contender: Option<String>,
}

impl Options {
    fn scaled(&self, count: usize) -> usize {
        args::scaled(count, self.scale)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Row {
    Modes,
    Throughput,
    Flink,
    Live,
}

impl TableRow for Row {
    fn measure(self) -> &'static str {
        match self {
            Self::Modes => "the sample program with all tasks as stream, all as batch, and auto",
            Self::Throughput => "records a second of `roost flow run`, on one core",
            Self::Flink => "records a second and core, locally and on Flink",
            Self::Live => "events and bids through the router, on Redis",
        }
    }

    fn target(self) -> Target {
        Target::must(match self {
            Self::Modes => Bound::AtMost(1.1),
            Self::Throughput => Bound::AtLeast(1e6),
            Self::Flink => Bound::AtLeast(5.0),
            Self::Live => Bound::Under(10.0),
        })
    }
}

/// A value of `roost flow run --mode`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ValueEnum)]
enum Way {
    Stream,
    Batch,
    Auto,
}

impl Way {
    const ALL: [Self; 3] = [Self::Stream, Self::Batch, Self::Auto];
}

/// Pins the calling thread to the client's core.
pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    if let Some(orders) = &options.contender {
        return modes::contend(orders).map(|()| ExitCode::SUCCESS);
    }
    let report = compare::in_lab(options, None, async |lab| {
        let setup = lab.describe_with([
            ("roost", env!("CARGO_PKG_VERSION").into()),
            ("redis", version(find("redis-server"), "--version")),
            ("scale", options.scale.to_string()),
        ]);
        let mut sections = Vec::new();
        for &row in Row::value_variants() {
            if options.only.is_empty() || options.only.contains(&row) {
                sections.push(measure(lab, row).await);
            }
        }
        (setup, sections)
    })?;
    compare::print(&report, options.json)
}

async fn measure(lab: &Lab<'_>, row: Row) -> Section<Row> {
    eprintln!("measuring {}", name_of(row));
    let mut section = Section::new(row);
    let result = match row {
        Row::Modes => {
            let threads = lab.options.threads.unwrap_or(lab.numbers_of(Core::Any).len());
            modes::run(lab, threads, &mut section).await;
            Ok(())
        }
        Row::Throughput => throughput::run(lab, &mut section).await,
        Row::Flink => flink::run(lab, &mut section).await,
        Row::Live => live::run(lab, &mut section).await,
    };
    if let Err(error) = result {
        fail(&mut section, &name_of(row), &error);
    }
    section
}

/// Keeps the figures that the row has so far.
fn fail(section: &mut Section<Row>, what: &str, error: &anyhow::Error) {
    let note = format!("{what} FAILED: {error:#}");
    eprintln!("{note}");
    section.notes.push(note);
    section.outcome = Outcome::Failed;
}
