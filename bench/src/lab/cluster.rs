//! Roost on a Redis of its own: one process a host, or a master-sync, nodes and perhaps a router.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rustix::process::Signal;
use serde_json::Value;

use super::idle::set_idle_priority;
use super::machine::{Core, Lab, Server};
use super::meter::{CpuMeter, CpuReading};
use super::peers::{Persistence, TcpServer};
use super::relay::Relay;
use super::settings::REPLICATED_PREFIX;
use crate::args::flag_value;
use crate::launch::{
    Admin, POLL, Process, STEP_TIMEOUT, Status, has_settled, ready_field, retry, roost_command,
    until_within,
};
use crate::memcached;

/// The timeout of work on millions of keys.
const BULK_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const ANY_PORT: &str = "127.0.0.1:0";

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Durability {
    #[default]
    Queued,
    Local,
}

/// The values of the setting `gate`.
#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Gate {
    #[default]
    All,
    User,
}

impl Gate {
    /// The default is left unset, so that it is the default that is measured and tested.
    pub fn variable(self) -> Option<(String, String)> {
        (self != Self::default()).then(|| ("ROOST_GATE".into(), flag_value(self)))
    }
}

#[derive(Default)]
pub struct Topology {
    /// It runs in place of the lab's own binary.
    pub binary: Option<PathBuf>,
    pub durability: Durability,
    pub nodes: usize,
    pub nodes_on: Core,
    pub redis_on: Core,
    pub persistence: Persistence,
    /// The round trip to Redis, which a relay then adds.
    pub redis_distance: Option<Duration>,
    pub router_on: Option<Core>,
    /// Whether each node is a `roost up`, with a router and a master-sync in its process.
    pub one_process: bool,
    pub node_flags: Vec<String>,
    /// The environment of all of Roost's processes.
    pub env: Vec<(String, String)>,
    /// Whether the queue stays unflushed until [`Roost::flush`].
    pub holds_flush: bool,
}

impl Topology {
    pub fn new(durability: Durability) -> Self {
        Self { durability, nodes: 1, redis_on: Core::Client, ..Self::default() }
    }

    /// Its Redis syncs each write.
    pub fn synced(durability: Durability) -> Self {
        Self { persistence: Persistence::Synced, ..Self::new(durability) }
    }

    pub fn in_one_process(self) -> Self {
        Self { one_process: true, ..self }
    }

    pub fn with_router(self, core: Core) -> Self {
        Self { router_on: Some(core), ..self }
    }

    /// Pins neither the nodes nor Redis.
    pub fn unpinned(durability: Durability) -> Self {
        Self { nodes_on: Core::Any, redis_on: Core::Any, ..Self::new(durability) }
    }
}

pub struct Node {
    pub name: String,
    pub server: Server,
    listen: String,
    /// The address of its admin API, which it serves only in a cluster without a router.
    pub admin: Option<String>,
    /// The address of the router in its process.
    router: Option<String>,
}

pub struct Roost<'l> {
    pub nodes: Vec<Node>,
    nodes_started: usize,
    /// The router's process and address.
    router: Option<(Process, String)>,
    /// With one process a host, it is there only to hold the flush back.
    master_sync: Option<Process>,
    launcher: Launcher<'l>,
    pub admin: String,
}

/// What every process of a cluster is started with.
struct Launcher<'l> {
    lab: &'l Lab,
    topology: Topology,
    redis: TcpServer,
    relay: Option<Relay>,
}

impl Launcher<'_> {
    /// Returns the process and its ready line.
    async fn start(&self, core: Core, arguments: &[&str]) -> Result<(Process, Value)> {
        let Self { lab, topology, redis, relay } = self;
        let name = lab.name(arguments[0]);
        let mut command =
            roost_command(topology.binary.as_deref().or(lab.roost.as_deref()), arguments)?;
        let address = relay.as_ref().map_or(redis.tcp.as_str(), Relay::address);
        command.args(["--json", "--threads", "1", "--redis", &format!("redis://{address}")]);
        command.args(["--data-dir", &lab.path(&name, "d")]).envs(topology.env.iter().cloned());
        let mut process = lab.spawn(&name, core, &mut command)?;
        // A host may load its share of the keys before it says that it is ready.
        let timeout = if topology.one_process { BULK_TIMEOUT } else { STEP_TIMEOUT };
        let ready = process.ready_line_within(timeout).await?;
        Ok((process, ready))
    }

    async fn master_sync(&self, flush_every: &str) -> Result<Process> {
        Ok(self.start(Core::Client, &["master-sync", "--flush-every", flush_every]).await?.0)
    }
}

