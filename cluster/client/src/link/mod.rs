//! Many requests at once on one connection to a node.
//!
//! The kernel's work per write is most of a small request's cost, and a link pays it once for all
//! the requests, or replies, of one turn of the event loop. A request travels whole, so one with a
//! large or streamed body goes by HTTP. Such a response follows its head in pieces, within a window
//! of its own, so the caller can always read on and a slow client holds up nobody else.

mod client;
mod connection;
mod download;
mod frame;
mod outgoing;
mod server;
#[cfg(test)]
mod tests;
mod windows;

use std::io;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

pub(crate) use self::client::Links;
pub(crate) use self::server::LinkServer;

/// The `Upgrade` token. Any change to the frames needs a new one.
pub(crate) const PROTOCOL: &str = "roost-link/2";
/// Larger bodies would keep other requests waiting behind them.
pub(crate) const MAX_BODY_BYTES: usize = roost_http::LARGE_BYTES;
/// A node sends this much of a body ahead of what its caller has taken.
const WINDOW_BYTES: usize = 256 << 10;
/// A link whose other end is gone for this long is closed, so that a new one is tried.
const MAX_SILENCE: Duration = Duration::from_secs(10);

fn detect_dead_peer(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    socket.set_tcp_user_timeout(Some(MAX_SILENCE))?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(MAX_SILENCE).with_interval(MAX_SILENCE))
}
