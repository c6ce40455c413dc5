//! One node, as a caller reaches it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use hyper::http::request::Parts;
use hyper::{HeaderMap, Request, Response, header};
use roost_http::{Body, BoxError, Field, Payload, Pool, RunToEnd, SendError};
use roost_model::Member;
use tokio::time::{Instant, timeout_at};

use crate::deadline::Deadline;
use crate::link::{Links, MAX_BODY_BYTES};
use crate::{NodeService, headers};

/// Nodes keep an idle connection for twice this, so the caller is always the one to close it.
pub(crate) const MAX_IDLE: Duration = Duration::from_secs(60);

/// A request that can be offered to one node after another.
#[derive(Clone, Copy)]
pub struct Outbound<'a> {
    pub head: &'a Parts,
    /// These follow the head's fields. On a link they are spared the cost of a `HeaderMap`.
    pub added: &'a [Field],
    pub payload: &'a Payload,
    /// When the answer is no longer of use. Each node that is tried is told how much time is left.
    pub due: Option<Instant>,
}

impl<'a> Outbound<'a> {
    pub fn new(head: &'a Parts, payload: &'a Payload) -> Self {
        Self { head, added: &[], payload, due: None }
    }

    fn time_left(&self) -> Option<Field> {
        let left = self.due?.saturating_duration_since(Instant::now());
        Some((headers::TIME_LEFT, (left.as_micros() as u64).into()))
    }

    /// The head as a node gets it.
    fn full_head(&self) -> Parts {
        let (mut head, ()) = Request::new(()).into_parts();
        (head.method, head.uri) = (self.head.method.clone(), self.head.uri.clone());
        head.headers = HeaderMap::with_capacity(self.head.headers.len() + self.added.len() + 1);
        let own = self.head.headers.iter().map(|(name, value)| (name.clone(), value.clone()));
        for (name, value) in own.chain(self.added.iter().cloned()).chain(self.time_left()) {
            head.headers.append(name, value);
        }
        head
    }
}

pub(crate) struct Peer {
    pub member: Member,
    /// This is set for a node of this process, and filled once that has started.
    pub own_service: Option<Arc<OnceLock<Arc<dyn NodeService>>>>,
    pub links: Links,
    /// Requests with large or streamed bodies, and upgrades, go this way.
    pub pool: Pool,
}

pub(crate) enum NoReply {
    /// The request can be sent again.
    NotSent(BoxError),
    Broken(BoxError),
    Overdue,
}

impl NoReply {
    fn overdue_unsent() -> Self {
        Self::NotSent("it does not answer".into())
    }
}

impl Peer {
    /// What is boxed here is rare, and would else make every request's future large.
    pub async fn send(
        &self,
        request: Outbound<'_>,
        mut deadline: Deadline<'_>,
    ) -> Result<Response<Body>, NoReply> {
        let body = match request.payload {
            Payload::Whole(body) if body.len() <= MAX_BODY_BYTES => body,
            // What a process sends itself has been counted once already, and needs no socket.
            Payload::Whole(body)
                if self.direct().is_some() && request.head.headers.contains_key(headers::CALL) =>
            {
                body
            }
            _ => return Box::pin(self.send_by_http(request, deadline)).await,
        };
        if let Some(node) = self.direct() {
            let answer = call_directly(node, request, body);
            return timeout_at(deadline.at(), answer).await.map_err(|_| NoReply::Overdue);
        }
        let link = match self.links.ready() {
            Some(link) => link,
            None => (Box::pin(deadline.within(self.links.connect())).await)
                .ok_or_else(NoReply::overdue_unsent)?
                .map_err(NoReply::NotSent)?,
        };
        let sent = link.send(request.head, [request.added, request.time_left().as_slice()], body);
        let (sent, max_silence) = (sent.map_err(NoReply::NotSent)?, deadline.allowed);
        let reply = match self.links.are_shared() {
            false => sent.reply(max_silence, || deadline.has_passed()).await,
            // A shared link's ticks may come from another thread, which may be blocked.
            true => (Box::pin(deadline.within(sent.reply(max_silence, || false))).await)
                .unwrap_or(Ok(None)),
        };
        reply.map_err(NoReply::Broken)?.ok_or(NoReply::Overdue)
    }

    /// The node, if the calling thread may run it. Any but a serving thread might be kept from its
    /// requests by other work, or by its lower priority, while it holds the node's locks.
    pub fn direct(&self) -> Option<&Arc<dyn NodeService>> {
        self.own_service.as_ref()?.get().filter(|_| !self.links.are_shared())
    }

    async fn send_by_http(
        &self,
        request: Outbound<'_>,
        mut deadline: Deadline<'_>,
    ) -> Result<Response<Body>, NoReply> {
        let (head, sent) = (request.full_head(), AtomicBool::new(false));
        let sending = self.pool.send_noting(request.payload.request(head), &sent);
        let mut response = match deadline.within(sending).await {
            Some(Ok(response)) => response,
            Some(Err(SendError::NotSent(cause))) => return Err(NoReply::NotSent(cause)),
            Some(Err(SendError::MaybeDelivered(cause))) => return Err(NoReply::Broken(cause)),
            None if sent.load(Ordering::Relaxed) => return Err(NoReply::Overdue),
            None => return Err(NoReply::overdue_unsent()),
        };
        // `Connection: close` stays: the node has left an upload unread, and so must the router.
        response.headers_mut().remove(header::TRANSFER_ENCODING);
        Ok(response.map(|body| Body::relayed(body, deadline.allowed)))
    }
}

fn call_directly(
    node: &Arc<dyn NodeService>,
    request: Outbound<'_>,
    body: &Bytes,
) -> RunToEnd<Response<Body>> {
    let request = Request::from_parts(request.full_head(), Body::whole(body.clone()));
    RunToEnd::new(node.clone().answer(request))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_attempt_tells_the_time_that_is_left_then() {
        let (head, step) = (Request::new(()).into_parts().0, Duration::from_millis(4));
        let due = Some(Instant::now() + step * 2);
        let request = Outbound { due, ..Outbound::new(&head, &Payload::Upgrade) };
        for left in [step * 2, step, Duration::ZERO, Duration::ZERO] {
            assert_eq!(headers::time_left_in(&request.full_head().headers), Some(left));
            tokio::time::advance(step).await;
        }
    }
}