impl<'l> Roost<'l> {
    pub async fn start(lab: &'l Lab, mut topology: Topology) -> Result<Self> {
        let binary = topology.binary.as_deref().or(lab.roost.as_deref());
        topology.env.splice(..0, lab.variables(binary, topology.persistence)?);
        let Topology { nodes: node_count, router_on, holds_flush, one_process, .. } = topology;
        let redis = lab.backend(topology.redis_on, topology.persistence).await?;
        let relay = topology.redis_distance.map(|trip| Relay::start(&redis.tcp, trip));
        let launcher = Launcher { lab, redis, relay: relay.transpose()?, topology };
        let master_sync = match (holds_flush, one_process) {
            (true, _) => Some(launcher.master_sync("24h").await?),
            (false, false) => Some(launcher.master_sync("60s").await?),
            (false, true) => None,
        };
        let (nodes, nodes_started, router, admin) = Default::default();
        let mut roost = Self { nodes, nodes_started, router, master_sync, launcher, admin };
        if let Some(core) = router_on {
            let arguments = ["router", "--listen", ANY_PORT, "--admin", ANY_PORT];
            let (process, ready) = roost.launcher.start(core, &arguments).await?;
            roost.admin = ready_field(&ready, "/admin")?;
            roost.router = Some((process, ready_field(&ready, "/router")?));
        }
        for _ in 0..node_count {
            roost.add_node().await?;
        }
        roost.settle(STEP_TIMEOUT).await?;
        Ok(roost)
    }

    pub async fn add_node(&mut self) -> Result<()> {
        self.nodes_started += 1;
        let topology = &self.launcher.topology;
        let (name, mode) =
            (format!("node-{}", self.nodes_started), flag_value(topology.durability));
        let mut arguments = match topology.one_process {
            true => vec!["up", "--nodes", "1", "--listen", ANY_PORT],
            false => vec!["node"],
        };
        arguments.extend(["--name", &name, "--durability", &mode]);
        if topology.one_process && topology.holds_flush {
            // Its flush is then due as soon as it leads.
            arguments.extend(["--flush-every", "1s"]);
        }
        arguments.extend(topology.node_flags.iter().map(String::as_str));
        if self.router.is_none() {
            arguments.extend(["--admin", ANY_PORT]);
        }
        let (process, ready) = self.launcher.start(topology.nodes_on, &arguments).await?;
        let admin = self.router.is_none().then(|| ready_field(&ready, "/admin")).transpose()?;
        if let Some(admin) = &admin {
            self.admin.clone_from(admin);
        }
        let server = Server { process, socket: ready_field(&ready, "/nodes/0/socket")? };
        let listen = ready_field(&ready, "/nodes/0/listen")?;
        self.nodes.push(Node {
            name,
            server,
            listen,
            admin,
            router: ready_field(&ready, "/router").ok(),
        });
        Ok(())
    }

    /// Kills a node with SIGKILL, and returns the address that it had.
    pub fn kill_node(&mut self, index: usize) -> String {
        self.nodes.remove(index).listen
    }

    /// Sends SIGTERM to the newest node, and waits until it has handed its users over.
    pub async fn stop_last_node(&mut self) -> Result<()> {
        let mut process = self.nodes.pop().context("there is no node")?.server.process;
        process.signal(Signal::TERM)?;
        process.finish().await.map(drop)
    }

    /// Stops the nodes and Redis from running, without freeing their memory.
    pub fn pause(&mut self) -> Result<()> {
        let nodes = self.nodes.iter_mut().map(|node| &mut node.server);
        (nodes.chain([&mut self.launcher.redis.server]))
            .try_for_each(|server| server.process.signal(Signal::STOP))
    }

    /// From now on Redis gets only the time that the client leaves on its core.
    pub fn deprioritize_redis(&self) -> Result<()> {
        // A rewrite of its log would take half of that time.
        let mut redis = redis::Client::open(format!("redis://{}", self.redis().tcp))?;
        redis::cmd("CONFIG").arg(&["SET", "auto-aof-rewrite-percentage", "0"]).exec(&mut redis)?;
        set_idle_priority(self.redis().server.id())
    }

    pub fn relay(&self) -> Result<&Relay> {
        self.launcher.relay.as_ref().context("this cluster's Redis is not at a distance")
    }

    pub fn redis(&self) -> &TcpServer {
        &self.launcher.redis
    }

    pub fn node(&self) -> &Server {
        &self.nodes[0].server
    }

    /// Returns the process id and address of the router, or of the first host's.
    pub fn router(&self) -> Result<(u32, String)> {
        let apart = self.router.as_ref().map(|(process, address)| (process.id(), address.clone()));
        let within =
            || self.nodes.first().and_then(|it| Some((it.server.id(), it.router.clone()?)));
        apart.or_else(within).context("this cluster has no router")
    }

