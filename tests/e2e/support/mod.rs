//! Real processes, and small blocking clients for them. Each test file imports all of it.

mod app;
mod browser;
mod cluster;
mod data;
mod http;
mod manual;
mod memcached;
mod process;
mod redis;
mod relay;
mod site;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::{Duration, Instant};

pub use self::app::{App, Exchange, Latch, echo};
pub use self::browser::Browser;
pub use self::cluster::{Cluster, Up, behind_roost, on_both_backends};
pub use self::data::{Json, assert_has, column, gzip, json_lines, now_ms, utf_16};
pub use self::http::{Client, Message, Wire};
pub use self::manual::{
    blocks, fenced, project_file, project_text, run_shell, shell, start_front_proxy,
};
pub use self::memcached::Memcached;
pub use self::process::{
    Options, Output, Process, TempDir, finish, gunicorn, interpreter, python, roost, run, run_line,
};
pub use self::redis::Redis;
pub use self::relay::{Sender, relay};
pub use self::site::Site;

/// The bound on every wait. Only a failing test reaches it.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Polls until `look` finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    wait_within(TIMEOUT, what, look)
}

#[track_caller]
pub fn wait_within<T>(bound: Duration, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < bound, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is missing from:\n{text}");
}

#[track_caller]
pub fn assert_contains_all(text: &str, parts: &[&str]) {
    for part in parts {
        assert_contains(text, part);
    }
}

/// The port is on a loopback address of its own, so that it stays free while nothing listens there.
pub fn reserved_address() -> SocketAddr {
    let host = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap()
}
