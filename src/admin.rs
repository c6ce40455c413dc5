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
    let settings = Settings::load(&file_and_environment(cluster.config))?;
    let scheme = if settings.admin_tls { "https" } else { "http" };
    let address = cluster.admin.or(settings.admin).unwrap_or_else(|| DEFAULT_ADMIN.into());
    let url = if address.contains("://") { address } else { format!("{scheme}://{address}") };
    Ok(Client::new(&url, settings.admin_token.as_deref())?)
}
