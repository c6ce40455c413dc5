//! The keys of the queue or of the master, and one lane's connections to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use redis::{FromRedisValue, Value};
use roost_backend::shared::checks::damaged;
use roost_backend::shared::range::KeyRange;
use roost_backend::{PAGE_BYTES, Page, Result};
use roost_model::{Address, Entry};

use crate::failure::at;
use crate::reconnecting::Reconnecting;
use crate::script::{Call, Script};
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

    pub async fn run<T: FromRedisValue>(&self, call: Call) -> Result<T> {
        parsed(self.reply_to(call).await?)
    }

    /// Runs the calls side by side, each to its end, and answers in their order.
    pub async fn run_all<T: FromRedisValue>(&self, calls: Vec<Call>) -> Result<Vec<T>> {
        self.replies_to(calls).await?.into_iter().map(parsed).collect()
    }

    async fn reply_to(&self, call: Call) -> Result<Value> {
        self.connection(call.shard).run(&call).await.map_err(|error| at(&self.server.url, error))
    }

    /// It is not generic, so that `join_all` is compiled once.
    async fn replies_to(&self, calls: Vec<Call>) -> Result<Vec<Value>> {
        join_all(calls.into_iter().map(|call| self.reply_to(call))).await.into_iter().collect()
    }

    /// Completes and runs a `scan` call that names its indexed hash.
    pub async fn page(
        &self,
        scan: Call,
        prefix: &[u8],
        after: Option<&Address>,
        limit: usize,
    ) -> Result<Page> {
        let range = KeyRange::new(prefix, after.map(Address::as_bytes));
        let scan = with_range(scan, &range, limit);
        let (addresses, records, more) = self.run(scan).await?;
        Ok(Page { entries: entries_of(addresses, records)?, more })
    }
}

/// The parser's own message would quote the reply, and so users' values.
fn parsed<T: FromRedisValue>(reply: Value) -> Result<T> {
    T::from_redis_value(reply).map_err(|_| damaged("value in Redis"))
}

/// Adds what a script's `read_range` takes.
pub fn with_range(call: Call, range: &KeyRange, limit: usize) -> Call {
    let from = [b"[", &range.start[..]].concat();
    let to = range.end.as_ref().map_or(b"+".to_vec(), |end| [b"(", &end[..]].concat());
    call.arg(from).arg(to).arg(limit).arg(PAGE_BYTES)
}

pub fn entries_of(addresses: Vec<Vec<u8>>, records: Vec<Vec<u8>>) -> Result<Vec<Entry>> {
    let pairs = addresses.into_iter().zip(records);
    pairs.map(|(address, record)| Ok(Entry::from_stored(address, record)?)).collect()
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
