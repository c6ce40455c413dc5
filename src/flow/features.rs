//! `roost flow features`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use roost_console::Progress;
use roost_jsflow::{RunError, Threads, TrainingOptions, TrainingOutput, TrainingSet};
use roost_records::RecordFile;

use super::files::{MAX_FILE_BYTES, PRINT_BUFFER_BYTES, split_input};
use super::set_aside::{SetAsideLog, create};
use crate::scripts;
use crate::settings::load_settings;

/// The bar reads the clock each time that it moves.
const RECORDS_PER_STEP: u64 = 256;

#[derive(Args)]
pub struct FeatureFlags {
    /// A topic's events: JSON Lines, a JSON array, CSV or Parquet
    #[arg(long = "input", value_name = "TOPIC=EVENTS")]
    inputs: Vec<String>,
    /// A file of rows, each with `user`, `ts` and any other fields
    #[arg(long, value_name = "ROWS")]
    at: PathBuf,
    /// Write this .jsonl, .json, .csv or .parquet file [default: print JSON Lines]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the records that were late or failed here, with their reasons
    #[arg(long, value_name = "FILE")]
    set_aside: Option<PathBuf>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(path: &Path, flags: FeatureFlags) -> Result<()> {
    let settings = load_settings(flags.config, [])?.flow;
    let sandbox = scripts::sandbox(&settings);
    let tasks = super::checked_tasks(path, &sandbox)?;
    let inputs = flags.inputs.iter().map(|input| {
        let (topic, path) = split_input(input)?;
        Ok((topic, RecordFile::open(Path::new(path), MAX_FILE_BYTES)?))
    });
    let inputs = inputs.collect::<Result<_>>()?;
    let rows = RecordFile::open(&flags.at, MAX_FILE_BYTES)?;
    let mut file = flags.out.as_deref().map(create).transpose()?;
    let mut set_aside = SetAsideLog::new(flags.set_aside.as_deref())?;

    let threads = &Threads::new(settings.thread_count(), || {})?;
    let options = TrainingOptions {
        max_file_bytes: MAX_FILE_BYTES,
        threads,
        scripts: &sandbox,
        may_pull: true,
    };
    let mut progress = Progress::new("records checked", None);
    let set = TrainingSet::new(&tasks, inputs, rows, options, &mut |it| progress.add(it as u64));
    progress.finish();
    let mut set = set?;
    super::warn(set.warnings());
    file.iter_mut().for_each(|file| file.keep_types(set.columns()));

    let mut progress = Progress::new("events and rows", Some(set.records() as u64));
    let mut printed = BufWriter::with_capacity(PRINT_BUFFER_BYTES, io::stdout().lock());
    let (mut records, mut written) = (0, 0);
    let outcome = set.write(TrainingOutput {
        row: &mut |json| match file.as_mut().zip(flags.out.as_ref()) {
            Some((file, path)) => {
                written += 1;
                let about = |it| format!("cannot write row {written} to {}: {it}", path.display());
                file.add_object(json).map_err(|error| io::Error::other(about(error)))
            }
            None => printed.write_all(json.as_bytes()).and_then(|()| printed.write_all(b"\n")),
        },
        set_aside: &mut |task, aside| set_aside.add(task, aside),
        advance: &mut || {
            records += 1;
            if records % RECORDS_PER_STEP == 0 {
                progress.add(RECORDS_PER_STEP);
            }
        },
    });
    progress.finish();
    // A reader that has left is known by the error's own type.
    outcome.map_err(|error| match error {
        RunError::Io(error) => anyhow::Error::from(error),
        other => other.into(),
    })?;
    printed.flush()?;
    if let Some((file, path)) = file.zip(flags.out) {
        file.commit().with_context(|| format!("cannot write {}", path.display()))?;
    }
    // Freeing millions of rows one by one would take a good part of the run.
    std::mem::forget(set);
    Ok(set_aside.finish()?)
}
