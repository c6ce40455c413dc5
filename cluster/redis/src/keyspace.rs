//! The keys of the queue or of the master, and one lane's connections to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use redis::{FromRedisValue, Value};
use roost_backend::Result;
use roost_backend::shared::checks::damaged;

use crate::failure::at;
use crate::reconnecting::Reconnecting;
use crate::script::{Call, Request, Script};
use crate::server::Server;
use crate::url::Topology;

pub struct Keyspace {
    pub server: Arc<Server>,
    /// What the keys of each shard start with.
    key_starts: Arc<[String]>,
    /// Each shard has its own connection in a Cluster. Else all share one.
    connections: Vec<Reconnecting>,
}

impl Keyspace {
    pub fn new(server: Arc<Server>, key_prefix: &str, letter: char, shards: u16) -> Self {
        let start = |shard| format!("{key_prefix}:{{{letter}{shard}}}:");
        Self::with_connections(server, (0..shards).map(start).collect())
    }

    pub fn lane(&self) -> Self {
        Self::with_connections(Arc::clone(&self.server), Arc::clone(&self.key_starts))
    }

    fn with_connections(server: Arc<Server>, key_starts: Arc<[String]>) -> Self {
        let count = if server.url.is_cluster() { key_starts.len() } else { 1 };
        let connection = |start| Reconnecting::new(Arc::clone(&server), format!("{start}state"));
        Self {
            connections: key_starts.iter().take(count).map(connection).collect(),
            server,
            key_starts,
        }
    }

    /// Reaches every primary, so that an unfit one is refused before anything is written.
    pub async fn connect(&self) -> Result<()> {
        let connected = join_all(self.connections.iter().map(Reconnecting::connect)).await;
        connected.into_iter().collect::<Result<()>>().map_err(|error| at(&self.server.url, error))
    }

    /// Whether no other server can be promoted to take the shard's place.
    pub fn is_irreplaceable(&self, shard: u16) -> bool {
        !matches!(self.server.url.topology, Topology::Sentinel { .. })
            && self.connection(shard).awaited_replicas() == Some(0)
    }

    fn connection(&self, shard: u16) -> &Reconnecting {
        &self.connections[usize::from(shard) % self.connections.len()]
    }

    pub fn call(&self, script: &'static Script, function: &str, shard: u16) -> Call {
        Call::new(script, function, shard, self.key_start(shard).into())
    }

    pub fn key_start(&self, shard: u16) -> &str {
        &self.key_starts[usize::from(shard)]
    }

    pub async fn run<T: FromRedisValue>(&self, call: Request<'_>) -> Result<T> {
        parsed(self.reply_to(call).await?)
    }

    /// Runs the calls side by side, each to its end, and answers in their order.
    pub async fn run_all<T: FromRedisValue>(&self, calls: Vec<Request<'_>>) -> Result<Vec<T>> {
        self.replies_to(calls).await?.into_iter().map(parsed).collect()
    }

    async fn reply_to(&self, call: Request<'_>) -> Result<Value> {
        self.connection(call.shard).run(&call).await.map_err(|error| at(&self.server.url, error))
    }

    /// It is not generic, so that `join_all` is compiled once.
    async fn replies_to(&self, calls: Vec<Request<'_>>) -> Result<Vec<Value>> {
        join_all(calls.into_iter().map(|call| self.reply_to(call))).await.into_iter().collect()
    }
}

/// The parser's own message would quote the reply, and so users' values.
fn parsed<T: FromRedisValue>(reply: Value) -> Result<T> {
    T::from_redis_value(reply).map_err(|_| damaged("value in Redis"))
}

/// Groups `items`, keeping their order within each group.
pub fn grouped<K: Ord, T>(
    items: impl IntoIterator<Item = T>,
    group_of: impl Fn(&T) -> K,
) -> BTreeMap<K, Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    items.into_iter().for_each(|item| groups.entry(group_of(&item)).or_default().push(item));
    groups
}
