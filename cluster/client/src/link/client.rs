//! The calling end of links.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use bytes::{Bytes, BytesMut};
use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use hyper::client::conn::http1;
use hyper::http::{request, response};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use roost_failure::LogLimiter;
use roost_http::{BoxError, CONNECT_TIMEOUT, ServingThreads};
use roost_tls::{Connector, Stream};
use tokio::io::ReadHalf;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::frame::{self, CLOSING, Content};
use super::outgoing::Outgoing;
use crate::handshake::Handshake;
use crate::{Field, headers};

/// The links to one node. Each thread has its own, and enough of them to keep the node's busy.
pub struct Links {
    address: String,
    handshake: Handshake,
    tls: Option<Connector>,
    by_thread: Box<[ThreadLinks]>,
    per_thread: AtomicUsize,
    log: Mutex<LogLimiter>,
}

#[derive(Default)]
struct ThreadLinks {
    links: Mutex<Vec<Arc<Link>>>,
    turn: AtomicUsize,
    connecting: tokio::sync::Mutex<()>,
}

impl Links {
    pub fn new(
        address: &str,
        handshake: Handshake,
        tls: Option<Connector>,
        threads: usize,
    ) -> Self {
        let by_thread = (0..=threads).map(|_| ThreadLinks::default()).collect();
        let log = LogLimiter::new(format!("reach the node at {address}")).into();
        Self { address: address.into(), handshake, tls, by_thread, per_thread: 1.into(), log }
    }

    pub async fn get(&self) -> Result<Arc<Link>, BoxError> {
        let own = ServingThreads::own(&self.by_thread);
        if let Some(link) = self.pick(own) {
            return Ok(link);
        }
        let added = tokio::time::timeout(CONNECT_TIMEOUT, self.add(own)).await;
        let added = added.unwrap_or_else(|_| Err("connecting timed out".into()));
        self.log.lock().note(added.as_ref());
        added
    }

    /// Opens those that the calling thread lacks. One that fails is left to the first request.
    pub async fn open(&self) {
        let mut tries = 0;
        while tries < self.per_thread.load(Ordering::Relaxed) && self.get().await.is_ok() {
            tries += 1;
        }
    }

    fn pick(&self, own: &ThreadLinks) -> Option<Arc<Link>> {
        let mut links = own.links.lock();
        links.retain(|link| !link.shared.outgoing.is_closed());
        let turn = own.turn.fetch_add(1, Ordering::Relaxed);
        let is_complete = links.len() >= self.per_thread.load(Ordering::Relaxed);
        is_complete.then(|| links[turn % links.len()].clone())
    }

    fn add<'a>(&'a self, own: &'a ThreadLinks) -> BoxFuture<'a, Result<Arc<Link>, BoxError>> {
        Box::pin(async move {
            let _connecting = own.connecting.lock().await;
            if let Some(link) = self.pick(own) {
                return Ok(link);
            }
            let mut stream = roost_tls::connect(&self.address, self.tls.as_ref()).await?;
            super::detect_dead_peer(stream.tcp())?;
            let node_threads = self.upgrade(&mut stream).await?;
            self.per_thread
                .store(node_threads.div_ceil(self.by_thread.len() - 1).max(1), Ordering::Relaxed);
            let link = Arc::new(Link::start(stream));
            own.links.lock().push(link.clone());
            Ok(link)
        })
    }

    /// Returns how many serving threads the node has.
    async fn upgrade(&self, stream: &mut Stream) -> Result<usize, BoxError> {
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let (mut greeting, nonce) = self.handshake.greeting();
        headers::upgrade_to(super::PROTOCOL, greeting.headers_mut());
        let replied = sender.send_request(greeting);
        drop(sender);
        let checked = async {
            let reply = replied.await?;
            self.handshake.check_node(&reply, &nonce)?;
            Ok::<_, BoxError>(reply)
        };
        let (reply, parts) =
            tokio::try_join!(biased; checked, connection.without_shutdown().err_into())?;
        let threads = reply.headers().get(headers::THREADS).filter(|_| parts.read_buf.is_empty());
        let threads = threads.and_then(|threads| threads.to_str().ok()?.parse().ok());
        Ok(threads.ok_or("it takes no link")?)
    }
}

pub struct Link {
    shared: Arc<Shared>,
    driver: AbortHandle,
}

struct Shared {
    outgoing: Outgoing,
    next_id: AtomicU64,
    /// `None` once the connection has ended.
    waiting: Mutex<Option<Waiting>>,
}

type Waiting = HashMap<u64, oneshot::Sender<Bytes>, foldhash::fast::RandomState>;

/// A request that has been handed to a link.
pub struct Sent<'a> {
    shared: &'a Shared,
    id: u64,
    reply: oneshot::Receiver<Bytes>,
    is_answered: bool,
}

impl Link {
    fn start(stream: Stream) -> Self {
        let shared = Arc::new(Shared {
            outgoing: Outgoing::default(),
            next_id: AtomicU64::new(CLOSING + 1),
            waiting: Mutex::new(Some(Waiting::default())),
        });
        let driven = shared.clone();
        let driver = tokio::spawn(async move {
            let (reader, writer) = tokio::io::split(stream);
            let writing = async {
                driven.outgoing.write_to(writer).await?;
                std::future::pending().await
            };
            let ended = tokio::select! {
                biased;
                ended = driven.hand_out_replies(reader) => ended,
                failed = writing => failed,
            };
            if let Err(error) = ended {
                tracing::debug!(%error, "a link broke");
            }
            driven.outgoing.close();
            *driven.waiting.lock() = None;
        });
        Self { shared, driver: driver.abort_handle() }
    }

    /// The error says why nothing was sent.
    pub fn send(
        &self,
        head: &request::Parts,
        added: &[Field],
        body: &[u8],
    ) -> Result<Sent<'_>, BoxError> {
        let shared = &*self.shared;
        if shared.outgoing.is_full() {
            return Err("it is not reading its requests".into());
        }
        let id = shared.next_id.fetch_add(1, Ordering::Relaxed);
        let (replier, reply) = oneshot::channel();
        shared.waiting.lock().as_mut().map(|waiting| waiting.insert(id, replier));
        let sent = Sent { shared, id, reply, is_answered: false };
        match shared.outgoing.add(|out| frame::write_request(out, id, head, added, body)) {
            true => Ok(sent),
            false => Err("the connection has closed".into()),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Shared {
    async fn hand_out_replies(&self, mut reader: ReadHalf<Stream>) -> io::Result<()> {
        let mut input = BytesMut::new();
        while let Some((id, frame)) = frame::read_frame(&mut reader, &mut input).await? {
            if id == CLOSING {
                self.outgoing.close();
            } else if let Some(replier) = self.stop_waiting(id) {
                let _ = replier.send(frame);
            }
        }
        Ok(())
    }

    fn stop_waiting(&self, id: u64) -> Option<oneshot::Sender<Bytes>> {
        self.waiting.lock().as_mut()?.remove(&id)
    }
}

impl Sent<'_> {
    pub async fn reply(mut self) -> Result<(response::Parts, Content), BoxError> {
        let frame = (&mut self.reply).await.map_err(|_| "it closed before the reply")?;
        self.is_answered = true;
        Ok(frame::read_response(frame).ok_or_else(frame::malformed)?)
    }
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            self.shared.stop_waiting(self.id);
        }
    }
}
