//! This process's copy of the slot table, with a connection pool for each node in it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use roost_backend::Backend;
use roost_failure::LogLimiter;
use roost_http::{Endpoint, Pool};
use roost_model::{Member, Secret, Session, Table};
use roost_tls::Connector;
use tokio::sync::Notify;

use crate::NodeService;
use crate::handshake::Handshake;
use crate::link::Links;
use crate::peer::{MAX_IDLE, Peer};

const POLL_EVERY: Duration = Duration::from_millis(50);
/// The pace of polls while a request waits for an owner.
const HURRIED_POLL_EVERY: Duration = Duration::from_millis(4);

pub(crate) struct Snapshot {
    pub table: Arc<Table>,
    pub peers: Vec<Arc<Peer>>,
}

impl Snapshot {
    pub fn peer(&self, session: Session) -> Option<&Arc<Peer>> {
        self.peers.iter().find(|peer| peer.member.session == session)
    }
}

pub(crate) struct OwnNode {
    pub listening: String,
    pub service: Arc<OnceLock<Arc<dyn NodeService>>>,
}

pub(crate) struct Routes {
    pub current: ArcSwap<Snapshot>,
    pub changed: Notify,
    /// This process's nodes, by their advertised addresses.
    pub own_nodes: Mutex<HashMap<String, OwnNode>>,
    /// Has the table read again soon, as a request waits for it to change.
    pub hurry: Notify,
    secret: Secret,
    tls: Option<Connector>,
    threads: usize,
}

impl Routes {
    pub fn new(backend: &dyn Backend, tls: Option<Connector>, threads: usize) -> Self {
        let table = Arc::new(Table::empty(backend.cluster().layout.slots));
        Self {
            current: ArcSwap::from_pointee(Snapshot { table, peers: Vec::new() }),
            changed: Notify::new(),
            own_nodes: Mutex::default(),
            hurry: Notify::new(),
            secret: backend.cluster().secret.clone(),
            tls,
            threads,
        }
    }

    /// Runs for ever. While the backend is away, the last table stays in use.
    pub async fn follow(&self, backend: &dyn Backend) {
        let mut log = LogLimiter::new("read the slot table");
        loop {
            let failing = log.note(self.refresh(backend).await).is_none();
            tokio::time::sleep(if failing { POLL_EVERY } else { HURRIED_POLL_EVERY }).await;
            let _ = tokio::time::timeout(POLL_EVERY, self.hurry.notified()).await;
        }
    }

    pub async fn refresh(&self, backend: &dyn Backend) -> roost_backend::Result<()> {
        let known = self.current.load().table.version;
        let Some(table) = backend.control().table_after(known).await? else { return Ok(()) };
        let table = Arc::new(table);
        self.current.rcu(|old| {
            if table.version <= old.table.version {
                return old.clone();
            }
            let peer = |member: &Member| {
                old.peer(member.session).cloned().unwrap_or_else(|| self.new_peer(member))
            };
            let peers = table.members.iter().map(peer).collect();
            Arc::new(Snapshot { table: table.clone(), peers })
        });
        self.changed.notify_waiters();
        Ok(())
    }

    fn new_peer(&self, member: &Member) -> Arc<Peer> {
        let own_nodes = self.own_nodes.lock();
        let own = own_nodes.get(&member.address);
        let address = own.map_or(&member.address, |own| &own.listening);
        let handshake =
            Handshake { secret: self.secret.clone(), node_address: member.address.clone() };
        let tls = self.tls.as_ref().map(|tls| tls.expecting(&member.address));
        let pool = Pool::new(Endpoint::Tcp(address.into()), MAX_IDLE, self.threads);
        let links = Links::new(address, handshake.clone(), tls.clone(), self.threads);
        let pool = pool.with_greeter(handshake).with_tls(tls);
        let own_service = own.map(|own| own.service.clone());
        Arc::new(Peer { member: member.clone(), own_service, links, pool })
    }
}
