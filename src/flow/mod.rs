//! `roost flow`.

mod check;
mod engine;
mod features;
mod files;
mod set_aside;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use roost_console::HistoryFile;
use roost_host::AdmissionError;
use roost_jsflow::TaskSet;
use roost_model::TopicName;
use roost_sandbox::Sandbox;

use self::engine::EngineFlags;
use self::features::FeatureFlags;
use self::files::FileFlags;
use crate::admin::{Cluster, client};
use crate::inputs::{is_task_file, read_task_files, read_tasks};

#[derive(Subcommand)]
pub enum FlowCommand {
    /// Report a mistake in tasks, without running them. With --admin or --config, a cluster checks them
    Check {
        /// A file, or a folder of .jsflow and .sql files
        path: PathBuf,
        /// Also warn of topics and fields that these events lack
        #[arg(long = "input", value_name = "TOPIC=FILE")]
        inputs: Vec<String>,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Show tasks' plans, their estimated costs, and why each runs as stream or batch
    Explain {
        /// A file or folder of tasks, or the name of a task on a running cluster
        what: String,
        #[command(flatten)]
        files: FileFlags,
        /// The cluster's admin address [default: the setting, else 127.0.0.1:8081]
        #[arg(long, value_name = "ADDR")]
        admin: Option<String>,
    },
    /// Run tasks over files by event time, and print what reaches `tostream`
    Run {
        /// A file, or a folder of .jsflow and .sql files
        path: PathBuf,
        #[command(flatten)]
        files: FileFlags,
        /// Write the records that were late or failed here, with their reasons
        #[arg(long, value_name = "FILE")]
        set_aside: Option<PathBuf>,
    },
    /// Make a training set: add to each row its user's features, as they were just before its time
    Features {
        /// A file, or a folder of .jsflow and .sql files
        path: PathBuf,
        #[command(flatten)]
        flags: FeatureFlags,
    },
    /// Start tasks on a running cluster, or replace those of the same names
    Submit {
        /// A file, or a folder of .jsflow and .sql files
        path: PathBuf,
        #[command(flatten)]
        engine: EngineFlags,
        /// Start the tasks that read TOPIC from this file of its past events, which do not enter the log
        #[arg(long, value_name = "TOPIC=FILE")]
        history: Vec<String>,
        /// Make an edit even if the log no longer has events that it needs
        #[arg(long)]
        allow_gaps: bool,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Show a running cluster's tasks
    List {
        #[command(flatten)]
        cluster: Cluster,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop a submitted task, and remove its features and keys
    Remove {
        name: String,
        #[command(flatten)]
        cluster: Cluster,
    },
}

pub fn run(command: FlowCommand) -> Result<()> {
    let out = &mut io::stdout();
    match command {
        FlowCommand::Check { path, inputs, cluster } => check::run(&path, &inputs, cluster)?,
        FlowCommand::Run { path, files, set_aside } => files::run(&path, files, set_aside)?,
        FlowCommand::Features { path, flags } => features::run(&path, flags)?,
        FlowCommand::Explain { what, files, admin } if admin.is_none() && is_path(&what) => {
            files::explain(Path::new(&what), files)?;
        }
        FlowCommand::Explain { what, files, admin } => {
            let is_name = !is_task_file(Path::new(&what));
            ensure!(is_name, "with --admin, give the name of a running task, not a file");
            let client = client(Cluster { admin, config: files.config })?;
            client.explain_task(&what, out)?;
        }
        FlowCommand::Submit { path, engine, history, allow_gaps, cluster } => {
            let flink = engine.flink(cluster.config.clone())?;
            let (client, files) = (client(cluster)?, read_task_files(&path)?);
            let tasks = TaskSet::parse(&files)?;
            ensure_any(&tasks, &path)?;
            ensure!(
                flink.is_none() || history.is_empty(),
                "a job on Flink cannot start from --history"
            );
            let history = read_history(&history)?;
            match flink {
                Some(flink) => flink.submit(&client, &tasks, files, out)?,
                None => client.submit_tasks(&files, (&history, allow_gaps), out)?,
            }
        }
        FlowCommand::List { cluster, json } => client(cluster)?.list_tasks(json, out)?,
        FlowCommand::Remove { name, cluster } => {
            client(cluster)?.remove_task(&name)?;
            eprintln!("removed {name}");
        }
    }
    Ok(())
}

fn read_history(flags: &[String]) -> Result<Vec<HistoryFile>> {
    let mut topics = BTreeSet::new();
    let read = |flag: &String| {
        let (topic, path) = flag
            .split_once('=')
            .with_context(|| format!("--history {flag}: expected TOPIC=FILE"))?;
        let topic = TopicName::parse(topic).with_context(|| format!("--history {flag}"))?;
        ensure!(topics.insert(topic.clone()), "--history names {topic} twice; join its files");
        Ok(HistoryFile::read(topic, Path::new(path))?)
    };
    flags.iter().map(read).collect()
}

fn is_path(what: &str) -> bool {
    Path::new(what).exists() || what.contains('/') || is_task_file(Path::new(what))
}

fn checked_tasks(path: &Path, sandbox: &Sandbox) -> Result<TaskSet> {
    let tasks = read_tasks(path)?;
    ensure_any(&tasks, path)?;
    warn(tasks.warnings());
    for task in tasks.tasks() {
        task.check_scripts::<AdmissionError>(|source| Ok(sandbox.check(source)?))?;
    }
    Ok(tasks)
}

fn warn(warnings: &[impl std::fmt::Display]) {
    use io::Write;
    // A closed standard error must not stop the run.
    warnings.iter().for_each(|warning| drop(writeln!(io::stderr(), "warning: {warning}")));
}

fn ensure_any(tasks: &TaskSet, path: &Path) -> Result<()> {
    let is_any = !tasks.tasks().is_empty() || !tasks.streams().is_empty();
    ensure!(is_any, "{} has no `register task`, and no query", path.display());
    Ok(())
}
