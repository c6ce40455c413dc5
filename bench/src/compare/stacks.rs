//! The ways to run the example app: behind Roost, and on the two stacks that Roost would replace.

use std::path::PathBuf;

use anyhow::Result;

use super::options::Options;
use crate::lab::{Durability, Lab, Roost, Server, TcpServer, Topology};

pub const NO_SHOP: &str =
    "build the example app with `cargo build --release --example shop`, or give --shop";

/// The example app's binary.
pub struct Shop<'l> {
    lab: &'l Lab,
    program: PathBuf,
}

/// A stack without Roost, apart from its Redis.
pub struct PeerStack {
    pub address: String,
    pub servers: Vec<Server>,
}

impl PeerStack {
    fn behind(haproxy: TcpServer, mut servers: Vec<Server>) -> Self {
        servers.push(haproxy.server);
        Self { address: haproxy.tcp, servers }
    }
}

impl<'l> Shop<'l> {
    pub fn find(lab: &'l Lab, options: &Options) -> Option<Self> {
        let beside = || Some(lab.roost_path()?.with_file_name("examples").join("shop"));
        let program = options.shop.clone().or_else(beside).filter(|path| path.is_file())?;
        Some(Self { lab, program })
    }

    pub async fn behind_roost(&self, mut topology: Topology) -> Result<(Roost<'l>, Server)> {
        let shop = self.lab.shop(&self.program, &[]).await?;
        topology.node_flags.extend(["--app".into(), shop.address()]);
        Ok((Roost::start(self.lab, topology).await?, shop))
    }

    /// Starts HAProxy, the app and memcached. The app pushes each write to a list on `redis`, and
    /// waits for that if Roost would in this mode.
    pub async fn on_usual_stack(&self, redis: &str, mode: Durability) -> Result<PeerStack> {
        let mut flags = vec!["--write-log", redis];
        flags.extend((mode == Durability::Local).then_some("--no-wait"));
        let shop = self.lab.shop(&self.program, &flags).await?;
        let memcached = self.lab.memcached().await?;
        let haproxy = self.lab.haproxy_for(&shop, Some(&memcached)).await?;
        Ok(PeerStack::behind(haproxy, vec![shop, memcached]))
    }

    /// Starts HAProxy, and the app with all its data on `redis`.
    pub async fn on_redis(&self, redis: &str) -> Result<PeerStack> {
        let shop = self.lab.shop(&self.program, &["--redis", redis]).await?;
        Ok(PeerStack::behind(self.lab.haproxy_for(&shop, None).await?, vec![shop]))
    }
}
