//! A Redis server of the test's own.

use std::net::SocketAddr;
use std::process::Command;

use super::{Process, TempDir, reserved_address, wait_until};

pub struct Redis {
    process: Option<Process>,
    address: SocketAddr,
    data: TempDir,
}

impl Redis {
    pub fn start() -> Self {
        let mut redis = Self::stopped();
        redis.restart();
        redis
    }

    /// Has an address, on which nothing listens until [`restart`](Self::restart).
    pub fn stopped() -> Self {
        Self { process: None, address: reserved_address(), data: TempDir::default() }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("Redis is stopped")
    }

    /// Gives a path in its own folder.
    pub fn path(&self, name: &str) -> String {
        self.data.path(name)
    }

    /// Sends SIGKILL. All that it acknowledged is in its append-only file.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Starts it on the same address, with its data.
    pub fn restart(&mut self) {
        self.stop();
        let (host, port) = (self.address.ip().to_string(), self.address.port().to_string());
        let mut command = Command::new("redis-server");
        command.args(["--bind", &host, "--port", &port, "--dir", &self.data.path("")]);
        command.args(["--save", "", "--appendonly", "yes", "--appendfsync", "no"]);
        self.process = Some(Process::start(&mut command));
        wait_until("Redis answers", || {
            assert!(!self.process().has_exited(), "{}", self.process().stdout());
            self.command(&["PING"]) == "PONG"
        });
    }

    pub fn restart_empty(&mut self) {
        self.stop();
        self.data = TempDir::default();
        self.restart();
    }

    /// Puts it over its `maxmemory`, or lifts the limit.
    pub fn set_full(&self, is_full: bool) {
        let limit = if is_full { "1" } else { "0" };
        assert_eq!(self.command(&["CONFIG", "SET", "maxmemory", limit]), "OK");
    }

    /// Makes it the replica of a server that is not there, so that it takes no writes.
    pub fn demote(&self) {
        let nowhere = reserved_address();
        let (host, port) = (nowhere.ip().to_string(), nowhere.port().to_string());
        assert_eq!(self.command(&["REPLICAOF", &host, &port]), "OK");
    }

    /// Gives the reply, as `redis-cli` prints it.
    pub fn command(&self, words: &[&str]) -> String {
        let output = Command::new("redis-cli").args(["-u", &self.url()]).args(words).output();
        String::from_utf8_lossy(&output.expect("this test needs redis-cli").stdout).trim().into()
    }
}
