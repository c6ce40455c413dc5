//! Plain keys, which clients on every node read and write, and whose histories must be linearizable.

mod client;
mod key;
pub mod route;
mod stranded;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use fastrand::Rng;
use parking_lot::Mutex;
use roost_history::{Command, Outcome, Reply};
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};

use self::client::Client;
use self::key::Key;
use self::route::Answer;
pub use self::stranded::StrandedCopy;
use super::check::master::Keys;
use super::cluster::{Cluster, node_name};
use super::load::{Connections, Port, Shared};
use crate::launch::{POLL, retry, until};
use crate::memcached::CopyStats;

/// Each key has this many clients for each node. Their users are random, and so are their nodes.
const CLIENTS_PER_NODE: usize = 4;
/// The mean time between two operations on a key.
const INTERVAL: Duration = Duration::from_millis(25);
/// The keys take turns at these numbers of reads on each node for one write. At 24 a key nearly
/// always has copies, and at 2 they are recalled as they are handed out.
const READS_PER_WRITE: [usize; 4] = [8, 24, 8, 2];
/// Each check goes through a key's whole history, so new keys take over after this many faults.
const FAULTS_PER_KEY: usize = 5;

pub struct PlainKeys {
    shared: Arc<Shared>,
    in_use: Vec<watch::Sender<Arc<Mutex<Key>>>>,
    /// The names of all keys so far.
    names: Vec<String>,
    faults_survived: usize,
    /// What each node's process had counted at the last look.
    counted: BTreeMap<u32, CopyStats>,
    clients: JoinSet<()>,
}

impl PlainKeys {
    pub async fn start(
        count: usize,
        nodes: usize,
        shared: Arc<Shared>,
        mut random: Rng,
    ) -> Result<Self> {
        let (in_use, names, faults_survived, counted, clients) = Default::default();
        let mut keys = Self { shared, in_use, names, faults_survived, counted, clients };
        for reads_per_write in READS_PER_WRITE.into_iter().cycle().take(count) {
            let key = watch::Sender::new(keys.new_key());
            let users = keys.shared.enrol(CLIENTS_PER_NODE * nodes).await?;
            let mean_pause = INTERVAL * users.len() as u32;
            for (number, user) in users.into_iter().enumerate() {
                let client = Client {
                    name: format!("client-{number}"),
                    connections: Connections::new(&user, &keys.shared),
                    user,
                    shared: keys.shared.clone(),
                    key: key.subscribe(),
                    random: random.fork(),
                    mean_pause,
                    write_odds: 1 + reads_per_write * nodes,
                    hang_up_after: (number % 2 == 1).then_some(keys.shared.lease / 5),
                };
                keys.clients.spawn(client.run());
            }
            keys.in_use.push(key);
        }
        Ok(keys)
    }

    fn new_key(&mut self) -> Arc<Mutex<Key>> {
        let name = format!("plain:{}", self.names.len());
        self.names.push(name.clone());
        Arc::new(Mutex::new(Key::new(name)))
    }

    /// Waits until a read has been answered from a copy since the last look, so that the next fault
    /// meets some. A violation ends the wait.
    pub async fn await_copies(&mut self, cluster: &Cluster<'_>) -> Result<()> {
        until("a node to read a plain key from a copy", 4 * POLL, async || {
            let hits = self.count_copies(cluster).await?;
            self.judge().await?;
            let is_moot = self.in_use.is_empty() || self.shared.tally.lock().violations > 0;
            Ok((hits > 0 || is_moot).then_some(()))
        })
        .await
    }

    /// Judges the histories after a fault from which the cluster has recovered.
    pub async fn after_fault(&mut self, cluster: &Cluster<'_>) -> Result<()> {
        self.count_copies(cluster).await?;
        // A history in which writes may be lost proves nothing, then or later.
        let may_lose = self.shared.tally.lock().may_lose;
        if !may_lose {
            self.judge().await?;
        }
        self.faults_survived += 1;
        if may_lose || self.faults_survived == FAULTS_PER_KEY {
            self.faults_survived = 0;
            for index in 0..self.in_use.len() {
                let key = self.new_key();
                self.in_use[index].send_replace(key);
            }
        }
        Ok(())
    }

    pub async fn judge(&self) -> Result<()> {
        let keys = Vec::from_iter(self.in_use.iter().map(|key| key.borrow().lock().clone()));
        // The proxies share this thread, so a long search on it would be a partition.
        let violations = spawn_blocking(move || Vec::from_iter(keys.iter().filter_map(Key::judge)));
        for (violation, history) in violations.await? {
            self.shared.tally.lock().violated(violation, None, history);
        }
        Ok(())
    }

    /// Tallies what the nodes have counted since the last look, and returns their reads of copies.
    async fn count_copies(&mut self, cluster: &Cluster<'_>) -> Result<u64> {
        if self.in_use.is_empty() {
            return Ok(0);
        }
        let (before, mut new) = (std::mem::take(&mut self.counted), CopyStats::default());
        for (&number, node) in &cluster.nodes {
            let process = node.member.process.id();
            let now = CopyStats::of(cluster.socket(&node_name(number))).await?;
            new.add(now.since(before.get(&process).copied().unwrap_or_default()));
            self.counted.insert(process, now);
        }
        self.shared.tally.lock().plain_counted(new);
        Ok(new.copy_hits)
    }

    /// Reads all keys so far.
    pub async fn read_all(&self) -> Result<Keys> {
        let user = self.shared.request_id().await?;
        let (mut connections, mut keys) = (Connections::new(&user, &self.shared), Keys::new());
        for name in &self.names {
            let answer: Answer = retry("a plain key", async || {
                let head = route::request(name, Command::Get);
                let reply = connections.send(Port::Public, head, Bytes::new(), self.shared.timeout);
                Ok(serde_json::from_slice(reply.await?.body())?)
            })
            .await?;
            if answer.outcome() != Some(Outcome::Ok(Reply::NotFound)) {
                keys.insert(name.clone(), answer.reply);
            }
        }
        Ok(keys)
    }
}
