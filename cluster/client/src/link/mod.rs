//! Many requests at once on one connection to a node.
//!
//! The kernel's work per write is most of a small request's cost, and a link pays it once for all
//! the requests, or replies, of one turn of the event loop. Only whole, small bodies travel on it.
//! A request with any other goes by HTTP, and a response's is parked for the caller to fetch so.

mod client;
mod frame;
mod outgoing;
mod server;

use std::io;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

pub(crate) use self::client::Links;
pub(crate) use self::frame::Content;
pub(crate) use self::server::{LinkServer, Parked};

/// The `Upgrade` token. Any change to the frames needs a new one.
pub(crate) const PROTOCOL: &str = "roost-link/1";
/// Larger bodies would keep other requests waiting behind them.
pub(crate) const MAX_BODY_BYTES: usize = roost_http::LARGE_BYTES;
/// A link whose other end is gone for this long is closed, so that a new one is tried.
const MAX_SILENCE: Duration = Duration::from_secs(10);

fn detect_dead_peer(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    socket.set_tcp_user_timeout(Some(MAX_SILENCE))?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(MAX_SILENCE).with_interval(MAX_SILENCE))
}
