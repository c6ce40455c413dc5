use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use roost_bench::kv::{self, Report};

struct Memcached {
    process: Child,
    socket: PathBuf,
    _folder: tempfile::TempDir,
}

impl Memcached {
    fn start(arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("socket");
        let mut command = Command::new("memcached");
        command.args(["-u", "root", "-t", "1", "-s"]).arg(&socket).args(arguments);
        let process = command.spawn().expect("these tests need memcached on the PATH");
        let server = Self { process, socket, _folder: folder };
        let deadline = Instant::now() + Duration::from_secs(30);
        while UnixStream::connect(&server.socket).is_err() {
            assert!(Instant::now() < deadline, "memcached did not start");
            std::thread::sleep(Duration::from_millis(5));
        }
        server
    }

    fn stat(&self, name: &str) -> u64 {
        let mut stream = UnixStream::connect(&self.socket).unwrap();
        stream.write_all(b"stats\r\nquit\r\n").unwrap();
        let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
        lines.find_map(|line| line.strip_prefix(&format!("STAT {name} "))?.parse().ok()).unwrap()
    }
}

impl Drop for Memcached {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn run(socket: &std::path::Path, arguments: &str) -> anyhow::Result<Report> {
    let line = format!("kv --server unix:{} --duration 200ms {arguments}", socket.display());
    let roost_bench::Command::Kv(options) = crate::parse(&line)? else { unreachable!() };
    kv::run(&options)
}

#[test]
fn the_report_agrees_with_memcacheds_own_counts() {
    let cases = [
        ("--connections 1", 1),
        ("--connections 5 --threads 2 --pipeline 16 --user-keys --hit-rate 0.5", 1),
        ("--meta --pipeline 16 --hit-rate 0.5", 1),
        ("--multiget 16 --hit-rate 0.5 --value-bytes 3", 16),
        ("--multiget 4 --meta --hit-rate 0", 4),
        ("--connections 2 --value-bytes 300000 --pipeline 8 --ratio 1:1", 1),
    ];
    for (arguments, keys_per_get) in cases {
        let server = Memcached::start(&[]);
        let report = run(&server.socket, &format!("--keys 50 {arguments}")).unwrap();
        assert_eq!((report.errors, report.unexpected_misses), (0, 0), "{arguments}: {report:?}");
        assert_eq!(server.stat("curr_items"), 50, "{arguments}");
        assert_eq!(server.stat("cmd_set"), 50 + report.sets, "{arguments}");
        let (hits, misses) = (server.stat("get_hits"), server.stat("get_misses"));
        assert_eq!(hits + misses, report.gets * keys_per_get, "{arguments}");
        let hit_rate = hits as f64 / (hits + misses) as f64;
        assert!((report.hit_rate.unwrap() - hit_rate).abs() < 0.001, "{arguments}: {report:?}");
    }
}

#[test]
fn evictions_show_as_unexpected_misses() {
    let server = Memcached::start(&["-m", "4"]);
    let report = run(&server.socket, "--keys 2000 --value-bytes 10000 --ratio 0:1").unwrap();
    assert!(report.unexpected_misses > 0 && report.errors == 0, "{report:?}");
}

#[test]
fn a_refused_preload_gives_the_servers_reason() {
    let server = Memcached::start(&[]);
    let error = run(&server.socket, "--keys 2 --value-bytes 1048576").unwrap_err();
    assert!(error.to_string().contains("too large"), "{error}");
}

#[test]
fn a_missing_or_silent_server_ends_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("socket");
    assert!(run(&socket, "").unwrap_err().to_string().contains("cannot connect to unix:"));
    let _silent = UnixListener::bind(&socket).unwrap();
    assert!(run(&socket, "--timeout 50ms").unwrap_err().to_string().contains("timed out"));
}
