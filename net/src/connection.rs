//! One accepted HTTP connection, from its first request to its close or its upgrade to a link.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::handshake::Handshake;
use crate::link::{self, LinkServer, Parked};
use crate::{Body, BoxError, Caller, Failure, Handler, ServerLimits, Workers, headers};

const REFUSED_HEADER_TIMEOUT: Duration = Duration::from_secs(1);
const LINGER: Duration = Duration::from_secs(1);
const LINGER_BYTES: u64 = 16 << 20;

/// What all of a listener's connections share.
pub(crate) struct Service<H> {
    pub handler: Arc<H>,
    pub limits: ServerLimits,
    pub parked: Arc<Parked>,
    /// Links are few and carry most of the load, so they are dealt out apart.
    pub link_workers: Workers,
}

pub(crate) struct Connection<H> {
    service: Arc<Service<H>>,
    caller: Caller,
    /// It gets a single refusal.
    is_one_too_many: bool,
    is_trusted: AtomicBool,
    becomes_link: AtomicBool,
}

impl<H: Handler> Connection<H> {
    pub fn new(service: Arc<Service<H>>, peer: SocketAddr, is_one_too_many: bool) -> Self {
        let ip = HeaderValue::try_from(peer.ip().to_canonical().to_string());
        Self {
            service,
            caller: Caller { ip: ip.expect("an address is printable ASCII") },
            is_one_too_many,
            is_trusted: AtomicBool::new(false),
            becomes_link: AtomicBool::new(false),
        }
    }

    pub async fn serve(
        self,
        stream: std::net::TcpStream,
        mut stopping: watch::Receiver<bool>,
    ) -> Result<(), BoxError> {
        let mut stream = TcpStream::from_std(stream)?;
        let ended = {
            let service = service_fn(|request| self.answer(request));
            let mut connection =
                pin!(self.builder().serve_connection(TokioIo::new(&mut stream), service));
            tokio::select! {
                biased;
                ended = &mut connection => ended,
                _ = async { stopping.wait_for(|&stop| stop).await.is_ok() } => {
                    connection.as_mut().graceful_shutdown();
                    return Ok(connection.await?);
                }
            }
        };
        if self.becomes_link.into_inner() {
            let Service { handler, parked, link_workers, .. } = &*self.service;
            let server = LinkServer {
                handler: handler.clone(),
                caller: self.caller,
                parked: parked.clone(),
            };
            let stream = stream.into_std()?;
            link_workers
                .next()
                .spawn(async move { server.serve(TcpStream::from_std(stream)?, stopping).await });
        } else if ended.as_ref().err().is_none_or(hyper::Error::is_parse) {
            // Closing with input unread resets the connection, and the client would lose our refusal.
            let mut unread = stream.take(LINGER_BYTES);
            let _ = timeout(LINGER, tokio::io::copy(&mut unread, &mut tokio::io::sink())).await;
        }
        Ok(ended?)
    }

    fn builder(&self) -> http1::Builder {
        let limits = &self.service.limits;
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).writev(false).max_header_size(limits.header_bytes);
        builder.header_read_timeout(match self.is_one_too_many {
            true => REFUSED_HEADER_TIMEOUT,
            false => limits.header_timeout,
        });
        if let Some(count) = limits.header_count {
            builder.max_headers(count);
        }
        builder
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        let Service { handler, limits, parked, .. } = &*self.service;
        if self.is_one_too_many {
            return Ok(too_many_connections());
        }
        if let Some(handshake) = handler.handshake() {
            if !self.is_trusted.load(Ordering::Relaxed) {
                return Ok(self
                    .greet(handshake, request.headers())
                    .unwrap_or_else(Failure::into_response));
            }
            if let Some(number) = request.headers().get(headers::PARKED) {
                return Ok(parked.fetch(number));
            }
        }
        Ok(handler
            .handle(request.map(|body| Body::relayed(body, limits.stall)), &self.caller)
            .await)
    }

    fn greet(
        &self,
        handshake: &Handshake,
        greeting: &HeaderMap,
    ) -> Result<Response<Body>, Failure> {
        let mut reply = handshake.answer(greeting)?;
        self.is_trusted.store(true, Ordering::Relaxed);
        if greeting.get(header::UPGRADE).is_some_and(|protocol| protocol == link::PROTOCOL) {
            self.becomes_link.store(true, Ordering::Relaxed);
            *reply.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
            headers::upgrade_to_link(reply.headers_mut());
            reply.headers_mut().insert(headers::THREADS, self.service.link_workers.count().into());
        }
        Ok(reply)
    }
}

fn too_many_connections() -> Response<Body> {
    let mut response = Failure::unavailable("too many connections").into_response();
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}
