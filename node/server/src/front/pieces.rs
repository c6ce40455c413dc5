//! Takes all that has arrived of a body at once, so that it shares a pass of the gate.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use hyper::HeaderMap;
use hyper::body::{Body as _, Frame};
use roost_http::{Body, BoxError};

/// No piece is added to a batch that has more than this.
const BATCH_BYTES: usize = 64 << 10;

pub struct Batch {
    pub data: Bytes,
    pub next: Next,
}

pub enum Next {
    More(Body),
    Trailers(HeaderMap),
    End,
    Broken(BoxError),
}

impl Batch {
    /// Takes what is there now, which may be nothing.
    pub async fn ready(mut body: Body) -> Self {
        let (data, end) = poll_fn(|context| Poll::Ready(take_ready(&mut body, context))).await;
        Self { data, next: end.unwrap_or(Next::More(body)) }
    }

    /// Waits for data, or for the end.
    pub async fn next(mut body: Body) -> Self {
        let taken = poll_fn(|context| match take_ready(&mut body, context) {
            (data, None) if data.is_empty() => Poll::Pending,
            taken => Poll::Ready(taken),
        });
        let (data, end) = taken.await;
        Self { data, next: end.unwrap_or(Next::More(body)) }
    }
}

/// Gives the data, and how the body has ended if it has.
fn take_ready(body: &mut Body, context: &mut Context<'_>) -> (Bytes, Option<Next>) {
    // A lone piece needs no copy.
    let (mut last, mut earlier) = (Bytes::new(), BytesMut::new());
    let mut end = None;
    while end.is_none() && earlier.len() + last.len() <= BATCH_BYTES {
        let Poll::Ready(frame) = Pin::new(&mut *body).poll_frame(context) else { break };
        match frame.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(data))) => earlier.extend_from_slice(&std::mem::replace(&mut last, data)),
            Some(Ok(Err(other))) => end = other.into_trailers().ok().map(Next::Trailers),
            Some(Err(cause)) => end = Some(Next::Broken(cause)),
            None => end = Some(Next::End),
        }
    }
    if !earlier.is_empty() {
        earlier.extend_from_slice(&last);
        last = earlier.freeze();
    }
    (last, end)
}
