//! The backend on Redis or Kvrocks. Each call is one Lua script for each shard that it touches.

mod checkpoints;
mod cluster;
mod connection;
mod control;
mod document;
mod engine;
mod failure;
mod keyspace;
mod ledger;
mod master;
mod primary_check;
mod queue;
mod reconnecting;
mod records;
mod roster;
mod script;
mod sentinel;
mod server;
mod subscriptions;
mod topics;
mod url;
mod waits;
mod watermarks;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use roost_backend::shared::checks::{check_format, check_same_counts, check_usable};
use roost_backend::{
    Backend, BackendError, FlushCursor, Flushed, Result, Term, check_filing, flush_by_copying,
    running_node,
};
use roost_model::{Area, ClusterInfo, Layout, Secret, Stored};

use self::failure::misconfigured;
use self::keyspace::Keyspace;
use self::records::Cells;
use self::script::CONTROL;
use self::server::Server;
use self::url::Url;

/// The version of the keys and fields that the scripts use.
const FORMAT: u32 = 2;
const CHECK_FILING_EVERY: Duration = Duration::from_secs(1);

/// It has no `Debug`, because the URLs hold passwords.
#[derive(Clone)]
pub struct RedisOptions {
    pub queue_url: String,
    /// `None` keeps the master on the queue's server.
    pub master_url: Option<String>,
    pub key_prefix: String,
    /// The replicas that must confirm a write. `None` is 1 while a replica can be promoted.
    pub wait_replicas: Option<u32>,
    /// Refuses a primary that can lose acknowledged writes, or that will not say.
    pub checks_durability: bool,
    /// The timeout covers a whole call, connecting included.
    pub timeout: Duration,
    /// TLS trusts this file in place of the system's certificates.
    pub ca_file: Option<PathBuf>,
    /// The files of the certificate and the key that TLS shows to a server that asks.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// Makes one attempt. The backend connects again on first use, so it outlives this runtime.
pub fn open_redis<'a>(
    options: &'a RedisOptions,
    layout: &'a Layout,
) -> BoxFuture<'a, Result<Arc<dyn Backend>>> {
    Box::pin(async move {
        check_usable(layout)?;
        let (queue, master) = servers(options)?;
        let queue = Keyspace::new(queue, &options.key_prefix, 'q', layout.queue_shards);
        let master = Keyspace::new(master, &options.key_prefix, 'm', layout.queue_shards);

        let mut is_outdated = false;
        for keyspace in [&queue, &master] {
            keyspace.connect().await?;
            is_outdated |= inspect(keyspace, layout).await?;
        }
        let create = |keyspace: &Keyspace| {
            keyspace.call(&CONTROL, "create", 0).arg(("format", FORMAT)).replicated()
        };
        let proposed = ClusterInfo { layout: layout.clone(), secret: Secret::generate() };
        let stored: Vec<u8> =
            master.run(create(&master).arg("cluster").arg(proposed.encode())).await?;
        let stored = ClusterInfo::decode(&stored)?;
        check_same_counts(&stored.layout, layout)?;
        let cluster = ClusterInfo { layout: layout.clone(), ..stored };
        queue.run::<()>(create(&queue)).await?;

        let redis = Redis { cluster: Arc::new(cluster), queue, master };
        if is_outdated {
            redis.begin_upgrade().await?;
        }
        Ok(redis.lane())
    })
}

/// The queue's server and the master's. They are one if the URLs agree.
fn servers(options: &RedisOptions) -> Result<(Arc<Server>, Arc<Server>)> {
    let parse = |setting: &str, url: &str| {
        Url::parse(url).map_err(|fault| misconfigured(format!("`{setting}` is wrong: {fault}")))
    };
    let queue_url = parse("redis", &options.queue_url)?;
    let master_url = options.master_url.as_ref().map(|url| parse("master_redis", url));
    let master_url = master_url.transpose()?.filter(|url| *url != queue_url);
    if options.key_prefix.contains(['{', '}']) {
        return Err(misconfigured("`backend.key_prefix` cannot hold braces, which Redis reads"));
    }
    if options.timeout.is_zero() {
        return Err(misconfigured("`backend.timeout` must be above zero"));
    }
    let uses_tls = master_url.iter().chain([&queue_url]).any(|url| url.is_tls);
    let files = [("ca", options.ca_file.is_some()), ("cert", options.identity.is_some())];
    if let Some((name, _)) = files.into_iter().find(|&(_, is_set)| is_set && !uses_tls) {
        let cause = format!("`backend.{name}_file` is set, but no URL starts with rediss");
        return Err(misconfigured(cause));
    }
    let server = |url| Server::new(url, options).map(Arc::new);
    let queue = server(queue_url)?;
    let master = master_url.map_or_else(|| Ok(Arc::clone(&queue)), server)?;
    Ok((queue, master))
}

