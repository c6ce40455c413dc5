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

use super::checker::{Checker, Summary};
use super::clients::{ACK_DEADLINE, BalancedClient, SharedChecker, consume, serve_pushes};
use super::files::{self, FILES};
use super::options::Options;
use crate::launch::Admin;

/// Each pulled subscription's name, and whether it delivers exactly once.
const PULLED: [(&str, bool); 2] = [("pull", false), ("exactly-once", true)];
pub const TOPIC: &str = "orders";
const CONSUMERS_EACH: usize = 3;

pub type Summaries = BTreeMap<&'static str, Summary>;

struct Consumer {
    name: &'static str,
    running: JoinSet<Result<Infallible>>,
}

pub struct Subscribers {
    nodes: watch::Receiver<Vec<String>>,
    checkers: BTreeMap<&'static str, SharedChecker>,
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
        let mut checkers = BTreeMap::new();
        for (name, is_exactly_once) in PULLED.into_iter().chain([("push", false)]) {
            let settings = json!({
                "ackDeadlineSeconds": ACK_DEADLINE.as_secs(),
                "enableMessageOrdering": true,
                "enableExactlyOnceDelivery": is_exactly_once,
                "pushConfig": { "pushEndpoint": (name == "push").then(|| format!("http://{address}")) },
            });
            admin.subscribe(name, TOPIC, settings).await?;
            let checker = Checker::new(options.events, options.users, is_exactly_once);
            checkers.insert(name, Arc::new(Mutex::new(checker)));
        }
        for (folder, suffix) in &FILES[..if options.keep_files.is_some() { 2 } else { 1 }] {
            let config = json!({ "bucket": folder, "filenameSuffix": suffix, "maxDuration": "1s" });
            admin.subscribe(folder, TOPIC, json!({ "cloudStorageConfig": config })).await?;
        }
        let endpoint = (address, serve_pushes(listener, &checkers["push"]));
        let mut subscribers = Self { nodes, checkers, consumers: Vec::new(), endpoint };
        let names = PULLED.iter().cycle().take(PULLED.len() * CONSUMERS_EACH);
        subscribers.consumers = names.map(|(name, _)| subscribers.consumer(name)).collect();
        Ok(subscribers)
    }

    fn consumer(&self, name: &'static str) -> Consumer {
        let (client, mut running) = (BalancedClient::new(self.nodes.clone()), JoinSet::new());
        running.spawn(consume(name, self.checkers[name].clone(), client));
        Consumer { name, running }
    }

    /// Aborts one consumer with its connections, and starts another. They take turns, and the push
    /// endpoint is the last.
    pub async fn kill_one(&mut self, turn: usize) -> Result<()> {
        let index = turn % (self.consumers.len() + 1);
        if let Some(&Consumer { name, .. }) = self.consumers.get(index) {
            self.consumers[index] = self.consumer(name);
            return Ok(());
        }
        let (address, serving) = &mut self.endpoint;
        serving.shutdown().await;
        *serving = serve_pushes(TcpListener::bind(*address).await?, &self.checkers["push"]);
        Ok(())
    }

    /// Returns how many events the slowest subscriber has handled.
    pub fn slowest(&mut self) -> Result<usize> {
        for Consumer { name, running } in &mut self.consumers {
            running.try_join_next().transpose()?.transpose().context(*name)?;
        }
        Ok(self.checkers.values().map(|checker| checker.lock().handled).min().unwrap_or(0))
    }

    pub fn summaries(&self, options: &Options, root: &Path) -> Result<Summaries> {
        let mut written = Checker::new(options.events, options.users, true);
        files::read_rows(root, &mut written)?;
        let consumed =
            self.checkers.iter().map(|(name, checker)| (*name, checker.lock().summary()));
        Ok(consumed.chain([("files", written.summary())]).collect())
    }
}
