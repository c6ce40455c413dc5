//! The subscriptions of a run, and their consumers.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::clients::{ACK_DEADLINE, Caller, SharedLedger, consume, serve_pushes};
use super::files::{self, FILES};
use super::ledger::{Account, Ledger};
use super::options::Options;
use crate::launch::Admin;

/// Each pulled subscription's name, and whether it delivers exactly once.
const PULLED: [(&str, bool); 2] = [("pull", false), ("exactly-once", true)];
pub const TOPIC: &str = "orders";
const CONSUMERS_EACH: usize = 3;

struct Consumer {
    name: &'static str,
    running: JoinSet<Result<Infallible>>,
}

pub struct Subscribers {
    nodes: watch::Receiver<Vec<String>>,
    ledgers: BTreeMap<&'static str, SharedLedger>,
    consumers: Vec<Consumer>,
    endpoint: (SocketAddr, JoinSet<()>),
}

impl Subscribers {
    pub async fn start(
        admin: &mut Admin,
        options: &Options,
        nodes: watch::Receiver<Vec<String>>,
    ) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let mut ledgers = BTreeMap::new();
        for (name, is_exactly_once) in PULLED.into_iter().chain([("push", false)]) {
            let terms = json!({
                "ackDeadlineSeconds": ACK_DEADLINE.as_secs(),
                "enableMessageOrdering": true,
                "enableExactlyOnceDelivery": is_exactly_once,
                "pushConfig": { "pushEndpoint": (name == "push").then(|| format!("http://{address}")) },
            });
            admin.subscribe(name, TOPIC, terms).await?;
            let ledger = Ledger::new(options.events, options.users, is_exactly_once);
            ledgers.insert(name, Arc::new(Mutex::new(ledger)));
        }
        for (folder, suffix) in &FILES[..if options.keep_files.is_some() { 2 } else { 1 }] {
            let config = json!({ "bucket": folder, "filenameSuffix": suffix, "maxDuration": "1s" });
            admin.subscribe(folder, TOPIC, json!({ "cloudStorageConfig": config })).await?;
        }
        let endpoint = (address, serve_pushes(listener, &ledgers["push"]));
        let mut subscribers = Self { nodes, ledgers, consumers: Vec::new(), endpoint };
        let names = PULLED.iter().cycle().take(PULLED.len() * CONSUMERS_EACH);
        subscribers.consumers = names.map(|(name, _)| subscribers.consumer(name)).collect();
        Ok(subscribers)
    }

    fn consumer(&self, name: &'static str) -> Consumer {
        let mut running = JoinSet::new();
        running.spawn(consume(name, self.ledgers[name].clone(), Caller::new(self.nodes.clone())));
        Consumer { name, running }
    }

    /// Ends one wherever it is, with its connections, and starts another. They take turns, and
    /// the push endpoint is the last.
    pub async fn kill_one(&mut self, turn: usize) -> Result<()> {
        let index = turn % (self.consumers.len() + 1);
        if let Some(&Consumer { name, .. }) = self.consumers.get(index) {
            self.consumers[index] = self.consumer(name);
            return Ok(());
        }
        let (address, serving) = &mut self.endpoint;
        serving.shutdown().await;
        *serving = serve_pushes(TcpListener::bind(*address).await?, &self.ledgers["push"]);
        Ok(())
    }

    /// How many events every subscriber has handled.
    pub fn slowest(&mut self) -> Result<usize> {
        for Consumer { name, running } in &mut self.consumers {
            running.try_join_next().transpose()?.transpose().context(*name)?;
        }
        Ok(self.ledgers.values().map(|ledger| ledger.lock().handled).min().unwrap_or(0))
    }

    pub fn accounts(
        &self,
        options: &Options,
        root: &Path,
    ) -> Result<BTreeMap<&'static str, Account>> {
        let mut written = Ledger::new(options.events, options.users, true);
        files::read_rows(root, &mut written)?;
        let consumed = self.ledgers.iter().map(|(name, ledger)| (*name, ledger.lock().account()));
        Ok(consumed.chain([("files", written.account())]).collect())
    }
}
