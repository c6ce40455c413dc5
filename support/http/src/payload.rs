//! A request body that can be offered to one server after another until one takes it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use hyper::Request;
use hyper::body::{Body as HttpBody, SizeHint};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use parking_lot::Mutex;
use roost_failure::Failure;

use crate::permits::UNCOUNTED_BYTES;
use crate::{Body, BoxError, FramePoll, LARGE_BYTES, read_body};

pub enum Payload {
    Whole(Bytes),
    /// Sent with `Expect: 100-continue`, and left unread until a server has admitted the request.
    /// So a refusal never costs the body, however large.
    Stream(Arc<Mutex<Option<Body>>>),
    /// None, on a connection of its own, which the reply may switch to another protocol.
    Upgrade,
}

impl Payload {
    pub async fn from_body(mut source: Body) -> Result<Self, Failure> {
        let size = source.size_hint().exact().and_then(|size| usize::try_from(size).ok());
        if let Some(size) = size.filter(|&size| size <= LARGE_BYTES) {
            let Some(budget) = source.budget().filter(|_| size > UNCOUNTED_BYTES) else {
                return read_body(source, size).await.map(Self::Whole);
            };
            // An upstream may take long, so its bodies leave room for those that cannot stream.
            if let Some(permit) = budget.share_for(size).try_reserve_from_half(size) {
                source = source.counted(None);
                return Ok(Self::Whole(permit.attach_to(read_body(source, size).await?)));
            }
        }
        Ok(Self::Stream(Arc::new(Mutex::new(Some(source)))))
    }

    /// Whether a server has begun to take a streamed body.
    pub fn is_spent(&self) -> bool {
        matches!(self, Self::Stream(source) if source.lock().is_none())
    }

    /// Whether a server is still taking a streamed body, whose own stall limit bounds the wait.
    pub fn is_flowing(&self) -> bool {
        matches!(self, Self::Stream(source) if Arc::strong_count(source) > 1) && self.is_spent()
    }

    pub fn request(&self, mut head: Parts) -> Request<Body> {
        let source = match self {
            Self::Whole(bytes) => return Request::from_parts(head, Body::whole(bytes.clone())),
            Self::Upgrade => return Request::from_parts(head, Body::empty()),
            Self::Stream(source) => source,
        };
        let size = source.lock().as_ref().map(Body::size_hint).unwrap_or_default();
        head.headers.insert(header::EXPECT, HeaderValue::from_static("100-continue"));
        if size.exact().is_none() {
            // Without it, hyper takes a GET to have no body.
            head.headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        let signal = Arc::<Mutex<Signal>>::default();
        let offer = Offer { source: source.clone(), signal: signal.clone(), taken: None, size };
        let mut request = Request::from_parts(head, Body::boxed(offer));
        hyper::ext::on_informational(&mut request, move |_| {
            let mut signal = signal.lock();
            signal.admitted = true;
            if let Some(waker) = signal.waker.take() {
                waker.wake();
            }
        });
        request
    }
}

#[derive(Default)]
struct Signal {
    admitted: bool,
    waker: Option<Waker>,
}

/// One attempt's view of a streamed payload.
struct Offer {
    source: Arc<Mutex<Option<Body>>>,
    signal: Arc<Mutex<Signal>>,
    taken: Option<Body>,
    size: SizeHint,
}

impl HttpBody for Offer {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> FramePoll {
        let offer = self.get_mut();
        if offer.taken.is_none() {
            let mut signal = offer.signal.lock();
            if !signal.admitted {
                signal.waker = Some(context.waker().clone());
                return Poll::Pending;
            }
            offer.taken = offer.source.lock().take();
        }
        match &mut offer.taken {
            Some(body) => Pin::new(body).poll_frame(context),
            None => Poll::Ready(Some(Err("the body went to another server".into()))),
        }
    }

    fn size_hint(&self) -> SizeHint {
        self.size
    }
}
