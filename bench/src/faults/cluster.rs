//! A real cluster of separate processes on loopback.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::Value;
use tokio::sync::watch;

use super::options::Options;
use super::preload::IdleUsers;
use super::proxy::Proxy;
use super::redis::{Deployment, Redis};
use crate::launch::{
    Admin, Group, POLL, Process, Status, has_settled, ready_field, roost_command, until,
};

pub const ROUTERS: usize = 2;
const MASTER_SYNCS: usize = 2;

/// The task whose feature counts each user's events.
const TASK: &str = r#"register task Harness {
  window("harness", range 30 hours, every event)
  -> group by u = $.user into {user: u, value: count($)}
  -> tofeature("events");
}
"#;

#[derive(Clone)]
pub struct RouterAddresses {
    pub public: String,
    pub admin: String,
}

/// A process, and the proxy through which it reaches Redis, so that it can be cut off alone.
pub struct Member {
    pub process: Process,
    pub to_redis: Proxy,
}

pub struct Node {
    pub member: Member,
    /// The proxy whose address the node advertises, through which the routers reach it.
    pub inbound: Proxy,
    pub admin: String,
}

pub struct Cluster<'o> {
    pub options: &'o Options,
    pub nodes: BTreeMap<usize, Node>,
    pub master_syncs: BTreeMap<usize, Member>,
    routers: BTreeMap<usize, Member>,
    /// The routers that are up, as a load balancer would know them.
    pub addresses: watch::Sender<BTreeMap<usize, RouterAddresses>>,
    pub idle: IdleUsers,
    app: String,
    deployment: Deployment,
    pub redis: Redis,
    pub group: Group,
}

pub fn node_name(number: usize) -> String {
    format!("node-{}", number + 1)
}

impl<'o> Cluster<'o> {
    pub async fn start(
        options: &'o Options,
        folder: &Path,
        app: &str,
        deployment: Deployment,
    ) -> Result<Self> {
        std::fs::create_dir(folder)?;
        std::fs::write(folder.join("tasks.jsflow"), TASK)?;
        let group = Group::new(folder)?;
        let redis = Redis::start(&group, deployment).await?;
        let (nodes, master_syncs, routers, addresses, idle) = Default::default();
        let app = app.into();
        let mut cluster = Self {
            options,
            nodes,
            master_syncs,
            routers,
            addresses,
            idle,
            app,
            deployment,
            redis,
            group,
        };
        for number in 0..MASTER_SYNCS {
            cluster.start_master_sync(number).await?;
        }
        for number in 0..options.nodes {
            cluster.start_node(number).await?;
        }
        for number in 0..ROUTERS {
            cluster.start_router(number).await?;
        }
        cluster.settle().await?;
        Ok(cluster)
    }

    async fn start_member(&self, name: &str, arguments: &[&str]) -> Result<(Member, Value)> {
        let to_redis = Proxy::start().await?;
        to_redis.point_at(&self.redis.address());
        let mut command = roost_command(self.options.roost.as_deref(), arguments)?;
        let url = self.redis.url().unwrap_or_else(|| format!("redis://{}", to_redis.address));
        if self.deployment == Deployment::Cluster {
            command.env("ROOST_CLUSTER_QUEUE_SHARDS", self.options.queue_shards()?.to_string());
        }
        command
            .args(["--redis", &url])
            .arg("--json")
            .env("ROOST_DATA_DIR", self.group.folder())
            .env("ROOST_TASKS", self.group.folder().join("tasks.jsflow"))
            .env("ROOST_APP", &self.app)
            .env("ROOST_COUNTER", "true")
            .env("ROOST_DURABILITY", &self.options.durability)
            .env("ROOST_FLUSH_EVERY", "1s")
            .envs(self.options.gate.variable())
            .envs(self.options.server_env.iter().cloned());
        let mut process = self.group.spawn(name, &mut command)?;
        let ready = process.ready_line().await?;
        Ok((Member { process, to_redis }, ready))
    }

