//! The external app that the nodes proxy to. It reads a key, then writes it: with `noreply` if
//! it is the user's own, and else with a reply.
//!
//! `GET`, `PUT` and `DELETE /keys/OWNER/NAME/SERIAL` all answer with the value that they found. A `PUT`
//! stores its serial number. [Plain keys](super::plain::route) have a route of their own.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::Full;
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use memcache_async::ascii::Protocol;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::{TcpListener, UnixStream};
use tokio::task::JoinSet;

use super::plain::route::{self, Answer};
use crate::launch::{Pending, STEP_TIMEOUT, accept_all, serve_http};
use crate::memcached::ask_line;

/// The longest pause between the read and the write, which lets faults fall between them.
const MAX_WORK_MS: u64 = 4;

/// Each user's latest request: its serial number, and the node that it came through.
#[derive(Default)]
pub struct Arrivals(Mutex<HashMap<String, (u64, String)>>);

impl Arrivals {
    pub fn node_of(&self, user: &str, serial: u64) -> Option<String> {
        self.0.lock().get(user).filter(|latest| latest.0 == serial).map(|latest| latest.1.clone())
    }
}

pub struct App {
    pub address: String,
    pub arrivals: Arc<Arrivals>,
    _accepting: JoinSet<()>,
}

impl App {
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, arrivals) = (listener.local_addr()?.to_string(), Arc::<Arrivals>::default());
        let shared = arrivals.clone();
        let serve = move |stream| {
            let session = Arc::new(Session { arrivals: shared.clone(), store: Mutex::default() });
            serve_http(stream, Box::new(move |it| session.clone().respond(it.into_parts().0)))
        };
        let accepting = accept_all(listener, Box::new(serve));
        Ok(Self { address, arrivals, _accepting: accepting })
    }
}

/// An HTTP connection comes from one node, so it keeps one connection to that node's store.
struct Session {
    arrivals: Arc<Arrivals>,
    store: Mutex<Option<UnixStream>>,
}

impl Session {
    /// Spawns the work at once, so that it goes on if the caller hangs up, as in most apps.
    fn respond(self: Arc<Self>, request: Parts) -> Pending<Response<Full<Bytes>>> {
        let work = async move { tokio::time::timeout(STEP_TIMEOUT, self.answer(request)).await? };
        let response = tokio::spawn(work).map(|ended| {
            let (status, body) = match ended.unwrap_or_else(|error| Err(error.into())) {
                Ok(body) => (StatusCode::OK, body),
                Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("app: {error:#}")),
            };
            Ok(Response::builder().status(status).body(body.into())?)
        });
        response.boxed()
    }

    async fn answer(&self, request: Parts) -> Result<String> {
        let header = |name: &'static str| {
            let value = request.headers.get(name).with_context(|| format!("no {name} header"))?;
            anyhow::Ok(str::from_utf8(value.as_bytes())?)
        };
        let (user, socket) = (header("x-roost-user")?, Path::new(header("x-roost-socket")?));
        let node = socket.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let idle = self.store.lock().take();
        let mut stream = match idle {
            Some(stream) => stream,
            None => UnixStream::connect(socket).await?,
        };
        let body = match request.uri.path().split('/').collect::<Vec<_>>()[..] {
            ["", "keys", owner, name, serial] => {
                self.arrivals.0.lock().insert(user.into(), (serial.parse()?, node.clone()));
                let (key, is_own) = (format!("{{{owner}}}:{name}"), owner == user);
                let value = swap(&mut stream, &request.method, &key, serial, is_own).await?;
                json!({"user": user, "node": node, "value": value})
            }
            ["", "plain", key, ref command @ ..] => {
                json!(Answer { node, reply: route::run(&mut stream, key, command).await? })
            }
            _ => bail!("no such route"),
        };
        *self.store.lock() = Some(stream);
        Ok(body.to_string())
    }
}

/// Reads a user's key and then, unless the method is `GET`, writes it. It returns what it read.
async fn swap(
    stream: &mut UnixStream,
    method: &Method,
    key: &str,
    new: &str,
    is_own: bool,
) -> Result<Option<String>> {
    let mut store = Protocol::new(&mut *stream);
    let value = match store.get(key).await {
        Ok(value) => Some(String::from_utf8_lossy(&value).into_owned()),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    if method != Method::GET {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..=MAX_WORK_MS))).await;
    }
    match *method {
        Method::PUT if is_own => store.set(key, new.as_bytes(), 0).await?,
        // A refused `noreply` write to another user's key would fail other users' requests too.
        Method::PUT => {
            let request = format!("set {key} 0 0 {}\r\n{new}\r\n", new.len());
            let reply = ask_line(stream, &request).await?;
            ensure!(reply == "STORED", "the store answered {reply:?}");
        }
        Method::DELETE => store.delete(key).await?,
        _ => {}
    }
    Ok(value)
}
