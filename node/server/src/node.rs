//! Puts a node's parts on their threads, and stops them in order.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use roost_backend::Backend;
use roost_config::{Settings, Source};
use roost_jsflow::TaskSet;
use roost_metrics::Monitored;
use roost_model::{Member, Session, SystemClock, random_u64};
use roost_net::{
    Budget, Courier, HttpServer, ServerLimits, Workers, bind_tcp, spawn_background_runtime,
    spawn_runtime,
};
use roost_sandbox::Sandbox;
use roost_tls::Acceptor;

use crate::bidding::{Bidding, CampaignFile};
use crate::core::{Core, CoreOptions, Sabotage, Siblings, Unshipped};
use crate::front::Front;
use crate::monitor::Monitor;
use crate::sockets::{Listeners, Sockets, Sweeper};
use crate::sources::Sources;
use crate::tasks::{Board, Flows, TaskHost};

const LOOK_EVERY: Duration = Duration::from_millis(5);
/// Routers read the table more often than this, so by then none sends to a node without slots.
const LET_ROUTERS_LEARN: Duration = Duration::from_millis(150);
const LET_REPLIES_END: Duration = Duration::from_secs(5);

/// Code, stacks and buffers, which the memory cap must also cover.
const PROCESS_BYTES: usize = 16 << 20;
/// The allocator keeps about this share of the cap in freed pages while eviction is busy.
const ALLOCATOR_SHARE: usize = 6;
/// Unshipped writes cannot be evicted, so they get only this share of the store.
const UNSHIPPED_SHARE: usize = 8;
const MIN_UNSHIPPED_BYTES: usize = 2 << 20;

pub struct NodeOptions {
    pub name: String,
    pub listen: String,
    /// Port 0 stands for the port that the node listens on.
    pub advertise: Option<String>,
    pub tls: Option<Acceptor>,
    pub memcached: Option<String>,
    pub allows_flush_all: bool,
    pub tasks: TaskSet,
    pub sandbox: Arc<Sandbox>,
    pub campaigns: CampaignFile,
    pub sources: Vec<Source>,
    pub sabotage: Option<Sabotage>,
}

/// What the nodes of one process share.
pub struct NodeGroup {
    courier: Arc<Courier>,
    workers: Workers,
    budget: &'static Budget,
    siblings: Arc<Siblings>,
    /// Only with an app, as only its replies wait for the sockets.
    sweeper: Option<Arc<Sweeper>>,
}

