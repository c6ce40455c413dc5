//! Real processes, and small blocking clients for them.

mod app;
mod browser;
mod cluster;
mod http;
mod manual;
mod memcached;
mod process;
mod redis;
mod site;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::{Duration, Instant};

pub use self::app::{App, Exchange, Latch};
pub use self::browser::Browser;
pub use self::cluster::{Cluster, Up};
pub use self::http::{Client, Message, Wire};
pub use self::manual::{blocks, project_file, shell};
pub use self::memcached::Memcached;
pub use self::process::{Options, Output, Process, TempDir, python, roost, run};
pub use self::redis::Redis;
pub use self::site::Site;

/// The bound on every wait. Only a failing test reaches it.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `look` finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    wait_within(PATIENCE, what, look)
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

/// On a loopback address of its own, so that it stays free while nothing listens there.
pub fn reserved_address() -> SocketAddr {
    let host = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap()
}
