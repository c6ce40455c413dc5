//! The cluster's own Redis: one server, a primary and two replicas under three sentinels, a Redis
//! Cluster, or Kvrocks in its place.

mod cluster;

use std::collections::HashMap;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use redis::FromRedisValue;

pub use self::cluster::PRIMARIES;
use crate::launch::{Group, POLL, Process, ReservedPort, retry, until};

const SERVICE: &str = "roost";
const REPLICAS: usize = 2;
const SENTINELS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Deployment {
    Single,
    Sentinel,
    Cluster,
    Kvrocks,
}

struct Server {
    is_kvrocks: bool,
    port: ReservedPort,
    /// The port at which the other servers of a Redis Cluster reach it.
    bus: Option<ReservedPort>,
    process: Option<Process>,
}

pub struct Redis {
    servers: Vec<Server>,
    sentinels: Vec<Server>,
}

impl Redis {
    pub async fn start(group: &Group, deployment: Deployment) -> Result<Self> {
        if deployment == Deployment::Cluster {
            return Self::start_cluster(group).await;
        }
        let mut primary =
            Server { is_kvrocks: deployment == Deployment::Kvrocks, ..Server::new()? };
        primary.start_data(group, None).await?;
        let primary_port = primary.port.number;
        let mut redis = Self { servers: vec![primary], sentinels: Vec::new() };
        if deployment == Deployment::Sentinel {
            for _ in 0..REPLICAS {
                redis.servers.push(Server::new_data(group, Some(primary_port)).await?);
            }
            for _ in 0..SENTINELS {
                redis.sentinels.push(Server::new_sentinel(group, primary_port).await?);
            }
            redis.agreed_primary().await?;
        }
        Ok(redis)
    }

    /// Returns the address of the first server, which starts as the primary.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.servers[0].port.number)
    }

    /// Returns the URL of several servers. A single one is reached through a proxy.
    pub fn url(&self) -> Option<String> {
        let hosts = |servers: &[Server]| {
            Vec::from_iter(servers.iter().map(|it| format!("127.0.0.1:{}", it.port.number)))
                .join(",")
        };
        if self.servers[0].bus.is_some() {
            return Some(format!("redis+cluster://{}", hosts(&self.servers)));
        }
        let has_sentinels = !self.sentinels.is_empty();
        has_sentinels.then(|| format!("redis+sentinel://{}/{SERVICE}", hosts(&self.sentinels)))
    }

    pub fn kill(&mut self, server: usize) {
        self.servers[server].process = None;
    }

    pub async fn restart(&mut self, group: &Group, server: usize) -> Result<()> {
        self.servers[server].start_data(group, None).await
    }

    /// Fills the first server by limiting it to one byte, or lifts that limit.
    pub async fn set_full(&self, is_full: bool) -> Result<()> {
        self.servers[0]
            .query(&["CONFIG", "SET", "maxmemory", if is_full { "1" } else { "0" }])
            .await
    }

    /// Kills the primary, waits for the sentinels to replace it, and returns the replicas left.
    pub async fn fail_over(&mut self) -> Result<usize> {
        let old_port = self.agreed_primary().await?;
        let old = self.servers.iter_mut().find(|server| server.port.number == old_port);
        old.context("the sentinels name a primary that is not ours")?.process = None;
        retry("the sentinels to promote a replica", async || {
            ensure!(self.sentinels_view().await? != old_port, "they still name the old primary");
            Ok(self.running() - 1)
        })
        .await
    }

    /// Starts dead servers until there are this many replicas. Returns whether it started any.
    pub async fn revive(&mut self, group: &Group, replicas: usize) -> Result<bool> {
        let missing = (1 + replicas).saturating_sub(self.running());
        let primary = self.agreed_primary().await?;
        for server in self.servers.iter_mut().filter(|it| it.process.is_none()).take(missing) {
            server.start_data(group, Some(primary)).await?;
        }
        Ok(missing > 0)
    }

    fn running(&self) -> usize {
        self.servers.iter().filter(|server| server.process.is_some()).count()
    }

    async fn agreed_primary(&self) -> Result<u16> {
        retry("the sentinels to agree", async || self.sentinels_view().await).await
    }

    /// Returns the primary's port, if the sentinels agree and know the replicas and each other.
    async fn sentinels_view(&self) -> Result<u16> {
        let mut ports = Vec::new();
        for sentinel in &self.sentinels {
            let view: HashMap<String, String> =
                sentinel.query(&["SENTINEL", "MASTER", SERVICE]).await?;
            let number = |field| view.get(field).and_then(|text| text.parse::<u16>().ok());
            let others = number("num-other-sentinels").map(usize::from);
            ensure!(others == Some(SENTINELS - 1), "they have not all met");
            let replicas: Vec<HashMap<String, String>> =
                sentinel.query(&["SENTINEL", "REPLICAS", SERVICE]).await?;
            let says = |it: &HashMap<_, String>, field: &str, value| {
                it.get(field).is_some_and(|own| own == value)
            };
            let following = replicas
                .iter()
                .filter(|it| says(it, "flags", "slave") && says(it, "master-link-status", "ok"));
            ensure!(following.count() + 1 == self.running(), "one does not know the replicas");
            ports.push(number("port"));
        }
        ports.dedup();
        let [Some(port)] = ports[..] else { anyhow::bail!("they name different primaries") };
        Ok(port)
    }
}

