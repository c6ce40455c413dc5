//! Backups, made and restored as the manual says, and those that earlier releases made.
//!
//! Each run leaves its backups in `target/tmp/backups`. When a stored format changes, copy them to a
//! new folder in `tests/fixtures`, and never change the folders that are there.

mod sample;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{
    Options, Process, Redis, TempDir, Up, assert_contains, blocks, project_file, reserved_address,
    shell, wait_until,
};

const ARCHIVE: &str = "roost-backup.tar.gz";
const SNAPSHOT: &str = "roost-backup.rdb";

fn step(heading: &str, number: usize) -> String {
    blocks("docs/install.md", heading, "sh").remove(number)
}

fn follow(script: &str, dir: &TempDir, redis: &str) -> String {
    Process::start(shell(script, dir).env("ROOST_REDIS", redis)).finish().success()
}

fn options(dir: &TempDir) -> Options {
    Options::default()
        .set("data_dir", dir.path("roost-data"))
        .set("topics.retention", "36500d")
        .set("flow.memory", "1TiB")
        .set("cluster.lease", "3s")
        .set("flush_every", "1h")
}

fn start(dir: TempDir, redis: &str) -> Up {
    let options = options(&dir).set("redis", redis);
    let process = Process::spawn(&["up"], &options);
    process.ready();
    Up { process, options, dir }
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
    follow(&step("### The embedded backend", 1), &dir, "");
    dir
}

/// Gives the server, its folder and its URL.
fn restore_redis(folder: &Path) -> (Process, TempDir, String) {
    let (dir, address) = (holding(folder, SNAPSHOT), reserved_address());
    let script = step("### Redis", 1).replace("redis-server", "exec redis-server");
    let script = script
        .replace("10.0.0.5", &address.ip().to_string())
        .replace("6379", &address.port().to_string());
    let (server, url) = (Process::start(&mut shell(&script, &dir)), format!("redis://{address}"));
    wait_until("Redis has loaded", || server.stdout().contains("Ready to accept"));
    assert_contains(&follow(&step("### Redis", 2), &dir, &url), "OK");
    (server, dir, url)
}

fn fixtures() -> Vec<PathBuf> {
    let folders = fs::read_dir(project_file("tests/fixtures")).unwrap();
    let folders = Vec::from_iter(folders.map(|entry| entry.unwrap().path()));
    assert!(!folders.is_empty());
    folders
}

#[test]
fn an_embedded_backup_restores_whole() {
    let mut up = start(TempDir::default(), "");
    sample::store(&mut up);
    assert!(up.process.terminate().success());
    follow(&step("### The embedded backend", 0), &up.dir, "");
    sample::check(&start(restore_embedded(&keep(&up.dir, ARCHIVE)), ""));
}

#[test]
fn a_backup_of_a_running_redis_restores_whole() {
    let redis = Redis::start();
    let mut up = start(TempDir::default(), &redis.url());
    sample::store(&mut up);
    redis.command(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]);
    follow(&step("### Redis", 0), &up.dir, &redis.url());
    let (_server, _files, url) = restore_redis(&keep(&up.dir, SNAPSHOT));
    sample::check(&start(TempDir::default(), &url));
}

#[test]
fn what_earlier_releases_stored_opens_whole() {
    for folder in fixtures() {
        sample::check(&start(restore_embedded(&folder), ""));
        let (_server, _files, url) = restore_redis(&folder);
        sample::check(&start(TempDir::default(), &url));
    }
}

#[test]
#[should_panic(expected = "flushed")]
fn the_check_notices_an_empty_restore() {
    sample::check(&start(TempDir::default(), ""));
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let folder = &fixtures()[0];
    let dir = restore_embedded(folder);
    dir.write("roost-data/backend/format", "99\n");
    let digest = || follow("find roost-data -type f | sort | xargs cksum", &dir, "");
    let before = digest();
    assert_contains(&Process::spawn(&["up"], &options(&dir)).finish().failure(), "99");
    assert_eq!(digest(), before);

    let (_server, dir, url) = restore_redis(folder);
    let ask = |command| follow(&format!("redis-cli -u $ROOST_REDIS {command}"), &dir, &url);
    ask("hset 'roost:{m0}:state' format 99");
    let changes = || ask("info persistence | grep rdb_changes");
    let before = changes();
    assert_contains(
        &Process::spawn(&["up"], &options(&dir).set("redis", &url)).finish().failure(),
        "99",
    );
    assert_eq!(changes(), before);
}
