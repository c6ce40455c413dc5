//! An HTTP server on a free loopback port, answering from a closure.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

pub struct Mock {
    pub address: String,
    _stop: oneshot::Sender<()>,
}

pub fn reply(status: u16, headers: &[(&str, &str)], body: &str) -> Option<Response<String>> {
    let head = Response::builder().status(status);
    headers
        .iter()
        .fold(head, |head, &(name, value)| head.header(name, value))
        .body(body.into())
        .ok()
}

/// When `answer` gives `None`, the connection breaks.
pub fn serve(
    answer: impl FnMut(Request<Bytes>) -> Option<Response<String>> + Send + 'static,
) -> Mock {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let answer = Arc::new(Mutex::new(answer));
    let service = service_fn(move |request: Request<hyper::body::Incoming>| {
        let answer = answer.clone();
        async move {
            let (head, body) = request.into_parts();
            let request = Request::from_parts(head, body.collect().await?.to_bytes());
            let reply = answer.lock().unwrap()(request).ok_or(anyhow::anyhow!("planted break"))?;
            anyhow::Ok(reply.map(Full::<Bytes>::from))
        }
    });
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let stream = TokioIo::new(stream);
            tokio::spawn(http1::Builder::new().serve_connection(stream, service.clone()));
        }
    });
    let (stop, stopped) = oneshot::channel();
    std::thread::spawn(move || runtime.block_on(stopped));
    Mock { address, _stop: stop }
}
