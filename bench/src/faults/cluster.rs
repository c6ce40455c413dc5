//! A real cluster of separate processes on loopback.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::Value;
use tokio::sync::watch;

use super::app::Arrivals;
use super::haproxy::UNREADY_TIME;
use super::options::Options;
use super::preload::IdleUsers;
use super::proxy::Proxy;
use super::redis::{Deployment, Redis};
use super::trimmed;
use super::workers::{WORKERS, Worker};
use crate::launch::{
    Admin, Group, POLL, Process, ReservedPort, Status, has_settled, ready_field, roost_command,
    until,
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

impl RouterAddresses {
    pub fn at(ports: &[ReservedPort; 2]) -> Self {
        let [public, admin] = ports.each_ref().map(|port| format!("127.0.0.1:{}", port.number));
        Self { public, admin }
    }
}

/// A process, and the proxy through which it reaches Redis, so that it can be cut off alone.
pub struct Member {
    pub process: Process,
    pub to_redis: Proxy,
    pub settings_file: PathBuf,
}

impl Member {
    /// Sends SIGTERM, and waits for a clean exit.
    pub async fn stop(&mut self) -> Result<()> {
        self.process.signal(Signal::TERM)?;
        self.process.finish().await.map(drop)
    }
}

pub struct Node {
    pub member: Member,
    /// The proxy whose address the node advertises, through which the routers reach it.
    pub inbound: Proxy,
    pub admin: String,
    pub workers: Vec<Worker>,
}

pub struct Cluster<'o> {
    pub options: &'o Options,
    pub nodes: BTreeMap<usize, Node>,
    pub master_syncs: BTreeMap<usize, Member>,
    routers: BTreeMap<usize, Member>,
    /// The routers that are up, as a load balancer would know them.
    pub addresses: watch::Sender<BTreeMap<usize, RouterAddresses>>,
    pub idle: IdleUsers,
    pub arrivals: Arc<Arrivals>,
    workers_started: usize,
    /// A router keeps its ports through a restart, as HAProxy expects.
    router_ports: Vec<[ReservedPort; 2]>,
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
        deployment: Deployment,
    ) -> Result<Self> {
        std::fs::create_dir(folder)?;
        std::fs::write(folder.join("tasks.jsflow"), [TASK, trimmed::TASKS].concat())?;
        let group = Group::new(folder)?;
        let redis = Redis::start(&group, deployment).await?;
        let (nodes, master_syncs, routers, addresses, idle, arrivals) = Default::default();
        let ports = |_| Ok([ReservedPort::new()?, ReservedPort::new()?]);
        let mut cluster = Self {
            options,
            nodes,
            master_syncs,
            routers,
            addresses,
            idle,
            arrivals,
            workers_started: 0,
            router_ports: (0..ROUTERS).map(ports).collect::<Result<_>>()?,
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

    async fn start_member(
        &self,
        name: &str,
        arguments: &[&str],
        settings: &str,
    ) -> Result<(Member, Value)> {
        let settings_file = self.group.folder().join(format!("{name}.toml"));
        std::fs::write(&settings_file, settings)?;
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
            .env("ROOST_CONFIG", &settings_file)
            .env("ROOST_TIMEOUTS_UNREADY", UNREADY_TIME)
            .env("ROOST_COUNTER", "true")
            .env("ROOST_DURABILITY", &self.options.durability)
            .env("ROOST_FLUSH_EVERY", "1s")
            .envs(self.options.gate.variable())
            .envs(self.options.server_env.iter().cloned());
        let mut process = self.group.spawn(name, &mut command)?;
        let ready = process.ready_line().await?;
        Ok((Member { process, to_redis, settings_file }, ready))
    }

    pub async fn start_master_sync(&mut self, number: usize) -> Result<()> {
        let name = format!("master-sync-{}", number + 1);
        let (member, _) = self.start_member(&name, &["master-sync"], "").await?;
        self.master_syncs.insert(number, member);
        Ok(())
    }

    /// Returns them with the line of settings that names them.
    pub fn start_workers(&mut self) -> Result<(Vec<Worker>, String)> {
        let start = |_| {
            self.workers_started += 1;
            let path = self.group.folder().join(format!("app-{}.sock", self.workers_started));
            Worker::start(path, &self.arrivals)
        };
        let workers = (0..WORKERS).map(start).collect::<Result<Vec<_>>>()?;
        let addresses = workers.iter().map(|worker| format!("unix:{}", worker.path.display()));
        let line = format!("app = {}\n", Value::from_iter(addresses));
        Ok((workers, line))
    }

    pub async fn start_node(&mut self, number: usize) -> Result<()> {
        let (name, inbound) = (node_name(number), Proxy::start().await?);
        let mut arguments = vec!["node", "--name", &name, "--advertise", &inbound.address];
        arguments.extend(["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]);
        let (workers, app) = self.start_workers()?;
        let (member, ready) = self.start_member(&name, &arguments, &app).await?;
        inbound.point_at(&ready_field(&ready, "/nodes/0/listen")?);
        let admin = ready_field(&ready, "/admin")?;
        self.nodes.insert(number, Node { member, inbound, admin, workers });
        Ok(())
    }

    pub fn router_addresses(&self, number: usize) -> RouterAddresses {
        RouterAddresses::at(&self.router_ports[number])
    }

    pub async fn start_router(&mut self, number: usize) -> Result<()> {
        self.start_router_unlisted(number).await?;
        self.addresses.send_modify(|up| drop(up.insert(number, self.router_addresses(number))));
        Ok(())
    }

    /// Clients are not told of it.
    pub async fn start_router_unlisted(&mut self, number: usize) -> Result<()> {
        let RouterAddresses { public, admin } = self.router_addresses(number);
        let arguments = ["router", "--listen", &public, "--admin", &admin];
        let (member, _) =
            self.start_member(&format!("router-{}", number + 1), &arguments, "").await?;
        self.routers.insert(number, member);
        Ok(())
    }

    pub fn router(&mut self, number: usize) -> Result<&mut Member> {
        self.routers.get_mut(&number).with_context(|| format!("router-{} is not up", number + 1))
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

    pub async fn stop_node(&mut self, number: usize) -> Result<()> {
        self.node(number)?.member.stop().await?;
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
