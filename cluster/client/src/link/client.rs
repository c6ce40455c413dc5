//! The calling end of links.

use std::collections::HashMap;
use std::convert::Infallible;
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
use tokio::sync::{Notify, oneshot};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::frame::{self, CLOSING, Content};
use super::outgoing::Outgoing;
use crate::deadline::CHECK_EVERY;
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

    /// The calling thread's next link in turn, unless it lacks one.
    pub fn ready(&self) -> Option<Arc<Link>> {
        self.pick(ServingThreads::own(&self.by_thread))
    }

    /// Whether the calling thread shares its links, as all but the serving threads do.
    pub fn are_shared(&self) -> bool {
        let own = ServingThreads::own(&self.by_thread);
        self.by_thread.last().is_some_and(|shared| std::ptr::eq(own, shared))
    }

    /// Opens a link, unless the calling thread has all of its own by then.
    pub async fn connect(&self) -> Result<Arc<Link>, BoxError> {
        let added = timeout(CONNECT_TIMEOUT, self.add(ServingThreads::own(&self.by_thread))).await;
        let added = added.unwrap_or_else(|_| Err("connecting timed out".into()));
        self.log.lock().note(added.as_ref());
        added
    }

    /// Opens those that the calling thread lacks. One that fails is left to the first request.
    pub async fn open(&self) {
        let mut tries = 0;
        while tries < self.per_thread.load(Ordering::Relaxed) && self.connect().await.is_ok() {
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
    has_waiters: Notify,
}

type Waiting = HashMap<u64, oneshot::Sender<Wakeup>, foldhash::fast::RandomState>;

enum Wakeup {
    Reply(Bytes),
    /// It is time to check the deadline. The next wakeup comes by this channel.
    Tick(oneshot::Receiver<Wakeup>),
}

/// A request that has been handed to a link.
pub struct Sent<'a> {
    shared: &'a Shared,
    id: u64,
    wakeup: oneshot::Receiver<Wakeup>,
    is_answered: bool,
}

impl Link {
    fn start(stream: Stream) -> Self {
        let shared = Arc::new(Shared {
            outgoing: Outgoing::default(),
            next_id: AtomicU64::new(CLOSING + 1),
            waiting: Mutex::new(Some(Waiting::default())),
            has_waiters: Notify::new(),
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
                never = driven.tick() => match never {},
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
        let sent = Sent { shared, id, wakeup: shared.start_waiting(id), is_answered: false };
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
                let _ = replier.send(Wakeup::Reply(frame));
            }
        }
        Ok(())
    }

    /// One timer for the link costs far less than one for each request. An idle link has none.
    async fn tick(&self) -> Infallible {
        loop {
            sleep(CHECK_EVERY).await;
            let mut is_idle = true;
            for waiter in self.waiting.lock().iter_mut().flat_map(Waiting::values_mut) {
                let (next, wakeup) = oneshot::channel();
                let _ = std::mem::replace(waiter, next).send(Wakeup::Tick(wakeup));
                is_idle = false;
            }
            if is_idle {
                self.has_waiters.notified().await;
            }
        }
    }

    fn start_waiting(&self, id: u64) -> oneshot::Receiver<Wakeup> {
        let (waiter, wakeup) = oneshot::channel();
        if let Some(waiting) = &mut *self.waiting.lock() {
            if waiting.is_empty() {
                self.has_waiters.notify_one();
            }
            waiting.insert(id, waiter);
        }
        wakeup
    }

    fn stop_waiting(&self, id: u64) -> Option<oneshot::Sender<Wakeup>> {
        self.waiting.lock().as_mut()?.remove(&id)
    }
}

impl Sent<'_> {
    /// Asks `is_overdue` at each of the link's ticks, and returns `None` once it says so.
    pub async fn reply(
        mut self,
        mut is_overdue: impl FnMut() -> bool,
    ) -> Result<Option<(response::Parts, Content)>, BoxError> {
        let frame = loop {
            match (&mut self.wakeup).await.map_err(|_| "it closed before the reply")? {
                Wakeup::Reply(frame) => break frame,
                // The reply may have come since the tick.
                Wakeup::Tick(next) if next.is_empty() && is_overdue() => return Ok(None),
                Wakeup::Tick(next) => self.wakeup = next,
            }
        };
        self.is_answered = true;
        Ok(Some(frame::read_response(frame).ok_or_else(frame::malformed)?))
    }
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            self.shared.stop_waiting(self.id);
        }
    }
}

#[cfg(test)]
mod tests {
    use hyper::{Request, Response};
    use tokio::io::AsyncWriteExt;
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);

    async fn link_to_silent_node() -> (Link, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let caller = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        (Link::start(Stream::Plain(caller)), listener.accept().await.unwrap().0)
    }

    fn send(link: &Link) -> Sent<'_> {
        link.send(&Request::new(()).into_parts().0, &[], b"").unwrap()
    }

    async fn wait_until(holds: impl Fn() -> bool) {
        let started = tokio::time::Instant::now();
        while !holds() {
            assert!(started.elapsed() < PATIENCE);
            sleep(CHECK_EVERY / 10).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_checks_its_deadline_at_each_tick_also_after_the_link_was_idle() {
        let (link, _node) = link_to_silent_node().await;
        for _ in 0..2 {
            let (sent_at, mut checks) = (tokio::time::Instant::now(), 0);
            let reply = send(&link).reply(|| {
                checks += 1;
                checks == 3
            });
            assert!(timeout(PATIENCE, reply).await.unwrap().unwrap().is_none());
            assert_eq!(sent_at.elapsed(), CHECK_EVERY * 3);
            assert!(link.shared.waiting.lock().as_ref().unwrap().is_empty());
            // A link that ticked on while idle would now be half a tick ahead.
            sleep(CHECK_EVERY * 11 / 2).await;
        }
    }

    #[tokio::test]
    async fn a_reply_that_has_come_is_taken_even_if_an_unread_tick_finds_it_overdue() {
        let (link, mut node) = link_to_silent_node().await;
        let (sent, mut frame) = (send(&link), Vec::new());
        wait_until(|| !sent.wakeup.is_empty()).await;
        let content = Content::Whole("late".into());
        frame::write_response(&mut frame, sent.id, &Response::new(()).into_parts().0, &content);
        node.write_all(&frame).await.unwrap();
        wait_until(|| link.shared.waiting.lock().as_ref().unwrap().is_empty()).await;
        let reply = sent.reply(|| true).await.unwrap();
        assert!(matches!(reply, Some((_, Content::Whole(body))) if body == "late"));
    }
}
