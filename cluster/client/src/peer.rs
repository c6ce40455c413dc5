//! One node, as a caller reaches it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hyper::header::{HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, header};
use roost_http::{Body, BoxError, Payload, Pool, SendError};
use roost_model::Member;

use crate::deadline::Deadline;
use crate::headers;
use crate::link::{Content, Links, MAX_BODY_BYTES};

/// Nodes keep an idle connection for twice this, so the caller is always the one to close it.
pub(crate) const MAX_IDLE: Duration = Duration::from_secs(60);

/// A request that can be offered to one node after another.
#[derive(Clone, Copy)]
pub struct Outbound<'a> {
    pub head: &'a Parts,
    /// These follow the head's fields. On a link they are spared the cost of a `HeaderMap`.
    pub added: &'a [Field],
    pub payload: &'a Payload,
}

pub type Field = (HeaderName, HeaderValue);

impl<'a> Outbound<'a> {
    pub fn new(head: &'a Parts, payload: &'a Payload) -> Self {
        Self { head, added: &[], payload }
    }
}

pub(crate) struct Peer {
    pub member: Member,
    pub links: Links,
    /// Large or streamed bodies and upgrades go this way.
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
            _ => return Box::pin(self.send_by_http(request, deadline)).await,
        };
        let link = match self.links.ready() {
            Some(link) => link,
            None => (Box::pin(deadline.within(self.links.connect())).await)
                .ok_or_else(NoReply::overdue_unsent)?
                .map_err(NoReply::NotSent)?,
        };
        let sent = link.send(request.head, request.added, body).map_err(NoReply::NotSent)?;
        let reply = match self.links.are_shared() {
            false => sent.reply(|| deadline.has_passed()).await,
            // A shared link's ticks may come from another thread, which may be blocked.
            true => Box::pin(deadline.within(sent.reply(|| false))).await.unwrap_or(Ok(None)),
        };
        let (head, content) = reply.map_err(NoReply::Broken)?.ok_or(NoReply::Overdue)?;
        let body = match content {
            Content::Whole(body) => Body::whole(body),
            Content::Parked(number) => {
                let fetched = Box::pin(deadline.within(self.fetch(number, deadline.allowed)));
                fetched.await.ok_or(NoReply::Overdue)?.map_err(NoReply::Broken)?
            }
        };
        Ok(Response::from_parts(head, body))
    }

    async fn send_by_http(
        &self,
        request: Outbound<'_>,
        mut deadline: Deadline<'_>,
    ) -> Result<Response<Body>, NoReply> {
        let (mut head, sent) = (request.head.clone(), AtomicBool::new(false));
        head.headers.extend(request.added.iter().cloned());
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

    async fn fetch(&self, number: u64, max_silence: Duration) -> Result<Body, BoxError> {
        let request = Request::builder().header(headers::PARKED, number);
        let request = request.header(header::TE, headers::TRAILERS).body(Body::empty())?;
        let response = self.pool.send(request).await?;
        match response.status().is_success() {
            true => Ok(Body::relayed(response.into_body(), max_silence)),
            false => Err("its response was not fetched in time".into()),
        }
    }
}