impl NodeGroup {
    pub fn new(
        nodes: usize,
        courier: &Arc<Courier>,
        workers: &Workers,
        budget: &'static Budget,
        settings: &Settings,
    ) -> std::io::Result<Self> {
        Ok(Self {
            courier: courier.clone(),
            workers: workers.clone(),
            budget,
            siblings: Arc::new(Siblings::new(nodes)),
            sweeper: settings.app.as_ref().map(|_| Sweeper::new().map(Arc::new)).transpose()?,
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the node listens on {0}, which no router can dial: set --advertise HOST:PORT")]
    NeedsAdvertise(IpAddr),
}

pub struct Node {
    core: Arc<Core>,
    sockets: Arc<Sockets>,
    bidding: Arc<Bidding>,
    flows: Arc<Flows>,
    sources: Sources,
    http: HttpServer,
    socket_path: PathBuf,
    pub monitor: Arc<dyn Monitored>,
}

impl Node {
    /// Returns once the shared keys are loaded and the node has begun to ask for slots.
    pub async fn start(
        backend: Arc<dyn Backend>,
        group: &NodeGroup,
        settings: &Settings,
        options: NodeOptions,
    ) -> Result<Self, StartError> {
        let NodeOptions { name, sabotage, .. } = options;
        let NodeGroup { courier, workers, budget, siblings, sweeper } = group;
        let listener = bind_tcp(&options.listen)?;
        let address = advertised(listener.local_addr()?, options.advertise)?;
        courier.add_own_node(&address, listener.local_addr()?);
        let socket_path = std::path::absolute(settings.data_dir.join(format!("{name}.sock")))?;
        let listeners = Listeners::bind(&socket_path, options.memcached.as_deref())?;
        let core_options =
            CoreOptions { name, address, seed: random_u64(), sabotage, siblings: siblings.clone() };
        let core =
            Core::new(backend, Arc::new(SystemClock), &within_memory_cap(settings), core_options);
        siblings.add(&core);
        let pulled = core.load_shared().await;

        let board = Board::new(options.tasks, settings.flow.memory);
        let task_memory = board.memory.clone();
        let bidding = Bidding::new(&core, courier.clone(), options.campaigns)?;
        let bidder = bidding.bidder.clone();
        let flows =
            Flows::start(&core, board.clone(), bidder, courier.clone(), options.sandbox).await?;
        bidding.start().await?;
        let (host, publisher) = TaskHost::new(core.clone(), board);
        spawn_runtime("tasks")?.spawn(host.run());
        let on_core = || core.clone();
        let (lessee, follower, keeper, shipper) = (on_core(), on_core(), on_core(), on_core());
        spawn_runtime("lease")?.spawn(async move { lessee.keep_lease().await });
        spawn_runtime("slots")?.spawn(async move { follower.follow_table().await });
        spawn_background_runtime("upkeep")?.spawn(async move {
            tokio::join!(keeper.warm_slots(), keeper.pull_shared(pulled), keeper.keep_tidy())
        });
        // Beside the requests, so that with one serving thread a gate wakes no other.
        workers.first().spawn(async move { shipper.ship().await });

        tokio::spawn(warn_of_namesake(core.clone(), courier.clone()));
        let sources = Sources::start(&core, courier, &flows, &options.sources)?;
        let sockets = Sockets::start(
            &core,
            courier.clone(),
            workers,
            listeners,
            &budget.store,
            sweeper.clone(),
            options.allows_flush_all,
        )?;
        let front = Front::new(
            &core,
            sockets.clone(),
            publisher,
            flows.clone(),
            bidding.clone(),
            &socket_path,
            workers,
        )?;
        let monitor = Arc::new(Monitor {
            core: core.clone(),
            sockets: sockets.clone(),
            bidding: bidding.clone(),
            in_flight: front.in_flight.clone(),
            task_memory,
        });
        let limits = ServerLimits::for_peers(settings);
        let http =
            HttpServer::start(listener, workers, limits, budget.for_peers(), options.tls, front)?;
        Ok(Self { core, sockets, bidding, flows, sources, http, socket_path, monitor })
    }

    pub fn name(&self) -> &str {
        &self.core.options.name
    }

    pub fn session(&self) -> Session {
        self.core.session()
    }

    /// For those who outlive a borrow. A node that loses its lease begins a new session.
    pub fn current_session(&self) -> impl Fn() -> Session + Send + Sync + use<> {
        let core = self.core.clone();
        move || core.session()
    }

    pub fn listen_address(&self) -> SocketAddr {
        self.http.address()
    }

    pub fn socket_path(&self) -> &Path {
        &self.socket_path
    }

    pub fn memcached_address(&self) -> Option<SocketAddr> {
        self.sockets.tcp_address()
    }

    /// Waits until the node holds a lease, so that master-sync knows of it.
    pub async fn joined(&self) {
        while !self.core.has_lease() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// The slots that are served from memory, with their windows rebuilt.
    pub fn warm_slots(&self) -> usize {
        let census = self.core.slots.census();
        (census.serving - census.warming) as usize
    }

    /// Stops its sources and workers. Call it first, as they need the slots' owners to finish.
    pub async fn stop_inflow(&self) {
        tokio::join!(self.sources.stop(), self.flows.stop_workers());
    }

    /// Moves the node's users to other nodes, if there are any.
    pub async fn hand_over(&self) {
        self.core.hand_over().await;
        tokio::time::sleep(LET_ROUTERS_LEARN).await;
    }

    pub async fn stop(&self) -> Result<(), Unshipped> {
        self.core.close_slots().await;
        self.sockets.close();
        let (left, ()) = tokio::join!(self.core.leave(), self.bidding.stop());
        self.http.shut_down(LET_REPLIES_END).await;
        // A leftover is replaced at the next start.
        let _ = std::fs::remove_file(&self.socket_path);
        left
    }
}

/// The settings with the store's own part of the memory cap.
fn within_memory_cap(settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    if let Some(cap) = &mut settings.memory {
        *cap -= (PROCESS_BYTES + *cap / ALLOCATOR_SHARE).min(*cap / 2);
        let unshipped = &mut settings.limits.unshipped_bytes;
        *unshipped = (*cap / UNSHIPPED_SHARE).max(MIN_UNSHIPPED_BYTES).min(*unshipped);
    }
    settings
}

/// A dead predecessor is gone within a lease or two. One that stays is a mistake.
async fn warn_of_namesake(core: Arc<Core>, courier: Arc<Courier>) {
    tokio::time::sleep(core.settings.cluster.lease * 3).await;
    let (table, name) = (courier.table(), &core.options.name);
    let is_namesake = |member: &&Member| member.name == *name && member.session != core.session();
    if let Some(namesake) = table.members.iter().find(is_namesake) {
        let address = &namesake.address;
        tracing::warn!(
            "another node is named {name}, at {address}; this one gets no slots until it stops"
        );
    }
}

fn advertised(bound: SocketAddr, advertise: Option<String>) -> Result<String, StartError> {
    match advertise {
        Some(address) => Ok(match address.strip_suffix(":0") {
            Some(host) => format!("{host}:{}", bound.port()),
            None => address,
        }),
        None if bound.ip().is_unspecified() => Err(StartError::NeedsAdvertise(bound.ip())),
        None => Ok(bound.to_string()),
    }
}
