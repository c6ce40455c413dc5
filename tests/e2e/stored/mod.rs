//! Backups, made and restored as the manual says, and those that earlier releases made.
//!
//! Each run leaves its backups in `target/tmp/backups`. When a stored format changes, copy them to a
//! new folder in `tests/fixtures`, and never change the folders that are there.

mod sample;
mod upgrade;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

const ARCHIVE: &str = "roost-backup.tar.gz";
const SNAPSHOT: &str = "roost-backup.rdb";

fn step(heading: &str, number: usize) -> String {
    blocks("docs/install.md", heading, "sh").remove(number)
}

fn follow(script: &str, dir: &TempDir) -> String {
    run_shell(script, dir).success()
}

/// This Redis has TLS and a password, as the manual's cluster has it.
struct Redis {
    _server: Process,
    dir: TempDir,
}

impl Redis {
    fn start(dir: TempDir, last_flags: &str) -> Self {
        let address = reserved_address();
        let (host, port) = (address.ip().to_string(), address.port().to_string());
        let steps = blocks("docs/cluster.md", "## Three hosts with TLS", "sh");
        let step = |number: usize| steps[number].replace("6379", &port).replace("10.0.0.5", &host);
        follow(&format!("{} cp {host}.pem host.pem; cp {host}.key host.key", step(0)), &dir);
        // With no pipeline, the server takes the shell's place, and so ends with the test.
        let script = step(1).replace(" | redis-server -", " > conf; exec redis-server ./conf");
        let server = Process::start(&mut shell(&format!("{} {last_flags}", script.trim()), &dir));
        wait_until("Redis has loaded", || server.stdout().contains("Ready to accept"));
        Self { _server: server, dir }
    }

    fn follow(&self, script: &str) -> String {
        follow(&format!(". ./secrets.env; {script}"), &self.dir)
    }

    fn ask(&self, command: &str) -> String {
        self.follow(&format!(
            "redis-cli -u $ROOST_REDIS --cacert ca.pem --cert host.pem --key host.key {command}"
        ))
    }

    fn options(&self) -> Options {
        let url = self.follow("printf %s $ROOST_REDIS");
        let files = [("ca", "ca.pem"), ("cert", "host.pem"), ("key", "host.key")];
        files.into_iter().fold(options(&self.dir).set("redis", url), |options, (key, file)| {
            options.set(&format!("backend.{key}_file"), self.dir.path(file))
        })
    }
}

fn options(dir: &TempDir) -> Options {
    Options::default()
        .set("data_dir", dir.path("roost-data"))
        .set("topics.retention", "36500d")
        .set("flow.memory", "1TiB")
        .set("cluster.lease", "3s")
        .set("flush_every", "1h")
}

fn start(dir: TempDir) -> Up {
    Up::start_in(options(&dir), dir)
}

fn start_on(redis: &Redis) -> Up {
    Up::start_in(redis.options(), TempDir::default())
}

fn keep(dir: &TempDir, name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("backups");
    fs::create_dir_all(&folder).unwrap();
    fs::copy(dir.path(name), folder.join(name)).unwrap();
    folder
}

fn holding(folder: &Path, name: &str) -> TempDir {
    let dir = TempDir::default();
    fs::copy(folder.join(name), dir.path(name)).unwrap();
    dir
}

fn restore_embedded(folder: &Path) -> TempDir {
    let dir = holding(folder, ARCHIVE);
    follow(&step("### The embedded backend", 1), &dir);
    dir
}

fn restore_redis(folder: &Path) -> Redis {
    let dir = holding(folder, SNAPSHOT);
    follow(&step("### Redis", 1), &dir);
    let redis = Redis::start(dir, &step("### Redis", 2));
    assert_contains(&redis.follow(&step("### Redis", 3)), "OK");
    redis
}

fn fixtures() -> Vec<PathBuf> {
    let folders = fs::read_dir(project_file("tests/fixtures")).unwrap();
    let folders = Vec::from_iter(folders.map(|entry| entry.unwrap().path()));
    assert!(!folders.is_empty());
    folders
}

#[test]
fn an_embedded_backup_restores_whole() {
    let mut up = start(TempDir::default());
    sample::store(&mut up);
    assert!(up.process.terminate().success());
    follow(&step("### The embedded backend", 0), &up.dir);
    sample::check(&start(restore_embedded(&keep(&up.dir, ARCHIVE))));
}

#[test]
fn a_backup_of_a_running_redis_restores_whole() {
    let redis = Redis::start(TempDir::default(), "--repl-diskless-sync-delay 0");
    let mut up = start_on(&redis);
    sample::store(&mut up);
    redis.follow(&step("### Redis", 0));
    sample::check(&start_on(&restore_redis(&keep(&redis.dir, SNAPSHOT))));
}

#[test]
fn what_earlier_releases_stored_opens_whole() {
    for folder in fixtures() {
        sample::check(&start(restore_embedded(&folder)));
        sample::check(&start_on(&restore_redis(&folder)));
    }
}

/// In format 1 a master on Kvrocks had the same keys as one on Redis.
#[test]
fn a_master_that_format_1_stored_on_kvrocks_opens_whole() {
    let (redis, address) =
        (restore_redis(&project_file("tests/fixtures/format-1")), reserved_address());
    let (host, port) = (address.ip(), address.port());
    let start = format!("exec kvrocks --dir kvrocks --log-dir stdout --bind {host} --port {port}");
    let kvrocks = Process::start(&mut shell(&start, &redis.dir));
    wait_until("Kvrocks listens", || kvrocks.stdout().contains("Ready to accept"));
    let keys = redis.ask("keys 'roost:{m*'").replace('\n', " ");
    assert_contains(&redis.ask(&format!("migrate {host} {port} '' 0 30000 keys {keys}")), "OK");
    let options = redis.options().set("master_redis", format!("redis://{address}"));
    sample::check(&Up::start_in(options, TempDir::default()));
}

#[test]
#[should_panic(expected = "flushed")]
fn the_check_notices_an_empty_restore() {
    sample::check(&start(TempDir::default()));
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let folder = &fixtures()[0];
    let dir = restore_embedded(folder);
    dir.write("roost-data/backend/format", "99\n");
    let digest = || follow("find roost-data -type f | sort | xargs cksum", &dir);
    let before = digest();
    Process::spawn(&["up"], &options(&dir)).finish().fails_with("99");
    assert_eq!(digest(), before);

    let redis = restore_redis(folder);
    redis.ask("hset 'roost:{m0}:state' format 99");
    let changes = || redis.ask("info persistence | grep rdb_changes");
    let before = changes();
    Process::spawn(&["up"], &redis.options()).finish().fails_with("99");
    assert_eq!(changes(), before);
}
