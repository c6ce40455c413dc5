//! An HTTP listener that spreads its connections over the workers, within limits.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use roost_config::Settings;
use socket2::{Domain, SockRef, Socket, Type};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::routing::PEER_MAX_IDLE;
use crate::{Body, Failure, Workers};

const BACKLOG: i32 = 4096;
/// Connections past the limit that are still told why. Any more are closed unanswered.
const MAX_BEING_REFUSED: usize = 128;
const REFUSED_HEADER_TIMEOUT: Duration = Duration::from_secs(1);
const LINGER: Duration = Duration::from_secs(1);
const LINGER_BYTES: u64 = 16 << 20;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub struct ServerLimits {
    pub connections: usize,
    pub header_bytes: usize,
    /// `None` is hyper's 100.
    pub header_count: Option<usize>,
    /// Also closes idle connections.
    pub header_timeout: Duration,
    /// How long the other end may leave a reply unread.
    pub write_stall: Duration,
}

impl ServerLimits {
    pub fn for_clients(settings: &Settings) -> Self {
        Self {
            connections: settings.limits.connections,
            header_bytes: settings.limits.header_bytes,
            header_count: None,
            header_timeout: settings.timeouts.header,
            write_stall: settings.timeouts.body,
        }
    }

    /// For a node, which must take whatever a router took, and the headers that it adds.
    pub fn for_peers(settings: &Settings) -> Self {
        Self {
            header_bytes: settings.limits.header_bytes * 2,
            header_count: Some(112),
            header_timeout: PEER_MAX_IDLE * 2,
            ..Self::for_clients(settings)
        }
    }
}

/// What a handler knows of the connection that a request came on.
pub struct Caller {
    pub address: SocketAddr,
    /// The address as a header value, made once for all of the connection's requests.
    pub ip: HeaderValue,
    /// Set by a node once the caller has passed the handshake.
    pub trusted: AtomicBool,
}

pub trait Handler: Send + Sync + 'static {
    fn handle(
        self: &Arc<Self>,
        request: Request<Incoming>,
        caller: &Caller,
    ) -> impl Future<Output = Response<Body>> + Send;
}

/// Binds `host:port`. The error names the address.
pub fn bind_tcp(address: &str) -> io::Result<TcpListener> {
    let bind = || {
        let mut resolved: Vec<_> = address.to_socket_addrs()?.collect();
        // `localhost` should mean the address that clients try first.
        resolved.sort_by_key(SocketAddr::is_ipv6);
        let resolved = *resolved.first().ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = Socket::new(Domain::for_address(resolved), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&resolved.into())?;
        socket.listen(BACKLOG)?;
        Ok(socket.into())
    };
    bind().map_err(|error: io::Error| {
        io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
    })
}

pub struct HttpServer {
    address: SocketAddr,
    /// The acceptor and each connection hold a receiver, which is also how they are counted.
    stop: Arc<watch::Sender<bool>>,
}

impl HttpServer {
    /// `listener` must come from [`bind_tcp`].
    pub fn start<H: Handler>(
        listener: TcpListener,
        workers: &Workers,
        limits: ServerLimits,
        handler: Arc<H>,
    ) -> io::Result<Self> {
        let address = listener.local_addr()?;
        SockRef::from(&listener).set_tcp_user_timeout(Some(limits.write_stall))?;
        let listener = {
            let _runtime = workers.first().enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        let (stop, mut stopping) = watch::channel(false);
        let stop = Arc::new(stop);
        let (counted, spread) = (stop.clone(), workers.clone());
        let accepting = async move {
            loop {
                let accepted = listener.accept().await;
                let (stream, peer) = match accepted.and_then(|(s, peer)| Ok((s.into_std()?, peer)))
                {
                    Ok(accepted) => accepted,
                    Err(error) => {
                        tracing::warn!(%error, %address, "cannot accept a connection");
                        tokio::time::sleep(ACCEPT_RETRY).await;
                        continue;
                    }
                };
                let open = counted.receiver_count() - 1;
                if open < limits.connections + MAX_BEING_REFUSED {
                    let handler = (open < limits.connections).then(|| handler.clone());
                    spread.next().spawn(serve(stream, peer, limits, handler, counted.subscribe()));
                }
            }
        };
        workers.first().spawn(async move {
            tokio::select! {
                () = accepting => {}
                _ = stopping.wait_for(|&stop| stop) => {}
            }
        });
        Ok(Self { address, stop })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Stops accepting, and lets the requests in flight end.
    pub async fn shut_down(&self, within: Duration) {
        self.stop.send_replace(true);
        if timeout(within, self.stop.closed()).await.is_err() {
            tracing::warn!(address = %self.address, "stopping with requests still in flight");
        }
    }
}

/// Without a handler, the connection is one too many and gets a single refusal.
async fn serve<H: Handler>(
    stream: std::net::TcpStream,
    address: SocketAddr,
    limits: ServerLimits,
    handler: Option<Arc<H>>,
    mut stopping: watch::Receiver<bool>,
) -> Result<(), crate::BoxError> {
    let mut stream = TcpStream::from_std(stream)?;
    let ip = HeaderValue::try_from(address.ip().to_canonical().to_string())?;
    let caller = Caller { address, ip, trusted: AtomicBool::new(false) };
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(match &handler {
            Some(handler) => handler.handle(request, &caller).await,
            None => too_many_connections(),
        })
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).writev(false).max_header_size(limits.header_bytes);
    builder.header_read_timeout(match handler {
        Some(_) => limits.header_timeout,
        None => REFUSED_HEADER_TIMEOUT,
    });
    if let Some(count) = limits.header_count {
        builder.max_headers(count);
    }
    let ended = {
        let mut connection = pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
        tokio::select! {
            biased;
            ended = &mut connection => ended,
            _ = async { stopping.wait_for(|&stop| stop).await.is_ok() } => {
                connection.as_mut().graceful_shutdown();
                return Ok(connection.await?);
            }
        }
    };
    // Closing with input unread resets the connection, and the client would lose our refusal.
    if ended.as_ref().err().is_none_or(hyper::Error::is_parse) {
        let mut unread = stream.take(LINGER_BYTES);
        let _ = timeout(LINGER, tokio::io::copy(&mut unread, &mut tokio::io::sink())).await;
    }
    Ok(ended?)
}

fn too_many_connections() -> Response<Body> {
    let mut response = Failure::unavailable("too many connections").into_response();
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}
