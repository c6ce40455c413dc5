//! The embedded backend: synchronous logic over an ordered store, on disk or in memory.

mod bookings;
mod control;
mod disk;
mod document;
mod draws;
mod files;
mod keys;
mod kv;
mod ledger;
mod master;
mod queue;
mod roster;
mod subscriptions;
mod topics;
mod watermarks;
mod wins;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use roost_backend::shared::checks::{check_same_layout, check_usable, decoded};
use roost_backend::shared::range::KeyRange;
use roost_backend::{
    Backend, BackendError, Control, Documents, Leadership, Lease, Ledger, Master, Queue, Result,
    Roster, Subscriptions, Topics, Watermarks,
};
use roost_model::{ClusterInfo, Layout, Secret, Session, Span, Stored, Table};

use self::disk::Disk;
use self::files::Files;
use self::kv::{Edits, Lookup, Memory, Transaction, View};

/// Opens the backend in `folder`, which stays locked until the last lane is dropped.
pub fn open_embedded(folder: &Path, layout: &Layout) -> Result<Arc<dyn Backend>> {
    check_usable(layout)?;
    let files = Files::open(folder)?;
    let found = files.snapshot();
    let mut edits = Edits::new();
    let cluster = decoded(found.get(keys::CLUSTER)?)?.unwrap_or_else(|| {
        let cluster = new_cluster(layout);
        edits.insert(keys::CLUSTER.into(), Some(cluster.encode()));
        cluster
    });
    check_same_layout(&cluster.layout, layout)?;

    // The lock proves that the last process is gone, with its leader and all its sessions.
    let leadership = Leadership { term: found.number(keys::LEADER_TERM)?, beat: 0 };
    let table: Table = decoded(found.get(keys::TABLE)?)?.unwrap_or_default();
    let members = table.members.iter().map(|member| member.session);
    let sessions = members.chain(table.slots.iter().filter_map(|slot| slot.owner));
    let leases = sessions.map(|session| (session, roster::revoked(session))).collect();
    for pair in found.range(KeyRange::new(keys::BATCH_NUMBERS, None)) {
        edits.insert(pair?.0, None);
    }
    files.apply(edits)?;
    Ok(Embedded::assemble(cluster, Engine::Disk(Disk::start(files)?), leadership, leases))
}

/// The embedded backend with no files and no threads. Every call is ready at once.
pub fn open_in_memory(layout: &Layout) -> Arc<dyn Backend> {
    let engine = Engine::Memory(Mutex::default());
    Embedded::assemble(new_cluster(layout), engine, Leadership::default(), BTreeMap::new())
}

fn new_cluster(layout: &Layout) -> ClusterInfo {
    ClusterInfo { layout: layout.clone(), secret: Secret::generate() }
}

/// Whether a user's request may be waiting for a call.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    Urgent,
    Bulk,
}

enum Engine {
    Memory(Mutex<Memory>),
    Disk(Disk),
}

#[derive(Clone)]
struct Embedded {
    cluster: Arc<ClusterInfo>,
    engine: Arc<Engine>,
    // These two are in memory only, so that a renewal never waits for the disk.
    leadership: Arc<Mutex<Leadership>>,
    leases: Arc<Mutex<BTreeMap<Session, Lease>>>,
}

impl Embedded {
    fn assemble(
        cluster: ClusterInfo,
        engine: Engine,
        leadership: Leadership,
        leases: BTreeMap<Session, Lease>,
    ) -> Arc<dyn Backend> {
        Arc::new(Self {
            cluster: Arc::new(cluster),
            engine: Arc::new(engine),
            leadership: Arc::new(Mutex::new(leadership)),
            leases: Arc::new(Mutex::new(leases)),
        })
    }

    async fn view<T: Send + 'static>(
        &self,
        pace: Pace,
        call: impl FnOnce(&dyn View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &*self.engine {
            Engine::Memory(memory) => call(&*memory.lock()),
            Engine::Disk(disk) => disk.read(pace, call).await,
        }
    }

    async fn edit<T: Send + 'static>(
        &self,
        pace: Pace,
        call: impl FnOnce(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &*self.engine {
            Engine::Memory(memory) => {
                let mut memory = memory.lock();
                let (value, edits) = Transaction::run(&*memory, call)?;
                memory.apply(edits);
                Ok(value)
            }
            Engine::Disk(disk) => disk.write(pace, call).await,
        }
    }
}

impl From<Span> for Pace {
    fn from(span: Span) -> Self {
        if matches!(span, Span::User(_)) { Self::Urgent } else { Self::Bulk }
    }
}

#[async_trait]
impl Backend for Embedded {
    fn cluster(&self) -> &ClusterInfo {
        &self.cluster
    }

    fn queue(&self) -> &dyn Queue {
        self
    }

    fn roster(&self) -> &dyn Roster {
        self
    }

    fn topics(&self) -> &dyn Topics {
        self
    }

    fn subscriptions(&self) -> &dyn Subscriptions {
        self
    }

    fn master(&self) -> &dyn Master {
        self
    }

    fn control(&self) -> &dyn Control {
        self
    }

    fn watermarks(&self) -> &dyn Watermarks {
        self
    }

    fn documents(&self) -> &dyn Documents {
        self
    }

    fn ledger(&self) -> &dyn Ledger {
        self
    }

    async fn broken(&self) -> BackendError {
        match &*self.engine {
            Engine::Memory(_) => std::future::pending().await,
            Engine::Disk(disk) => disk.failure.wait().await.clone(),
        }
    }

    fn lane(&self) -> Arc<dyn Backend> {
        Arc::new(self.clone())
    }
}
