//! The calling end of one link.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use hyper::Response;
use hyper::http::request;
use parking_lot::Mutex;
use roost_http::{Body, BoxError, Field};
use roost_tls::Stream;
use tokio::io::ReadHalf;
use tokio::sync::{Notify, oneshot};
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::download::{Download, Inbox};
use super::frame::{self, Frame, Kind};
use super::outgoing::Outgoing;
use crate::deadline::CHECK_EVERY;

pub struct Link {
    shared: Arc<Shared>,
    driver: AbortHandle,
}

#[derive(Default)]
struct Shared {
    outgoing: Outgoing,
    calls: Mutex<Calls>,
    has_waiters: Notify,
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    waiting: ById<oneshot::Sender<Wakeup>>,
    /// The responses whose bodies are still coming.
    streaming: ById<Arc<Inbox>>,
    /// The node has asked for no more requests, or the connection has ended.
    is_closing: bool,
}

type ById<T> = HashMap<u64, T, foldhash::fast::RandomState>;

enum Wakeup {
    /// A response, and where its body arrives unless it is whole.
    Reply(Bytes, Option<Arc<Inbox>>),
    /// It is time to check the deadline. The next wakeup comes by this channel.
    Tick(oneshot::Receiver<Wakeup>),
}

/// A request that has been handed to a link.
pub struct Sent<'a> {
    link: &'a Arc<Link>,
    id: u64,
    wakeup: oneshot::Receiver<Wakeup>,
    is_answered: bool,
}

impl Link {
    pub fn start(stream: Stream) -> Self {
        let shared = Arc::new(Shared::default());
        let driven = Driven(shared.clone());
        let driver = tokio::spawn(async move {
            let Driven(driven) = &driven;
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
        });
        Self { shared, driver: driver.abort_handle() }
    }

    pub fn takes_requests(&self) -> bool {
        !self.shared.calls.lock().is_closing
    }

