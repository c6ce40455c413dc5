//! The commands for a running cluster.

use std::io;

use anyhow::Result;
use roost_config::Settings;
use roost_console::Client;

use crate::arguments::{AdminCommand, Cluster, file_and_environment};
use crate::serve::DEFAULT_ADMIN;

pub fn run(command: AdminCommand) -> Result<()> {
    crate::runtime()?.block_on(async {
        match command {
            AdminCommand::Status { cluster, json } => {
                client(cluster)?.status(json, &mut io::stdout()).await?;
            }
            AdminCommand::Drain { node, cluster } => {
                client(cluster)?.drain(&node).await?;
                eprintln!("{node} holds no slots, and takes none until it is restarted");
            }
            AdminCommand::Import { file, cluster } => {
                eprintln!("imported {} keys", client(cluster)?.import(&file).await?);
            }
            AdminCommand::Export { cluster, master_only } => {
                let keys = client(cluster)?.export(master_only, &mut io::stdout()).await?;
                eprintln!("exported {keys} keys");
            }
        }
        Ok(())
    })
}

pub fn client(cluster: Cluster) -> Result<Client> {
    let address = match cluster.admin {
        Some(address) => Some(address),
        None => Settings::load(&file_and_environment(cluster.config))?.admin,
    };
    Ok(Client::new(address.as_deref().unwrap_or(DEFAULT_ADMIN)))
}
