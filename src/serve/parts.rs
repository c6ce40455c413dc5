//! The parts that one process runs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;
use roost_backend::Backend;
use roost_config::{Settings, Source};
use roost_console::Console;
use roost_model::SystemClock;
use roost_net::{Courier, HttpServer, ServerLimits, Workers, bind_tcp, spawn_runtime};
use roost_node::core::Sabotage;
use roost_node::{Node, NodeOptions};
use roost_pubsub::{Deliveries, PubSub};
use roost_router::{Router, bid_tally};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::{DEFAULT_ADMIN, Role, backend};
use crate::inputs::Inputs;
use crate::scripts;

const DEFAULT_LISTEN: &str = "127.0.0.1:8080";
const FREE_LOOPBACK_PORT: &str = "127.0.0.1:0";
const LET_REQUESTS_END: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Parts {
    pub router: Option<HttpServer>,
    pub admin: Option<HttpServer>,
    pub nodes: Vec<Node>,
    pubsub: Option<Arc<PubSub>>,
    deliveries: Option<Deliveries>,
    master_sync: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Parts {
    /// If this is cut short, what has started is still stopped by [`stop`](Self::stop).
    pub async fn start(&mut self, role: Role, settings: &Settings) -> Result<()> {
        let has_nodes = matches!(role, Role::Up | Role::Node);
        let has_router = matches!(role, Role::Up | Role::Router);
        // A bad file or a taken port should show before the wait for the backend.
        let inputs = has_nodes.then(|| Inputs::load(settings, role == Role::Up)).transpose()?;
        let listen = has_router.then(|| settings.listen.as_deref().unwrap_or(DEFAULT_LISTEN));
        let listener = listen.map(bind_tcp).transpose().context("--listen")?;
        let admin = settings.admin.as_deref().or(has_router.then_some(DEFAULT_ADMIN));
        let admin_listener = admin.map(bind_tcp).transpose().context("--admin")?;

        let backend = backend::open(settings).await?;
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let workers = Workers::start(settings.threads.unwrap_or_else(cores))?;
        let courier = Courier::start(&*backend, &workers, &spawn_runtime("table")?);
        if let Some(inputs) = inputs {
            for options in node_options(role, settings, inputs)? {
                let (backend, courier) = (backend.clone(), courier.clone());
                self.nodes.push(Node::start(backend, courier, &workers, settings, options).await?);
            }
            // Before master-sync starts, so that its first table is already even.
            join_all(self.nodes.iter().map(Node::joined)).await;
        }
        if matches!(role, Role::Up | Role::MasterSync) {
            self.start_master_sync(backend.clone(), settings)?;
        }
        if has_nodes {
            let sessions = Vec::from_iter(self.nodes.iter().map(Node::current_session));
            let is_local = move |session| sessions.iter().any(|own| own() == session);
            self.deliveries = Some(self.pubsub(&*backend, &courier, settings)?.deliver(is_local));
        }
        let (limits, bids) = (ServerLimits::for_clients(settings), Arc::new(bid_tally()));
        if let Some(listener) = listener {
            let router = Router::new(courier.clone(), settings, bids.clone());
            self.router = Some(HttpServer::start(listener, &workers, limits, router)?);
        }
        if let Some(listener) = admin_listener {
            // On a thread of its own, so that an import or export never delays a bid.
            let own = Workers::aside("admin")?;
            let pubsub = self.pubsub(&*backend, &courier, settings)?;
            let console = Console::new(
                &*backend,
                courier.clone(),
                pubsub,
                settings,
                bids,
                scripts::sandbox(&settings.flow),
            );
            self.admin = Some(HttpServer::start(listener, &own, limits, console)?);
        }
        if role == Role::Up {
            self.wait_until_served(&courier).await;
        }
        if has_router {
            courier.keep_links_open(&workers).await;
        }
        Ok(())
    }

    fn pubsub(
        &mut self,
        backend: &dyn Backend,
        courier: &Arc<Courier>,
        settings: &Settings,
    ) -> Result<Arc<PubSub>> {
        match &self.pubsub {
            Some(started) => Ok(started.clone()),
            None => Ok(self.pubsub.insert(PubSub::start(backend, courier, settings)?).clone()),
        }
    }

    fn start_master_sync(&mut self, backend: Arc<dyn Backend>, settings: &Settings) -> Result<()> {
        let options = roost_master_sync::Options {
            lease: settings.cluster.lease,
            flush_every: settings.flush_every,
            tombstone_horizon: settings.cluster.tombstone_horizon,
            retention: settings.topics.retention,
            retention_bytes: settings.topics.retention_bytes.map(|bytes| bytes as u64),
        };
        let (stop, stopped) = oneshot::channel();
        let running = spawn_runtime("master-sync")?.spawn(async move {
            let stopped = async { stopped.await.unwrap_or(()) };
            roost_master_sync::run(&*backend, Arc::new(SystemClock), options, stopped).await;
        });
        self.master_sync = Some((stop, running));
        Ok(())
    }

    async fn wait_until_served(&self, courier: &Courier) {
        loop {
            let table = courier.table();
            let is_warm = |node: &Node| {
                table.member(node.session()).is_some()
                    && node.warm_slots() == table.slots_owned_by(node.session())
            };
            let is_settled = !table.has_moves() && table.slots.iter().all(|s| s.owner.is_some());
            if is_settled && self.nodes.iter().all(is_warm) {
                return;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    pub async fn stop(self, role: Role) -> Result<()> {
        self.pubsub.inspect(|pubsub| pubsub.close());
        let servers = self.router.iter().chain(&self.admin);
        join_all(servers.map(|server| server.shut_down(LET_REQUESTS_END))).await;
        join_all(self.deliveries.map(Deliveries::stop)).await;
        join_all(self.nodes.iter().map(Node::stop_inflow)).await;
        if role == Role::Node {
            join_all(self.nodes.iter().map(Node::hand_over)).await;
        }
        let stopped = join_all(self.nodes.iter().map(Node::stop)).await;
        if let Some((stop, running)) = self.master_sync {
            drop(stop);
            running.await?;
        }
        Ok(stopped.into_iter().collect::<Result<(), _>>()?)
    }
}

fn node_options(role: Role, settings: &Settings, inputs: Inputs) -> Result<Vec<NodeOptions>> {
    inputs.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    let is_alone = role == Role::Node;
    let own = |setting: &Option<String>| setting.clone().filter(|_| is_alone);
    let options = |index: usize| {
        let memcached = settings.memcached.as_deref().map(|first| port_after(first, index));
        let name = own(&settings.name).unwrap_or_else(|| format!("node-{}", index + 1));
        let is_own = |it: &&Source| it.node.as_ref().map_or(index == 0, |node| *node == name);
        Ok(NodeOptions {
            sources: settings.sources.iter().filter(is_own).cloned().collect(),
            name,
            listen: own(&settings.listen).unwrap_or_else(|| FREE_LOOPBACK_PORT.into()),
            advertise: own(&settings.advertise),
            memcached: memcached.transpose()?,
            allows_flush_all: settings.store.flush_all.unwrap_or(settings.redis.is_none()),
            tasks: inputs.tasks.clone(),
            sandbox: inputs.sandbox.clone(),
            campaigns: inputs.campaigns.clone(),
            sabotage: sabotage(),
        })
    };
    let all =
        (0..if is_alone { 1 } else { settings.nodes }).map(options).collect::<Result<Vec<_>>>()?;
    // Nodes that run apart may share one file of settings.
    let mut named = settings
        .sources
        .iter()
        .filter_map(|it| Some((it, it.node.as_ref()?)))
        .filter(|_| !is_alone);
    if let Some((source, node)) = named.find(|(_, node)| all.iter().all(|it| it.name != **node)) {
        bail!("source {source} is for {node}, but the nodes are node-1 to node-{}", all.len());
    }
    Ok(all)
}

/// The address `steps` ports further on. Port 0 stays, as it picks a free one each time.
fn port_after(address: &str, steps: usize) -> Result<String> {
    let moved = address.rsplit_once(':').and_then(|(host, port)| match port.parse().ok()? {
        0u16 => Some(address.into()),
        port => Some(format!("{host}:{}", port.checked_add(steps.try_into().ok()?)?)),
    });
    moved.with_context(|| format!("--memcached {address} leaves no port for node {}", steps + 1))
}

fn sabotage() -> Option<Sabotage> {
    match std::env::var("SABOTAGE").ok().filter(|_| cfg!(feature = "sabotage"))?.as_str() {
        "fence" => Some(Sabotage::Fence),
        "gate" => Some(Sabotage::Gate),
        _ => None,
    }
}
