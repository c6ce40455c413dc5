//! The embedded backend: synchronous logic over an ordered store, on disk or in memory.

mod bookings;
mod checkpoints;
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
mod versions;
mod watermarks;
mod wins;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use roost_backend::shared::checks::{check_same_counts, check_usable, decoded};
use roost_backend::shared::range::KeyRange;
use roost_backend::{Backend, BackendError, Leadership, Lease, Result, Term};
use roost_model::{ClusterInfo, Layout, Secret, Session, Stored, Table};

use self::disk::{Disk, Priority};
use self::files::Files;
use self::kv::{Edits, Lookup, Memory, Transaction, View};

/// Opens the backend in `folder`, which stays locked until the last lane is dropped.
pub fn open_embedded(folder: &Path, layout: &Layout) -> Result<Arc<dyn Backend>> {
    check_usable(layout)?;
    let files = Files::open(folder)?;
    let found = files.snapshot();
    let mut edits = Edits::new();
    let stored = decoded(found.get(keys::CLUSTER)?)?.unwrap_or_else(|| {
        let cluster = new_cluster(layout);
        edits.insert(keys::CLUSTER.into(), Some(cluster.encode()));
        cluster
    });
    check_same_counts(&stored.layout, layout)?;
    let cluster = ClusterInfo { layout: layout.clone(), ..stored };

    // The lock proves that the last process is gone, with its leader and all its sessions.
    let term = found.number(keys::LEADER_TERM)?;
    let table: Table = decoded(found.get(keys::TABLE)?)?.unwrap_or_default();
    let members = table.members.iter().map(|member| member.session);
    let ended = Vec::from_iter(members.chain(table.slots.iter().filter_map(|slot| slot.owner)));
    for pair in found.range(KeyRange::new(keys::BATCH_NUMBERS, None)) {
        edits.insert(pair?.0, None);
    }
    files.apply(edits)?;
    Ok(Arc::new(Embedded::open(cluster, Engine::Disk(Disk::start(files)?), term, &ended)))
}

/// The embedded backend with no files and no threads. Every call is ready at once.
pub fn open_in_memory(layout: &Layout) -> Arc<dyn Backend> {
    let (cluster, mut memory) = (new_cluster(layout), Memory::default());
    memory.apply(Edits::from([(keys::CLUSTER.into(), Some(cluster.encode()))]));
    Arc::new(Embedded::open(cluster, Engine::Memory(Mutex::new(memory)), 0, &[]))
}

fn new_cluster(layout: &Layout) -> ClusterInfo {
    ClusterInfo { layout: layout.clone(), secret: Secret::generate() }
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
    /// `ended` are the sessions of an earlier process, which start as revoked.
    fn open(cluster: ClusterInfo, engine: Engine, term: Term, ended: &[Session]) -> Self {
        let leases = ended.iter().map(|&session| (session, roster::revoked(session))).collect();
        Self {
            cluster: Arc::new(cluster),
            engine: Arc::new(engine),
            leadership: Arc::new(Mutex::new(Leadership { term, beat: 0 })),
            leases: Arc::new(Mutex::new(leases)),
        }
    }

    /// Stores one value, or deletes it.
    async fn set(&self, priority: Priority, key: Vec<u8>, value: Option<Vec<u8>>) -> Result<()> {
        self.edit(priority, move |edit| {
            edit.edits.insert(key, value);
            Ok(())
        })
        .await
    }

    async fn view<T: Send + 'static>(
        &self,
        priority: Priority,
        call: impl FnOnce(&dyn View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &*self.engine {
            Engine::Memory(memory) => call(&*memory.lock()),
            Engine::Disk(disk) => disk.read(priority, call).await,
        }
    }

    async fn edit<T: Send + 'static>(
        &self,
        priority: Priority,
        call: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &*self.engine {
            Engine::Memory(memory) => {
                let mut memory = memory.lock();
                let (value, edits) = Transaction::run(&*memory, call)?;
                memory.apply(edits);
                Ok(value)
            }
            Engine::Disk(disk) => disk.write(priority, call).await,
        }
    }
}

#[async_trait]
impl Backend for Embedded {
    fn cluster(&self) -> &ClusterInfo {
        &self.cluster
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