impl Server {
    fn new() -> Result<Self> {
        Ok(Self { is_kvrocks: false, port: ReservedPort::new()?, bus: None, process: None })
    }

    async fn new_data(group: &Group, primary: Option<u16>) -> Result<Self> {
        let mut server = Self::new()?;
        server.start_data(group, primary).await.map(|()| server)
    }

    async fn start_data(&mut self, group: &Group, primary: Option<u16>) -> Result<()> {
        if self.is_kvrocks {
            return self.start(group, "kvrocks", "dir .\nrocksdb.write_options.sync yes\n").await;
        }
        let mut settings =
            "appendonly yes\nappendfsync always\nsave \"\"\nrepl-diskless-sync-delay 0\n"
                .to_owned();
        settings.extend(primary.map(|port| format!("replicaof 127.0.0.1 {port}\n")));
        settings.extend(self.bus.as_ref().map(|bus| cluster::settings(bus.number)));
        self.start(group, "redis", &settings).await?;
        let ready = if primary.is_some() { "master_link_status:up" } else { "loading:0" };
        retry("Redis to load its data", async || {
            let info: String = self.query(&["INFO"]).await?;
            ensure!(info.lines().any(|line| line == ready), "it does not report {ready}");
            Ok(())
        })
        .await
    }

    async fn new_sentinel(group: &Group, primary: u16) -> Result<Self> {
        let settings = format!(
            "sentinel monitor {SERVICE} 127.0.0.1 {primary} 2\n\
             sentinel down-after-milliseconds {SERVICE} 1000\n\
             sentinel failover-timeout {SERVICE} 3000\n"
        );
        let mut server = Self::new()?;
        server.start(group, "sentinel", &settings).await.map(|()| server)
    }

    async fn start(&mut self, group: &Group, role: &str, settings: &str) -> Result<()> {
        let (name, port) = (format!("{role}-{}", self.port.number), self.port.number);
        let folder = group.folder().join(&name);
        std::fs::create_dir_all(&folder)?;
        let log_file = format!("logfile ../{name}.log");
        let (program, flags, log) = match role {
            "kvrocks" => ("kvrocks", ["-c", "redis.conf"].as_slice(), "log-dir .".into()),
            "sentinel" => ("redis-server", ["redis.conf", "--sentinel"].as_slice(), log_file),
            _ => ("redis-server", ["redis.conf"].as_slice(), log_file),
        };
        let common = format!("bind 127.0.0.1\nport {port}\n{log}\n");
        std::fs::write(folder.join("redis.conf"), common + settings)?;
        let process = group.spawn(&name, Command::new(program).current_dir(folder).args(flags));
        let mut process =
            process.with_context(|| format!("the harness needs {program} on the PATH"))?;
        until(&format!("{name} to listen"), POLL, async || {
            process.ensure_running()?;
            Ok(self.query::<String>(&["INFO", "server"]).await.ok())
        })
        .await?;
        self.process = Some(process);
        Ok(())
    }

    async fn query<T: FromRedisValue>(&self, words: &[&str]) -> Result<T> {
        let client = redis::Client::open(("127.0.0.1", self.port.number))?;
        let mut connection = client.get_multiplexed_async_connection().await?;
        Ok(redis::Cmd::new().arg(words).query_async(&mut connection).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_write_survives_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let group = Group::new(folder.path()).unwrap();
        let mut redis = Redis::start(&group, Deployment::Single).await.unwrap();
        redis.servers[0].query::<()>(&["SET", "key", "kept"]).await.unwrap();
        redis.kill(0);
        redis.restart(&group, 0).await.unwrap();
        assert_eq!(redis.servers[0].query::<String>(&["GET", "key"]).await.unwrap(), "kept");
    }

    #[tokio::test]
    async fn a_killed_primary_stays_dead_until_it_is_revived_as_a_replica() {
        let folder = tempfile::tempdir().unwrap();
        let group = Group::new(folder.path()).unwrap();
        let mut redis = Redis::start(&group, Deployment::Sentinel).await.unwrap();
        assert_eq!(redis.fail_over().await.unwrap(), 1);
        assert_ne!(redis.agreed_primary().await.unwrap(), redis.servers[0].port.number);
        assert!(!redis.revive(&group, 1).await.unwrap());
        redis.servers[0].query::<()>(&["PING"]).await.unwrap_err();
        assert!(redis.revive(&group, 2).await.unwrap());
        let refusal = redis.servers[0].query::<()>(&["SET", "key", "1"]).await.unwrap_err();
        assert!(refusal.to_string().contains("read only"), "{refusal}");
    }
}
