//! A real memcached, to compare replies with.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{self, Child};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::harness::text;

const TIMEOUT: Duration = Duration::from_secs(30);

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Memcached {
    socket: UnixStream,
    folder: TempDir,
    _process: Process,
}

impl Memcached {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("memcached.sock");
        let mut command = process::Command::new("memcached");
        command.args(["-u", "root", "-t", "1", "-o", "no_lru_maintainer", "-s"]).arg(&path);
        let process = Process(command.spawn().expect("this test needs memcached 1.6.18 on PATH"));
        let started = Instant::now();
        let socket = loop {
            match UnixStream::connect(&path) {
                Ok(socket) => break socket,
                Err(error) => assert!(started.elapsed() < TIMEOUT, "memcached: {error}"),
            }
            std::thread::sleep(Duration::from_millis(5));
        };
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self { socket, folder, _process: process }
    }

    /// Another connection, which may speak another protocol.
    pub fn connect(&self) -> UnixStream {
        let socket = UnixStream::connect(self.folder.path().join("memcached.sock")).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        socket
    }

    pub fn send(&mut self, input: &str) -> String {
        self.socket.write_all(format!("{input}mn\r\n").as_bytes()).unwrap();
        let (mut reply, mut buffer) = (Vec::new(), [0; 4096]);
        while !reply.ends_with(b"MN\r\n") {
            let read = self.socket.read(&mut buffer).unwrap();
            assert!(read > 0, "memcached closed the connection after {input:?}");
            reply.extend_from_slice(&buffer[..read]);
        }
        text(&reply[..reply.len() - 4])
    }
}
