//! One node, as a caller reaches it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hyper::header::{HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, header};
use roost_http::{Body, BoxError, Payload, Pool, SendError};
use roost_model::Member;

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

impl Peer {
    /// Sets `sent` once the request may have left, for a caller that gives up early.
    pub async fn send(
        &self,
        request: Outbound<'_>,
        max_silence: Duration,
        sent: &AtomicBool,
    ) -> Result<Response<Body>, SendError> {
        let body = match request.payload {
            Payload::Whole(body) if body.len() <= MAX_BODY_BYTES => body,
            _ => return Box::pin(self.send_by_http(request, max_silence, sent)).await,
        };
        let link = self.links.get().await.map_err(SendError::NotSent)?;
        let on_link = link.send(request.head, request.added, body).map_err(SendError::NotSent)?;
        sent.store(true, Ordering::Relaxed);
        let (head, content) = on_link.reply().await.map_err(SendError::MaybeDelivered)?;
        let body = match content {
            Content::Whole(body) => Body::whole(body),
            Content::Parked(number) => Box::pin(self.fetch(number, max_silence))
                .await
                .map_err(SendError::MaybeDelivered)?,
        };
        Ok(Response::from_parts(head, body))
    }

    async fn send_by_http(
        &self,
        request: Outbound<'_>,
        max_silence: Duration,
        sent: &AtomicBool,
    ) -> Result<Response<Body>, SendError> {
        let mut head = request.head.clone();
        head.headers.extend(request.added.iter().cloned());
        let mut response = self.pool.send_noting(request.payload.request(head), sent).await?;
        // `Connection: close` stays: the node has left an upload unread, and so must the router.
        response.headers_mut().remove(header::TRANSFER_ENCODING);
        Ok(response.map(|body| Body::relayed(body, max_silence)))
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
