//! `roost flow run` and `explain`, over files.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use roost_config::FlowSettings;
use roost_jsflow::{
    FileInput, Mode, Observer, Output, Run, RunOptions, TaskSet, Threads, print_records,
};
use roost_model::TopicName;
use roost_records::Records;
use roost_sandbox::Sandbox;

use super::engine::{EngineFlags, FlinkTarget};
use super::set_aside::SetAsideLog;
use crate::scripts;
use crate::settings::load_settings;

/// A file is held in memory, apart from the tasks' budget.
pub const MAX_FILE_BYTES: usize = 16 << 30;
pub const PRINT_BUFFER_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, ValueEnum)]
enum ModeFlag {
    Auto,
    Stream,
    Batch,
}

#[derive(Args)]
pub struct FileFlags {
    /// A topic's events: JSON Lines, a JSON array, CSV or Parquet
    #[arg(long = "input", value_name = "TOPIC=FILE")]
    inputs: Vec<String>,
    /// How tasks run; the result is the same
    #[arg(long, value_enum, default_value = "auto")]
    mode: ModeFlag,
    #[command(flatten)]
    engine: EngineFlags,
    /// The tasks' budget of memory, such as 4GiB [default: the setting flow.memory]
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
    /// Threads for large firings [default: the cores available]
    #[arg(long, value_name = "N")]
    threads: Option<String>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

/// All that a run borrows.
struct Setup {
    flags: FileFlags,
    settings: FlowSettings,
    sandbox: Sandbox,
    threads: Threads,
    tasks: TaskSet,
    flink: Option<FlinkTarget>,
}

impl Setup {
    fn new(path: &Path, flags: FileFlags) -> Result<Self> {
        let given =
            [("flow.memory", flags.memory.clone()), ("flow.threads", flags.threads.clone())];
        let settings = load_settings(flags.config.clone(), given)?.flow;
        let flink = flags.engine.flink(flags.config.clone())?;
        let sandbox = scripts::sandbox(&settings);
        let tasks = super::checked_tasks(path, &sandbox)?;
        let threads = Threads::new(settings.thread_count(), || {})?;
        Ok(Self { flags, settings, sandbox, threads, tasks, flink })
    }

    fn start(&self, inputs: Vec<FileInput>) -> Result<Run<'_>> {
        let options = RunOptions {
            mode: match self.flags.mode {
                ModeFlag::Auto => None,
                ModeFlag::Stream => Some(Mode::Stream),
                ModeFlag::Batch => Some(Mode::Batch),
            },
            memory_bytes: if self.flink.is_some() { usize::MAX } else { self.settings.memory },
            max_file_bytes: MAX_FILE_BYTES,
            threads: &self.threads,
            scripts: &self.sandbox,
        };
        let run = Run::new(&self.tasks, inputs, options)?;
        super::warn(run.warnings());
        Ok(run)
    }

    fn inputs(&self) -> Result<Vec<FileInput>> {
        self.flags.inputs.iter().map(|input| read_input(input)).collect()
    }
}

pub fn run(path: &Path, flags: FileFlags, set_aside: Option<PathBuf>) -> Result<()> {
    let setup = Setup::new(path, flags)?;
    let mut run = setup.start(setup.inputs()?)?;
    let mut aside_log = SetAsideLog::new(set_aside.as_deref())?;
    let mut out = BufWriter::with_capacity(PRINT_BUFFER_BYTES, io::stdout().lock());
    let mut sinks = setup.tasks.tasks().iter().flat_map(|task| task.sinks());
    let has_files = set_aside.is_some() || sinks.any(|sink| sink.path().is_some());
    // A reader such as `head` may leave early, but the files must still be completed.
    let mut is_reader_gone = false;
    let mut print = |write: &dyn Fn(&mut BufWriter<_>) -> io::Result<()>| {
        if is_reader_gone {
            return Ok(());
        }
        let written = write(&mut out);
        is_reader_gone =
            has_files && written.as_ref().is_err_and(|it| it.kind() == ErrorKind::BrokenPipe);
        if is_reader_gone { Ok(()) } else { written }
    };
    let watcher: Observer = &mut |task, output| match output {
        Output::SetAside(aside) => aside_log.add(task, aside),
        _ => print(&|out| print_records(task, output, out)),
    };
    match setup.flink.as_ref().map(FlinkTarget::file_runner) {
        Some(flink) => run.finish_on_flink(&|job| flink.execute(job), watcher)?,
        None => run.finish(watcher)?,
    }
    print(&|out| out.flush())?;
    aside_log.finish()?;
    // Freeing millions of rows one by one would take a good part of the run.
    std::mem::forget(run);
    Ok(())
}

/// With inputs it runs the tasks, without their outputs, to have actual figures.
pub fn explain(path: &Path, flags: FileFlags) -> Result<()> {
    let setup = Setup::new(path, flags)?;
    let mut inputs = setup.inputs()?;
    let has_events = !inputs.is_empty();
    if !has_events {
        for topic in setup.tasks.tasks().iter().flat_map(|task| task.topics()) {
            let records = Records::parse("", Vec::new(), MAX_FILE_BYTES)?;
            inputs.push(FileInput { topic: topic.clone(), name: String::new(), records });
        }
    }
    let mut run = setup.start(inputs)?;
    if has_events {
        run.leave_files_alone();
        run.finish(&mut |_, _| Ok(()))?;
    }
    let explanations = Vec::from_iter(run.report().iter().map(|task| task.explain()));
    Ok(writeln!(io::stdout(), "{}", explanations.join("\n\n"))?)
}

pub fn split_input(input: &str) -> Result<(TopicName, &str)> {
    let (topic, path) =
        input.split_once('=').with_context(|| format!("--input {input}: expected TOPIC=FILE"))?;
    Ok((TopicName::parse(topic).with_context(|| format!("--input {input}"))?, path))
}

pub(super) fn read_input(input: &str) -> Result<FileInput> {
    let (topic, path) = split_input(input)?;
    let records = Records::read(Path::new(path), MAX_FILE_BYTES)?;
    Ok(FileInput { topic, name: path.into(), records })
}
