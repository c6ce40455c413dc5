//! `roost worker`.

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;

use crate::admin::{Cluster, client};
use crate::inputs::read_text;

#[derive(Subcommand)]
pub enum WorkerCommand {
    /// Start a worker on a running cluster, or replace the one of the same name
    Deploy {
        /// Its JavaScript
        file: PathBuf,
        /// [default: the file's name, without its ending]
        #[arg(long)]
        name: Option<String>,
        /// Pin it to this node. Its queries are still placed
        #[arg(long, value_name = "NAME")]
        node: Option<String>,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Show a running cluster's workers
    List {
        #[command(flatten)]
        cluster: Cluster,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show what a worker has printed, and its starts and crashes
    Logs {
        name: String,
        /// Go on with new lines
        #[arg(long, short)]
        follow: bool,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Show the nodes that were compared for a worker, their costs, and the choice
    Explain {
        name: String,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Stop a worker. What it has emitted stays
    Remove {
        name: String,
        #[command(flatten)]
        cluster: Cluster,
    },
}

pub fn run(command: WorkerCommand) -> Result<()> {
    let out = &mut io::stdout();

    match command {
        WorkerCommand::Deploy { file, name, node, cluster } => {
            let text = read_text(&file)?;
            let stem = || file.file_stem().unwrap_or_default().to_string_lossy().into();
            let (name, script) = (name.unwrap_or_else(stem), (&*file.to_string_lossy(), text));
            client(cluster)?.deploy_worker(&name, script, node.as_deref(), out)?;
        }
        WorkerCommand::List { cluster, json } => client(cluster)?.list_workers(json, out)?,
        WorkerCommand::Logs { name, follow, cluster } => {
            client(cluster)?.worker_logs(&name, follow, out)?
        }
        WorkerCommand::Explain { name, cluster } => client(cluster)?.explain_worker(&name, out)?,
        WorkerCommand::Remove { name, cluster } => {
            client(cluster)?.remove_worker(&name)?;
            eprintln!("removed {name}");
        }
    }
    Ok(())
}
