//! A minimal HTTP server, which is HAProxy's backend in the router row and the baseline of the bid
//! row. It answers all requests as a node answers `GET /_roost/count`.

use anyhow::Result;
use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, COOKIE};
use hyper::{Request, Response};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::launch::{accept_all, serve_http};
use crate::runtime::block_on;

/// The server runs on a thread of its own until this is dropped.
pub struct StubServer {
    pub address: String,
    _stop: oneshot::Sender<()>,
}

impl StubServer {
    pub fn start() -> Result<Self> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let (address, (stop, stopped)) = (listener.local_addr()?.to_string(), oneshot::channel());
        std::thread::Builder::new().spawn(move || {
            block_on(async {
                let serve =
                    |stream| serve_http(stream, Box::new(|request| answer(request).boxed()));
                let _accepting = accept_all(TcpListener::from_std(listener)?, Box::new(serve));
                Ok(stopped.await)
            })
        })?;
        Ok(Self { address, _stop: stop })
    }
}

async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    // An unread body would close the connection.
    let _ = body.collect().await;
    let cookie = head.headers.get(COOKIE).and_then(|value| value.to_str().ok());
    let user = cookie.and_then(|cookie| cookie.split_once('=')).unwrap_or_default().1;
    let response = Response::builder()
        .header(CONTENT_TYPE, "application/json")
        .header(CACHE_CONTROL, "no-store")
        .header("x-roost-node", "node-1");
    Ok(response
        .body(format!("{{\"user\":\"{user}\",\"count\":0,\"node\":\"node-1\"}}\n").into())?)
}
