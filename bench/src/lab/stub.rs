//! A minimal HTTP server, which is HAProxy's backend in the router row and the baseline of the bid
//! row. It answers all requests as a node answers `GET /_roost/count`.

use anyhow::Result;
use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, COOKIE};
use hyper::{Request, Response};

use crate::launch::{Listener, serve_http};

pub fn stub_server() -> Result<Listener> {
    Listener::start(Box::new(|stream| serve_http(stream, Box::new(|it| answer(it).boxed()))))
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
