//! A TCP proxy that can become a black hole.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};

use super::caller;
use crate::launch::accept_all;

#[derive(Clone, Default)]
struct Route {
    target: Option<String>,
    is_cut: bool,
    /// The processes for which it is cut while it serves all others.
    cut_from: Vec<u32>,
}

/// While cut, the proxy holds back data and end-of-stream, and delivers them when it heals, as TCP
/// would resend them. Dropping it closes its port and its connections.
pub struct Proxy {
    pub address: String,
    route: watch::Sender<Route>,
    bytes: Arc<AtomicU64>,
    _accepting: JoinSet<()>,
}

impl Proxy {
    /// Listens on a free port. Connections wait until there is a target.
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?.to_string();
        let (route, watched) = watch::channel(Route::default());
        let bytes = Arc::<AtomicU64>::default();
        let counter = bytes.clone();
        let serve = move |client| relay(client, watched.clone(), counter.clone()).boxed();
        let accepting = accept_all(listener, Box::new(serve));
        Ok(Self { address, route, bytes, _accepting: accepting })
    }

    pub fn point_at(&self, target: &str) {
        self.route.send_modify(|route| route.target = Some(target.into()));
    }

    pub fn set_cut(&self, is_cut: bool) {
        self.route.send_modify(|route| route.is_cut = is_cut);
    }

    /// Cuts only the connections of these processes. An empty list heals them.
    pub fn cut_from(&self, processes: Vec<u32>) {
        self.route.send_modify(|route| route.cut_from = processes);
    }

    /// Returns the number of bytes relayed since the last call.
    pub fn take_traffic(&self) -> u64 {
        self.bytes.swap(0, Ordering::Relaxed)
    }
}

async fn relay(
    mut client: TcpStream,
    mut route: watch::Receiver<Route>,
    bytes: Arc<AtomicU64>,
) -> Result<()> {
    let is_open = |route: &Route| route.target.is_some() && !route.is_cut;
    let target = route.wait_for(is_open).await?.target.clone();
    let mut server = TcpStream::connect(target.unwrap_or_default()).await?;
    server.set_nodelay(true)?;
    let ends = (client.peer_addr()?, client.local_addr()?);
    let direction = Direction { route, bytes, ends, is_none_of: Vec::new() };
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    // Each direction runs to its own end, so a dead sender's last bytes are still delivered.
    let (sent, received) = tokio::join!(
        direction.clone().copy(from_client, to_server),
        direction.copy(from_server, to_client)
    );
    sent.and(received)
}

#[derive(Clone)]
struct Direction {
    route: watch::Receiver<Route>,
    bytes: Arc<AtomicU64>,
    /// The caller's address, and the proxy's.
    ends: (SocketAddr, SocketAddr),
    /// The processes that the caller is known not to be.
    is_none_of: Vec<u32>,
}

impl Direction {
    async fn await_open(&mut self) -> Result<()> {
        let cut_from = self.route.borrow().cut_from.clone();
        if !cut_from.is_empty() && cut_from != self.is_none_of {
            let (processes, (from, to)) = (cut_from.clone(), self.ends);
            if spawn_blocking(move || caller::is_among(&processes, from, to)).await?? {
                self.route.wait_for(|route| route.cut_from != cut_from).await?;
            } else {
                self.is_none_of = cut_from;
            }
        }
        self.route.wait_for(|route| !route.is_cut).await?;
        Ok(())
    }

    async fn copy(mut self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> Result<()> {
        let mut buffer = vec![0; 16 << 10];
        loop {
            let count = from.read(&mut buffer).await.unwrap_or(0);
            self.await_open().await?;
            if count == 0 {
                return Ok(to.shutdown().await?);
            }
            self.bytes.fetch_add(count as u64, Ordering::Relaxed);
            to.write_all(&buffer[..count]).await?;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_cut_holds_bytes_and_the_close_until_it_heals() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Proxy::start().await.unwrap();
        let mut client = TcpStream::connect(&proxy.address).await.unwrap();
        proxy.point_at(&listener.local_addr().unwrap().to_string());
        let (mut server, _) = listener.accept().await.unwrap();

        proxy.set_cut(true);
        client.write_all(b"late").await.unwrap();
        drop(client);
        let mut received = String::new();
        assert!(tokio::time::timeout(Duration::from_millis(50), server.read_u8()).await.is_err());

        proxy.set_cut(false);
        server.read_to_string(&mut received).await.unwrap();
        assert_eq!((received.as_str(), proxy.take_traffic()), ("late", 4));
    }

    #[tokio::test]
    async fn a_cut_from_some_processes_holds_only_their_bytes() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Proxy::start().await.unwrap();
        proxy.point_at(&listener.local_addr().unwrap().to_string());
        let mut client = TcpStream::connect(&proxy.address).await.unwrap();
        let (mut server, _) = listener.accept().await.unwrap();

        proxy.cut_from(vec![std::os::unix::process::parent_id()]);
        client.write_u8(1).await.unwrap();
        assert_eq!(server.read_u8().await.unwrap(), 1);

        proxy.cut_from(vec![std::process::id()]);
        server.write_u8(2).await.unwrap();
        assert!(tokio::time::timeout(Duration::from_millis(200), client.read_u8()).await.is_err());
        proxy.cut_from(Vec::new());
        assert_eq!(client.read_u8().await.unwrap(), 2);
    }
}