/// Refuses what is stored there, before anything is written. Says whether its format is an earlier one.
async fn inspect(keyspace: &Keyspace, layout: &Layout) -> Result<bool> {
    let get = keyspace.call(&CONTROL, "get", 0).arg(("format", "cluster"));
    let (format, cluster): (Option<String>, Option<Vec<u8>>) = keyspace.run(get).await?;
    let place = format!("the data in {}", keyspace.server.url);
    let format = format.map(|format| check_format(&place, &format, FORMAT)).transpose()?;
    if keyspace.run(keyspace.call(&CONTROL, "is_copied", 0)).await? {
        return Err(misconfigured(format!(
            "{place} was copied between Redis and Kvrocks, which lay keys out in different ways. \
             Move keys with `roost export` and `roost import`"
        )));
    }
    if let Some(bytes) = cluster {
        check_same_counts(&ClusterInfo::decode(&bytes)?.layout, layout)?;
    }
    Ok(format.is_some_and(|format| format < FORMAT))
}

struct Redis {
    cluster: Arc<ClusterInfo>,
    queue: Keyspace,
    master: Keyspace,
}

impl Redis {
    /// From here on an earlier release refuses to start, so it never sees half an upgrade.
    async fn begin_upgrade(&self) -> Result<()> {
        // If another process has upgraded meanwhile, the nodes that run are of this release.
        if let Some(node) = running_node(self).await?
            && inspect(&self.master, &self.cluster.layout).await?
        {
            return Err(misconfigured(format!(
                "the node {node} runs an earlier release, whose format this one must upgrade: \
                 stop every process of that release first"
            )));
        }
        for (keyspace, notes) in [(&self.master, true), (&self.queue, false)] {
            let call = keyspace.call(&CONTROL, "begin_upgrade", 0).arg((FORMAT, notes));
            keyspace.run::<()>(call.replicated()).await?;
        }
        Ok(())
    }

    fn shards(&self) -> std::ops::Range<u16> {
        0..self.cluster.layout.queue_shards
    }

    fn cells(&self) -> Cells {
        Cells::of(&self.cluster.layout)
    }

    fn shard_of(&self, area: Area) -> u16 {
        self.cluster.layout.shard_of(area)
    }
}

#[async_trait]
impl Backend for Redis {
    fn cluster(&self) -> &ClusterInfo {
        &self.cluster
    }

    async fn flush(
        &self,
        term: Term,
        shard: u16,
        from: Option<&FlushCursor>,
        limit: usize,
    ) -> Result<Flushed> {
        match self.shares_memory() {
            true => self.move_page(term, shard, from, limit).await,
            false => flush_by_copying(self, term, shard, from, limit).await,
        }
    }

    fn shards_fail_apart(&self) -> bool {
        self.queue.server.url.is_cluster() && self.shards().len() > 1
    }

    /// Another process may refile the keys while this one runs without a node, or is paused.
    async fn broken(&self) -> BackendError {
        let lane = self.lane();
        loop {
            tokio::time::sleep(CHECK_FILING_EVERY).await;
            if let Err(refiled @ BackendError::Refiled(_)) = check_filing(&*lane).await {
                return refiled;
            }
        }
    }

    fn lane(&self) -> Arc<dyn Backend> {
        let cluster = Arc::clone(&self.cluster);
        Arc::new(Self { cluster, queue: self.queue.lane(), master: self.master.lane() })
    }
}
