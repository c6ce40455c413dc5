//! `roost model`.

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;

use crate::admin::{Cluster, client};

#[derive(Subcommand)]
pub enum ModelCommand {
    /// Load a model on every node, or replace the one of the same name
    Put {
        /// What formulas call it
        name: String,
        /// A LightGBM text model
        file: PathBuf,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Show a running cluster's models, and their inputs
    List {
        #[command(flatten)]
        cluster: Cluster,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a model that no campaign calls
    Remove {
        name: String,
        #[command(flatten)]
        cluster: Cluster,
    },
}

pub fn run(command: ModelCommand) -> Result<()> {
    let out = &mut io::stdout();
    match command {
        ModelCommand::Put { name, file, cluster } => {
            client(cluster)?.put_model(&name, &file, out)?
        }
        ModelCommand::List { cluster, json } => client(cluster)?.list_models(json, out)?,
        ModelCommand::Remove { name, cluster } => {
            client(cluster)?.remove_model(&name)?;
            eprintln!("removed {name}");
        }
    }
    Ok(())
}