    /// The error says why nothing was sent.
    pub fn send<'a>(
        self: &'a Arc<Self>,
        head: &request::Parts,
        added: [&[Field]; 2],
        body: &[u8],
    ) -> Result<Sent<'a>, BoxError> {
        const CLOSED: &str = "the connection has closed";
        let shared = &*self.shared;
        if shared.outgoing.is_full() {
            return Err("it is not reading its requests".into());
        }
        let (id, wakeup) = shared.start_waiting().ok_or(CLOSED)?;
        let sent = Sent { link: self, id, wakeup, is_answered: false };
        match shared.outgoing.add(|out| frame::write_request(out, id, head, added, body)) {
            true => Ok(sent),
            false => Err(CLOSED.into()),
        }
    }

    /// Lets the node send `bytes` more of a body.
    pub fn give_credit(&self, id: u64, bytes: u32) {
        let write = |out: &mut _| frame::write_frame(out, id, Kind::Credit, |it| it.put_u32(bytes));
        self.shared.outgoing.add(write);
    }

    /// Nobody wants the reply any more. The node still works its request to the end.
    pub fn abandon(&self, id: u64) {
        let mut calls = self.shared.calls.lock();
        calls.waiting.remove(&id);
        if calls.streaming.remove(&id).is_some() {
            self.shared.cancel(id);
        }
        self.shared.close_if_done(&calls);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// Fails all calls when the link's task ends, also if it ends with its runtime.
struct Driven(Arc<Shared>);

impl Drop for Driven {
    fn drop(&mut self) {
        let mut calls = self.0.calls.lock();
        calls.is_closing = true;
        calls.waiting.clear();
        calls.streaming.drain().for_each(|(_, inbox)| inbox.end(None));
        self.0.outgoing.close();
    }
}

impl Shared {
    async fn hand_out_replies(&self, mut reader: ReadHalf<Stream>) -> io::Result<()> {
        let mut input = BytesMut::new();
        while let Some(frame) = frame::read_frame(&mut reader, &mut input).await? {
            self.hand_out(frame).ok_or_else(frame::malformed)?;
        }
        Ok(())
    }

    fn hand_out(&self, Frame { id, kind, mut content }: Frame) -> Option<()> {
        let mut calls = self.calls.lock();
        match kind {
            Kind::Response | Kind::Head => match calls.waiting.remove(&id) {
                Some(waiter) => {
                    let inbox = (kind == Kind::Head).then(Arc::<Inbox>::default);
                    calls.streaming.extend(inbox.clone().map(|inbox| (id, inbox)));
                    let _ = waiter.send(Wakeup::Reply(content, inbox));
                }
                None if kind == Kind::Head => self.cancel(id),
                None => {}
            },
            Kind::Data => {
                let inbox = calls.streaming.get(&id);
                inbox.is_none_or(|inbox| inbox.add(&content)).then_some(())?;
            }
            Kind::End | Kind::Broken => {
                if let Some(inbox) = calls.streaming.remove(&id) {
                    inbox.end(frame::take_headers(&mut content).filter(|_| kind == Kind::End));
                }
            }
            Kind::Closing => calls.is_closing = true,
            Kind::Request | Kind::Credit | Kind::Cancel => return None,
        }
        self.close_if_done(&calls);
        Some(())
    }

    fn cancel(&self, id: u64) {
        self.outgoing.add(|out| frame::write_frame(out, id, Kind::Cancel, |_| {}));
    }

    /// Our half stays open for as long as a body may need credit.
    fn close_if_done(&self, calls: &Calls) {
        if calls.is_closing && calls.waiting.is_empty() && calls.streaming.is_empty() {
            self.outgoing.close();
        }
    }

    /// One timer for the link costs far less than one for each request. An idle link has none.
    async fn tick(&self) -> Infallible {
        loop {
            sleep(CHECK_EVERY).await;
            let mut is_idle = true;
            for waiter in self.calls.lock().waiting.values_mut() {
                let (next, wakeup) = oneshot::channel();
                let _ = std::mem::replace(waiter, next).send(Wakeup::Tick(wakeup));
                is_idle = false;
            }
            if is_idle {
                self.has_waiters.notified().await;
            }
        }
    }

    fn start_waiting(&self) -> Option<(u64, oneshot::Receiver<Wakeup>)> {
        let ((waiter, wakeup), mut calls) = (oneshot::channel(), self.calls.lock());
        if calls.is_closing {
            return None;
        }
        if calls.waiting.is_empty() {
            self.has_waiters.notify_one();
        }
        calls.last_id += 1;
        let id = calls.last_id;
        calls.waiting.insert(id, waiter);
        Some((id, wakeup))
    }
}

impl Sent<'_> {
    /// Asks `is_overdue` at each of the link's ticks, and returns `None` once it says so. A body
    /// that streams fails after `max_silence`.
    pub async fn reply(
        mut self,
        max_silence: Duration,
        mut is_overdue: impl FnMut() -> bool,
    ) -> Result<Option<Response<Body>>, BoxError> {
        let (content, inbox) = loop {
            match (&mut self.wakeup).await.map_err(|_| "it closed before the reply")? {
                Wakeup::Reply(content, inbox) => break (content, inbox),
                // The reply may have come since the tick.
                Wakeup::Tick(next) if next.is_empty() && is_overdue() => return Ok(None),
                Wakeup::Tick(next) => self.wakeup = next,
            }
        };
        let (head, rest) = frame::read_response(content).ok_or_else(frame::malformed)?;
        self.is_answered = true;
        let body = match inbox {
            None => Body::whole(rest),
            Some(inbox) => {
                let length = frame::read_length(rest);
                let download = Download::new(self.link.clone(), self.id, inbox, length);
                Body::relayed_from(download, max_silence)
            }
        };
        Ok(Some(Response::from_parts(head, body)))
    }
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            self.link.abandon(self.id);
        }
    }
}

#[cfg(test)]
mod tests {
    use hyper::Request;
    use tokio::io::AsyncWriteExt;
    use tokio::net::{TcpListener, TcpStream};
    use tokio::time::timeout;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(30);

    async fn link_to_silent_node() -> (Arc<Link>, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let caller = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        (Link::start(Stream::Plain(caller)).into(), listener.accept().await.unwrap().0)
    }

    fn send(link: &Arc<Link>) -> Sent<'_> {
        link.send(&Request::new(()).into_parts().0, [&[]; 2], b"").unwrap()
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
            let reply = send(&link).reply(PATIENCE, || {
                checks += 1;
                checks == 3
            });
            assert!(timeout(PATIENCE, reply).await.unwrap().unwrap().is_none());
            assert_eq!(sent_at.elapsed(), CHECK_EVERY * 3);
            assert!(link.shared.calls.lock().waiting.is_empty());
            // A link that ticked on while idle would now be half a tick ahead.
            sleep(CHECK_EVERY * 11 / 2).await;
        }
    }

    #[tokio::test]
    async fn a_reply_that_has_come_is_taken_even_if_an_unread_tick_finds_it_overdue() {
        let (link, mut node) = link_to_silent_node().await;
        let (sent, mut frame) = (send(&link), Vec::new());
        wait_until(|| !sent.wakeup.is_empty()).await;
        frame::write_response(&mut frame, sent.id, &Response::new(()).into_parts().0, b"late");
        node.write_all(&frame).await.unwrap();
        wait_until(|| link.shared.calls.lock().waiting.is_empty()).await;
        let reply = sent.reply(PATIENCE, || true).await.unwrap();
        assert_eq!(reply.unwrap().into_body().into_whole(9).ok().unwrap(), "late");
    }
}
