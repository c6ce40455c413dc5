//! Servers inside the harness. Handlers are trait objects, so hyper's server is compiled once.

use anyhow::Result;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::wait::POLL;
use crate::runtime::block_on;

pub type Pending<T> = BoxFuture<'static, Result<T>>;
type Handler = dyn Fn(Request<Incoming>) -> Pending<Response<Full<Bytes>>> + Send + Sync;

/// Serves each connection in a task of its own. All of them end when the result is dropped.
pub fn accept_all(
    listener: TcpListener,
    serve: Box<dyn Fn(TcpStream) -> Pending<()> + Send>,
) -> JoinSet<()> {
    let mut accepting = JoinSet::new();
    accepting.spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok((stream, _)) if stream.set_nodelay(true).is_ok() => {
                    connections.spawn(serve(stream));
                }
                _ => tokio::time::sleep(POLL).await,
            }
            // Faults break connections on purpose, so their errors are ignored.
            while connections.try_join_next().is_some() {}
        }
    });
    accepting
}

/// A loopback port that a thread of its own serves, until this is dropped.
pub struct Listener {
    pub address: String,
    _stop: oneshot::Sender<()>,
}

impl Listener {
    pub fn start(serve: Box<dyn Fn(TcpStream) -> Pending<()> + Send>) -> Result<Self> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let (address, (stop, stopped)) = (listener.local_addr()?.to_string(), oneshot::channel());
        std::thread::Builder::new().spawn(move || {
            block_on(async {
                let _accepting = accept_all(TcpListener::from_std(listener)?, serve);
                Ok(stopped.await)
            })
        })?;
        Ok(Self { address, _stop: stop })
    }
}

/// Serves HTTP/1.1 on one connection. An error from `handle` closes the connection.
pub fn serve_http(stream: TcpStream, handle: Box<Handler>) -> Pending<()> {
    let connection =
        http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(handle));
    async { Ok(connection.await?) }.boxed()
}
