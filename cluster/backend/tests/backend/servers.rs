//! Real Redis and Kvrocks processes, each in its own folder, killed on drop.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use redis::{FromRedisValue, RedisResult};
use roost_backend::Backend;
use roost_redis::{RedisOptions, open_redis};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::data::{TAKEN, assert_misconfigured, layout, one_key};

pub const TIMEOUT: Duration = Duration::from_secs(40);

pub struct Server {
    pub port: u16,
    pub folder: TempDir,
    password: Option<String>,
    kind: Kind,
    process: Child,
}

#[derive(Clone, Copy)]
enum Kind {
    Redis,
    Sentinel,
    Kvrocks,
}

impl Server {
    /// `config` is lines of redis.conf, in which `$PORT` is the server's port.
    pub async fn start(config: &str) -> Self {
        match config.contains("sentinel monitor") {
            true => Self::start_as(Kind::Sentinel, &format!("logfile log\n{config}")).await,
            false => {
                let defaults = "logfile log\nsave \"\"\nrepl-diskless-sync-delay 0";
                Self::start_as(Kind::Redis, &format!("{defaults}\n{config}")).await
            }
        }
    }

    /// `config` is lines of kvrocks.conf.
    pub async fn start_kvrocks(config: &str) -> Self {
        Self::start_as(Kind::Kvrocks, &format!("workers 2\n{config}")).await
    }

    async fn start_as(kind: Kind, config: &str) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let path = folder.path().display();
        let text = format!(
            "bind 127.0.0.1\nport {port}\ndir {path}\nunixsocket {path}/socket\n{}\n",
            config.replace("$PORT", &port.to_string())
        );
        std::fs::write(folder.path().join("conf"), text).unwrap();
        let password = config.lines().find_map(|line| line.strip_prefix("requirepass "));
        let process = spawn(&folder, kind);
        let mut server = Self { port, folder, password: password.map(Into::into), kind, process };
        server.until_listening().await;
        server
    }

    async fn until_listening(&mut self) {
        until("Redis listens", async || {
            let log = || std::fs::read_to_string(self.folder.path().join("log"));
            assert!(self.process.try_wait().unwrap().is_none(), "Redis ended: {:?}", log());
            self.try_ask::<()>("INFO").is_ok()
        })
        .await;
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub async fn restart(&mut self) {
        self.kill();
        self.process = spawn(&self.folder, self.kind);
        self.until_listening().await;
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    pub async fn open(&self) -> Arc<dyn Backend> {
        open(&options(&self.url())).await
    }

    pub fn try_ask<T: FromRedisValue>(&self, line: &str) -> RedisResult<T> {
        let login = self.password.as_ref().map(|password| format!("?pass={password}"));
        let url = format!("unix://{}{}", self.socket().display(), login.unwrap_or_default());
        let mut connection = redis::Client::open(url)?.get_connection()?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        redis::Cmd::new().arg(line.split_whitespace().collect::<Vec<_>>()).query(&mut connection)
    }

    #[track_caller]
    pub fn ask<T: FromRedisValue>(&self, line: &str) -> T {
        self.try_ask(line).unwrap()
    }

    #[track_caller]
    pub fn run(&self, line: &str) {
        self.ask(line)
    }

    /// Sentinel disconnects a server's clients as it changes its role, so a question may fail.
    pub async fn until_says(&self, line: &str, words: &str) {
        until(words, async || self.try_ask(line).is_ok_and(|it: String| it.contains(words))).await;
    }

    /// Starts a replica of this server, and waits until it confirms writes.
    pub async fn replica(&self, config: &str) -> Self {
        let replica = Self::start(&format!("{config}\nreplicaof 127.0.0.1 {}", self.port)).await;
        self.until_copied_to(&replica).await;
        replica
    }

    pub async fn until_copied_to(&self, replica: &Self) {
        replica.until_says("INFO replication", "master_link_status:up").await;
        self.until_says("INFO replication", "state=online").await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(folder: &TempDir, kind: Kind) -> Child {
    let redis = std::env::var("TEST_REDIS_SERVER").unwrap_or("redis-server".into());
    let (program, flags) = match kind {
        Kind::Redis => (&*redis, ["conf"].as_slice()),
        Kind::Sentinel => (&*redis, ["conf", "--sentinel"].as_slice()),
        Kind::Kvrocks => ("kvrocks", ["-c", "conf"].as_slice()),
    };
    let mut command = Command::new(program);
    command.current_dir(folder.path()).args(flags).stdout(Stdio::null());
    command
        .spawn()
        .unwrap_or_else(|it| panic!("cannot run {program}: {it}. scripts/test installs it"))
}

/// The port is below those that the system hands out, so none is taken while its server restarts.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(12_000..26_000).into());
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed)).take(1000);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

pub fn options(url: &str) -> RedisOptions {
    RedisOptions {
        queue_url: url.into(),
        master_url: None,
        key_prefix: "roost".into(),
        wait_replicas: Some(0),
        checks_durability: false,
        timeout: Duration::from_secs(20),
        ca_file: None,
        identity: None,
    }
}

/// These lines of redis.conf make every write durable.
pub const DURABLE: &str = "appendonly yes\nappendfsync always";

/// This line of kvrocks.conf does.
pub const SYNCED: &str = "rocksdb.write_options.sync yes";

/// Waits for replicas and checks durability, as Roost's default settings do.
pub fn careful(url: &str) -> RedisOptions {
    RedisOptions { wait_replicas: None, checks_durability: true, ..short_timeout(url) }
}

/// These options suit tests that wait for a timeout.
pub fn short_timeout(url: &str) -> RedisOptions {
    RedisOptions { timeout: Duration::from_secs(2), ..options(url) }
}

pub async fn open(options: &RedisOptions) -> Arc<dyn Backend> {
    open_redis(options, &layout()).await.unwrap()
}

/// Starts a server with Redis's defaults, and opens a backend on it.
pub async fn start_backend() -> (Server, Arc<dyn Backend>) {
    let server = Server::start("").await;
    let backend = server.open().await;
    (server, backend)
}

/// Checks that opening fails as misconfigured, with a message that holds `words`.
pub async fn assert_cannot_open(options: &RedisOptions, words: &str) {
    assert_misconfigured(open_redis(options, &layout()).await, words);
}

pub async fn until_shipped(backend: &dyn Backend, number: u64) {
    until("a ship is taken", async || backend.queue().ship(&one_key(number)).await == TAKEN).await;
}

/// Waits for a write's refusal to hold `words`. No write may be taken meanwhile.
pub async fn until_refused_unused(backend: &dyn Backend, number: u64, words: &str) {
    let refusal = async || backend.queue().ship(&one_key(number)).await.expect_err("it was used");
    until(words, async || refusal().await.to_string().contains(words)).await;
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !holds().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// A server whose user `ann` has only the rights that the manual lists, and her options.
pub async fn with_documented_acl() -> (Server, RedisOptions) {
    let rights = include_str!("../../../../docs/backends.md").split("```").nth(1).unwrap();
    let rights = rights.replace('\n', " ");
    let server =
        Server::start(&format!("requirepass sesame\nuser ann on >sesame@2 {rights}")).await;
    let options = options(&format!("redis://ann:sesame%402@{}/2", server.address()));
    (server, options)
}
