//! A write that is on its way to Redis at the moment when its node is cut off.
//!
//! The users soon overwrite any such write of theirs. Nobody touches this one, so if the queue
//! takes it after the slot has moved, the master ends with a key that no node has.

use std::io::Write;
use std::os::unix::net::UnixStream;

use anyhow::Result;

use super::cluster::Cluster;
use super::preload;
use crate::launch::{Admin, retry};

pub struct Canary {
    user: String,
    node: String,
    _socket: UnixStream,
}

impl Canary {
    /// Writes a key on `node`. The proxies share this thread, so if the caller cuts the node off
    /// before it awaits anything else, the write's batch cannot have passed them.
    pub async fn write(cluster: &Cluster<'_>, node: &str, number: u64) -> Result<Self> {
        let user = user_on(&mut cluster.admin(), node, number).await?;
        let mut socket = UnixStream::connect(cluster.socket(node))?;
        write!(socket, "set {} 0 0 1 noreply\r\n1\r\n", preload::key(&user))?;
        Ok(Self { user, node: node.into(), _socket: socket })
    }

    /// Records what the slot's next owner finds, as the master must end with the same.
    pub async fn record(self, cluster: &mut Cluster<'_>) -> Result<()> {
        cluster
            .await_status("the failover", &mut |status| status.slots_of(&self.node) == 0)
            .await?;
        let mut admin = cluster.admin();
        let found = retry("the canary", async || admin.user(&self.user).await).await?;
        cluster.idle.canaries.extend(found.keys);
        Ok(())
    }
}

async fn user_on(admin: &mut Admin, node: &str, number: u64) -> Result<String> {
    for attempt in 0..10_000 {
        let user = format!("canary-{number}-{attempt}");
        if retry("a user's node", async || admin.user(&user).await).await?.node == node {
            return Ok(user);
        }
    }
    anyhow::bail!("{node} owns no user")
}
