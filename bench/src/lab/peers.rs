//! Starts memcached, Redis, HAProxy and the example app, each with one thread and room to spare.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::describe::version;
use super::machine::{Core, Lab, Server, command, find_all};
use crate::launch::{ReservedPort, STEP_TIMEOUT};

/// A server that also listens on a loopback port.
pub struct TcpServer {
    pub server: Server,
    pub tcp: String,
}

impl TcpServer {
    pub fn connect_to_redis(&self) -> Result<redis::Connection> {
        let connection = redis::Client::open(format!("redis://{}", self.tcp))?.get_connection()?;
        connection.set_read_timeout(Some(STEP_TIMEOUT))?;
        Ok(connection)
    }
}

/// The manual gives these. By default Kvrocks takes 4 GiB for its cache, and 16 for its old logs.
const KVROCKS_SETTINGS: &str = "--rocksdb.write_options.sync yes --rocksdb.block_cache_size 256 --rocksdb.wal_size_limit_mb 1024";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Persistence {
    #[default]
    None,
    /// Each write is synced before it is answered, as the manual asks of a backend.
    Synced,
    /// Kvrocks stands in for Redis, and syncs each write.
    OnDisk,
}

/// An installed Redis or Valkey.
pub struct RedisKind {
    /// The product and its version, as in `redis 8.0.2`.
    pub name: String,
    program: PathBuf,
}

impl RedisKind {
    /// Lists each version on the PATH once. Valkey also installs itself as `redis-server`.
    pub fn installed() -> Vec<Self> {
        let mut kinds: Vec<Self> = Vec::new();
        for program in ["redis-server", "valkey-server"].into_iter().flat_map(find_all) {
            let name = Self::name_in(&version(Some(program.clone()), "--version"));
            let name = name.filter(|name| kinds.iter().all(|kind| kind.name != *name));
            kinds.extend(name.map(|name| Self { name, program }));
        }
        kinds
    }

    fn name_in(version: &str) -> Option<String> {
        let (product, rest) = version.split_once(" server v=")?;
        Some(format!("{} {}", product.to_lowercase(), rest.split(' ').next()?))
    }
}

impl Lab {
    pub async fn memcached(&self) -> Result<Server> {
        self.memcached_with(Core::Server, &["-t", "1", "-m", "8192", "-c", "4096"]).await
    }

    pub async fn memcached_with(&self, core: Core, flags: &[&str]) -> Result<Server> {
        let (name, mut command) = (self.name("memcached"), command("memcached")?);
        // Only root needs -u, and it is ignored for others.
        command.args(flags).args(["-u", "root", "-s", &self.path(&name, "sock")]);
        self.serve(&name, core, &mut command).await
    }

    /// Starts a Redis to keep what a stack writes.
    pub async fn backend(&self, core: Core, persistence: Persistence) -> Result<TcpServer> {
        match persistence {
            Persistence::OnDisk => self.kvrocks(core).await,
            _ => self.redis(command("redis-server")?, core, persistence).await,
        }
    }

    async fn kvrocks(&self, core: Core) -> Result<TcpServer> {
        let (reserved, name, mut command) =
            (ReservedPort::new()?, self.name("kvrocks"), command("kvrocks")?);
        let (folder, port) = (self.path(&name, "d"), reserved.number);
        command
            .args(["--dir", &folder, "--bind", "127.0.0.1", "--port", &port.to_string()])
            .args(["--unixsocket", &self.path(&name, "sock"), "--log-dir", &folder])
            .args(KVROCKS_SETTINGS.split(' '));
        let server = self.serve(&name, core, &mut command).await?;
        Ok(TcpServer { server, tcp: format!("127.0.0.1:{port}") })
    }

    /// Starts a Redis to set beside a node. It keeps nothing, which is the harder comparison.
    pub async fn redis_peer(&self, kind: &RedisKind) -> Result<TcpServer> {
        self.redis(Command::new(&kind.program), Core::Server, Persistence::None).await
    }

    async fn redis(
        &self,
        mut command: Command,
        core: Core,
        persistence: Persistence,
    ) -> Result<TcpServer> {
        let reserved = ReservedPort::new()?;
        let (name, port) = (self.name("redis"), reserved.number);
        let folder = self.path(&name, "d");
        std::fs::create_dir(&folder)?;
        let appends = if persistence == Persistence::Synced { "yes" } else { "no" };
        command
            .args(["--save", "", "--appendonly", appends, "--appendfsync", "always"])
            .args(["--dir", &folder, "--bind", "127.0.0.1", "--port", &port.to_string()])
            .args(["--unixsocket", &self.path(&name, "sock")])
            .args(["--logfile", &self.path(&name, "log")]);
        let server = self.serve(&name, core, &mut command).await?;
        Ok(TcpServer { server, tcp: format!("127.0.0.1:{port}") })
    }

    /// Starts HAProxy in front of the example app, and has it say what Roost would: who the user
    /// is and, given a `store`, where their keys are.
    pub async fn haproxy_for(&self, shop: &Server, store: Option<&Server>) -> Result<TcpServer> {
        let mut rules = "http-request set-header x-roost-user %[req.cook(roost_uid)]".to_owned();
        if let Some(Server { socket, .. }) = store {
            rules += &format!("\nhttp-request set-header x-roost-socket '{socket}'");
        }
        self.haproxy(&format!("unix@{}", shop.socket), &rules).await
    }

    pub async fn haproxy(&self, backend: &str, rules: &str) -> Result<TcpServer> {
        let reserved = ReservedPort::new()?;
        let (name, tcp) = (self.name("haproxy"), format!("127.0.0.1:{}", reserved.number));
        let socket = self.path(&name, "sock");
        let settings = format!(
            "global
                 nbthread 1
                 maxconn 2000
             listen site
                 mode http
                 bind {tcp}
                 bind '{socket}'
                 timeout connect 5s
                 timeout client 30s
                 timeout server 30s
                 option http-keep-alive
                 http-reuse always
                 stick-table type string len 36 size 1m expire 30m
                 stick on req.cook(roost_uid)
                 {rules}
                 server app '{backend}'\n"
        );
        let (file, mut command) = (self.write(&name, "cfg", &settings)?, command("haproxy")?);
        let server = self.serve(&name, Core::Server, command.args(["-db", "-f", &file])).await?;
        Ok(TcpServer { server, tcp })
    }

    pub async fn shop(&self, program: &Path, flags: &[&str]) -> Result<Server> {
        self.shop_on(Core::Server, program, flags).await
    }

    pub async fn shop_on(&self, core: Core, program: &Path, flags: &[&str]) -> Result<Server> {
        let name = self.name("shop");
        let mut command = Command::new(program);
        command.arg(format!("unix:{}", self.path(&name, "sock"))).args(flags);
        self.serve(&name, core, &mut command).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_named_by_what_it_says_of_itself() {
        let name = |version| RedisKind::name_in(version);
        assert_eq!(name("Valkey server v=9.1.0 sha=0:0 bits=64").unwrap(), "valkey 9.1.0");
        assert_eq!(name("Redis server v=8.8.0 sha=0:0").unwrap(), "redis 8.8.0");
        assert_eq!(name("absent"), None);
    }
}
