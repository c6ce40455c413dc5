//! The commands for a running cluster.

use std::io;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use roost_console::{Client, Imported};

use crate::settings::{DEFAULT_ADMIN, load_settings};

#[derive(Subcommand)]
pub enum AdminCommand {
    /// Show a running cluster at a glance
    Status {
        #[command(flatten)]
        cluster: Cluster,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Move a node's users away, and wait until it has none
    Drain {
        node: String,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Let a drained node take users again
    Undrain {
        node: String,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Set keys from JSON Lines on a running cluster
    Import {
        /// Lines such as {"key":"a","value":"1"}; - is standard input
        file: PathBuf,
        /// Leave out the features and keys that the cluster's tasks write, as an export has them
        #[arg(long)]
        skip_task_keys: bool,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Print a running cluster's keys as JSON Lines
    Export {
        #[command(flatten)]
        cluster: Cluster,
        /// Leave out the writes that are not yet flushed
        #[arg(long)]
        master_only: bool,
    },
}

/// How to find a running cluster.
#[derive(Args)]
pub struct Cluster {
    /// Its admin address, or https://HOST:PORT [default: the setting, else 127.0.0.1:8081]
    #[arg(long, value_name = "ADDR")]
    pub admin: Option<String>,
    /// A TOML file of settings, to take `admin`, `admin_tls` and a token from
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

pub fn run(command: AdminCommand) -> Result<()> {
    let out = &mut io::stdout();

    match command {
        AdminCommand::Status { cluster, json } => client(cluster)?.status(json, out)?,
        AdminCommand::Drain { node, cluster } => {
            client(cluster)?.drain(&node)?;
            eprintln!("{node} holds no slots, and takes none until `roost undrain` or a restart");
        }
        AdminCommand::Undrain { node, cluster } => match &*client(cluster)?.undrain(&node)? {
            "app-down" => eprintln!("{node} takes slots again once its app is healthy"),
            "draining" => bail!("{node} is stopping"),
            _ => eprintln!("{node} takes slots again"),
        },
        AdminCommand::Import { file, skip_task_keys, cluster } => {
            let Imported { imported, skipped } = client(cluster)?.import(&file, skip_task_keys)?;
            eprintln!("imported {imported} keys");
            if skipped > 0 {
                eprintln!("skipped {skipped} keys that tasks write");
            }
        }
        AdminCommand::Export { cluster, master_only } => {
            let keys = client(cluster)?.export(master_only, out)?;
            eprintln!("exported {keys} keys");
        }
    }
    Ok(())
}

pub fn client(cluster: Cluster) -> Result<Client> {
    let settings = load_settings(cluster.config, [])?;
    let scheme = if settings.admin_tls { "https" } else { "http" };
    let address = cluster.admin.or(settings.admin).unwrap_or_else(|| DEFAULT_ADMIN.into());
    let url = if address.contains("://") { address } else { format!("{scheme}://{address}") };
    Ok(Client::new(&url, settings.admin_token.or(settings.read_token).as_deref())?)
}
