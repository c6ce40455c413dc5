//! `roost bench flow`: tasks as stream and as batch, from files and live, and a shop's features.

mod baseline;
mod cases;
mod events;
mod flink;
mod live;
mod modes;
mod options;
mod row;
mod throughput;
mod workload;

use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;

pub use self::options::Options;
use self::row::Row;
use self::workload::{memory, recovery, start, training, values};
use crate::args::flag_value;
use crate::experiment::{own_setup, score};
use crate::lab::Lab;
use crate::report::Section;

/// Runs the rows, which pins the calling thread to the client's core.
pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    if let Some(job) = &options.contender {
        return modes::run_contender(job).map(|()| ExitCode::SUCCESS);
    }
    let report = score(None, async |lab| {
        let setup = own_setup(lab, ("scale", options.scale.to_string()));
        let mut sections = Vec::new();
        for &row in Row::value_variants() {
            if options.wants(row) {
                sections.push(measure(lab, options, row).await);
            }
        }
        (setup, sections)
    })?;
    report.print(options.json)
}

async fn measure(lab: &Lab, options: &Options, row: Row) -> Section {
    eprintln!("measuring {}", flag_value(row));
    let mut section = row.section();
    let result = match row {
        Row::Modes => {
            modes::run(lab, options, &mut section).await;
            Ok(())
        }
        Row::Throughput => throughput::run(lab, options, &mut section).await,
        Row::Flink => flink::run(lab, options, &mut section).await,
        Row::Live => live::run(lab, options, &mut section).await,
        Row::Values => values::run(lab, options, &mut section).await,
        Row::EventBytes => memory::per_event(lab, options, &mut section).await,
        Row::UserBytes => memory::per_user(lab, options, &mut section).await,
        Row::Precision => memory::with_precision(lab, options, &mut section).await,
        Row::Recovery => recovery::run(lab, options, &mut section).await,
        Row::Start => start::run(lab, options, &mut section).await,
        Row::Training => training::run(lab, options, &mut section).await,
        Row::Readable => baseline::readable(lab, options, &mut section).await,
        Row::Hopping => baseline::hopping(lab, options, &mut section).await,
    };
    if let Err(error) = result {
        section.fail(&flag_value(row), &error);
    }
    section
}