    pub async fn start_master_sync(&mut self, number: usize) -> Result<()> {
        let name = format!("master-sync-{}", number + 1);
        let (member, _) = self.start_member(&name, &["master-sync"]).await?;
        self.master_syncs.insert(number, member);
        Ok(())
    }

    pub async fn start_node(&mut self, number: usize) -> Result<()> {
        let (name, inbound) = (node_name(number), Proxy::start().await?);
        let mut arguments = vec!["node", "--name", &name, "--advertise", &inbound.address];
        arguments.extend(["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]);
        let (member, ready) = self.start_member(&name, &arguments).await?;
        inbound.point_at(&ready_field(&ready, "/nodes/0/listen")?);
        self.nodes.insert(number, Node { member, inbound, admin: ready_field(&ready, "/admin")? });
        Ok(())
    }

    pub async fn start_router(&mut self, number: usize) -> Result<()> {
        let arguments = ["router", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"];
        let (member, ready) =
            self.start_member(&format!("router-{}", number + 1), &arguments).await?;
        let (public, admin) = (ready_field(&ready, "/router")?, ready_field(&ready, "/admin")?);
        self.routers.insert(number, member);
        self.addresses.send_modify(|up| drop(up.insert(number, RouterAddresses { public, admin })));
        Ok(())
    }

    pub fn kill_router(&mut self, number: usize) {
        self.addresses.send_modify(|up| drop(up.remove(&number)));
        self.routers.remove(&number);
    }

    pub fn node(&mut self, number: usize) -> Result<&mut Node> {
        self.nodes.get_mut(&number).with_context(|| format!("{} is not up", node_name(number)))
    }

    pub fn socket(&self, node: &str) -> PathBuf {
        self.group.folder().join(format!("{node}.sock"))
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub async fn stop_node(&mut self, number: usize) -> Result<()> {
        let process = &mut self.node(number)?.member.process;
        process.signal(Signal::TERM)?;
        process.finish().await?;
        self.nodes.remove(&number);
        Ok(())
    }

    fn admin_address(&self) -> String {
        self.addresses.borrow().values().next().map(|up| up.admin.clone()).unwrap_or_default()
    }

    pub fn admin(&self) -> Admin {
        Admin::new(&self.admin_address())
    }

    pub async fn write_idle_users(&mut self, users: usize) -> Result<()> {
        self.idle.write(&mut self.admin(), users).await
    }

    /// Returns the master's keys as JSON Lines.
    pub async fn export_master(&self) -> Result<String> {
        let arguments = ["export", "--admin", &self.admin_address(), "--master-only"];
        let mut command = roost_command(self.options.roost.as_deref(), &arguments)?;
        self.group.spawn("export", &mut command)?.finish().await
    }

    /// Polls the status until it is as wanted. No process may end meanwhile.
    pub async fn await_status(
        &mut self,
        what: &str,
        is_wanted: &mut dyn FnMut(Status) -> bool,
    ) -> Result<()> {
        let (mut admin, mut last) = (self.admin(), String::new());
        let result = until(what, POLL, async || {
            let nodes = self.nodes.values_mut().map(|node| &mut node.member);
            let mut members =
                nodes.chain(self.routers.values_mut()).chain(self.master_syncs.values_mut());
            members.try_for_each(|member| member.process.ensure_running())?;
            let status = admin.status().await;
            last = status.as_ref().map_or_else(|e| format!("{e:#}"), |it| format!("{it:?}"));
            Ok(status.is_ok_and(&mut *is_wanted).then_some(()))
        });
        result.await.map_err(|error| anyhow::anyhow!("{error:#}; the last status was {last}"))
    }

    /// Waits until the running nodes, and only they, serve all slots, and nothing moves.
    pub async fn settle(&mut self) -> Result<()> {
        let running: Vec<_> =
            self.nodes.values().map(|node| node.inbound.address.clone()).collect();
        ensure!(!running.is_empty(), "no node is running");
        self.await_status("the cluster to settle", &mut has_settled(running)).await
    }
}