    /// Runs `load`, and gives each process's role and CPU time meanwhile.
    pub async fn cpu_during<T>(
        &self,
        load: impl Future<Output = T>,
    ) -> Result<(T, Vec<(&'static str, Duration)>)> {
        let read = |(role, id)| Ok((role, CpuReading::of(id)?));
        let before = self.processes().into_iter().map(read).collect::<Result<Vec<_>>>()?;
        let outcome = load.await;
        let times = before.iter().map(|(role, reading)| Ok((*role, reading.elapsed()?)));
        Ok((outcome, times.collect::<Result<_>>()?))
    }

    /// Lists each process's role and id.
    pub fn processes(&self) -> Vec<(&'static str, u32)> {
        let router = self.router.iter().map(|router| ("router", router.0.id()));
        let nodes = self.nodes.iter().map(|node| ("node", node.server.id()));
        let master_sync = self.master_sync.iter().map(|process| ("master-sync", process.id()));
        router
            .chain(nodes)
            .chain([("redis", self.redis().server.id())])
            .chain(master_sync)
            .collect()
    }

    /// Returns a meter that counts the first node as the server.
    pub fn meter(&self) -> CpuMeter {
        let mut backend = vec![self.redis().server.id()];
        backend.extend(self.master_sync.as_ref().map(Process::id));
        CpuMeter { server: vec![self.node().id()], backend }
    }

    async fn await_status(
        &mut self,
        timeout: Duration,
        what: &str,
        is_wanted: &mut dyn FnMut(Status) -> bool,
    ) -> Result<()> {
        let mut admin = Admin::new(&self.admin);
        until_within(timeout, what, POLL, async || {
            let nodes = self.nodes.iter_mut().map(|node| &mut node.server.process);
            let others =
                self.master_sync.iter_mut().chain([&mut self.launcher.redis.server.process]);
            let router = self.router.iter_mut().map(|router| &mut router.0);
            nodes.chain(others).chain(router).try_for_each(Process::ensure_running)?;
            Ok(admin.status().await.is_ok_and(&mut *is_wanted).then_some(()))
        })
        .await
    }

    async fn settle(&mut self, timeout: Duration) -> Result<()> {
        let running = self.nodes.iter().map(|node| node.listen.clone()).collect();
        self.await_status(timeout, "the cluster to settle", &mut has_settled(running)).await
    }

    /// Waits until the slots have moved and are loaded.
    pub async fn await_warm(&mut self) -> Result<()> {
        self.settle(BULK_TIMEOUT).await
    }

    /// Waits until the first node serves every slot, loaded or not.
    pub async fn await_takeover(&mut self) -> Result<()> {
        let listen = self.nodes[0].listen.clone();
        self.await_status(BULK_TIMEOUT, "the node to take all slots", &mut |status| {
            let mut nodes = status.nodes.iter();
            status.served == status.slots
                && nodes.any(|node| node.address == listen && node.slots == status.slots)
        })
        .await
    }

    /// Hands the lead to a master-sync whose flush is due, and times that flush.
    pub async fn flush(&mut self) -> Result<Duration> {
        let before = Admin::new(&self.admin).status().await?;
        let is_held = before.queue_depth >= self.items().await? as u64 / 2;
        ensure!(is_held, "the queue was flushed before its time");
        let mut holder = self.master_sync.take().context("nothing holds the flush back")?;
        holder.signal(Signal::TERM)?;
        holder.finish().await?;
        if !self.launcher.topology.one_process {
            self.master_sync = Some(self.launcher.master_sync("1s").await?);
        }
        let started = Instant::now();
        let is_flushed = &mut |status: Status| status.flushed_at_ms() > before.flushed_at_ms();
        self.await_status(BULK_TIMEOUT, "the flush", is_flushed).await?;
        Ok(started.elapsed())
    }

    pub async fn items(&self) -> Result<usize> {
        let stats = memcached::stats(&self.node().socket).await?;
        Ok(*stats.get("curr_items").context("stats has no curr_items")? as usize)
    }

    /// Waits until the sweep has left only the key that [`await_shipped`] writes.
    pub async fn await_sweep(&self) -> Result<()> {
        until_within(BULK_TIMEOUT, "the expired keys to go", POLL, async || {
            Ok((self.items().await? <= 1).then_some(()))
        })
        .await
    }
}

impl Lab {
    /// Starts `roost up` on all cores with no setting but where it listens and keeps its data.
    pub async fn default_roost(&self) -> Result<Server> {
        let name = self.name("up");
        let arguments = ["up", "--json", "--listen", ANY_PORT, "--admin", ANY_PORT];
        let mut command = roost_command(self.roost.as_deref(), &arguments)?;
        command.args(["--data-dir", &self.path(&name, "d")]);
        let mut process = self.spawn(&name, Core::Any, &mut command)?;
        let socket = ready_field(&process.ready_line().await?, "/nodes/0/socket")?;
        Ok(Server { process, socket })
    }
}

/// Waits until all of a node's writes are in the queue. It writes a key first, because `sync` waits
/// only after a write of its own connection, and then for all earlier ones too. The key is a
/// replicated one, which the node takes itself whoever owns the slots.
pub async fn await_shipped(socket: &str) -> Result<()> {
    let key = format!("{REPLICATED_PREFIX}shipped");
    retry("the node to ship its writes", async || {
        memcached::set_and_sync(&mut memcached::connect(socket).await?, &key, "1").await
    })
    .await
}
