//! The node's end of links.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::BytesMut;
use hyper::Response;
use hyper::header::{CONTENT_TYPE, HeaderValue, TRAILER};
use hyper::http::response::Parts;
use parking_lot::Mutex;
use roost_failure::{Failure, Kind};
use roost_http::{Body, Caller, Handler, Stopping, error_response};
use roost_tls::Stream;
use tokio::io::ReadHalf;
use tokio::time::sleep;

use super::MAX_BODY_BYTES;
use super::frame::{self, CLOSING, Content};
use super::outgoing::Outgoing;

/// The caller fetches a parked body at once, unless it has gone.
const MAX_PARKED_TIME: Duration = Duration::from_secs(10);
const UNREADABLE: &str = "the node cannot read the request";
const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_millis(1);

/// Response bodies that are too large for a link, or that stream.
#[derive(Default)]
pub struct Parked {
    bodies: Mutex<HashMap<u64, Response<Body>>>,
    last_number: AtomicU64,
}

impl Parked {
    fn park(self: &Arc<Self>, head: &Parts, body: Body) -> u64 {
        let mut response = Response::new(body);
        // hyper sends only announced trailers, and a stopping server ends event streams by their type.
        for name in [TRAILER, CONTENT_TYPE] {
            let values = head.headers.get_all(&name).iter();
            response.headers_mut().extend(values.map(|value| (name.clone(), value.clone())));
        }
        let number = self.last_number.fetch_add(1, Ordering::Relaxed) + 1;
        self.bodies.lock().insert(number, response);
        let parked = self.clone();
        tokio::spawn(async move {
            sleep(MAX_PARKED_TIME).await;
            parked.bodies.lock().remove(&number);
        });
        number
    }

    pub fn fetch(&self, number: &HeaderValue) -> Response<Body> {
        let number = number.to_str().ok().and_then(|number| number.parse().ok());
        let parked = number.and_then(|number| self.bodies.lock().remove(&number));
        let late = "the body was not fetched in time";
        parked.unwrap_or_else(|| error_response(Failure::unknown(Kind::Gone, late)))
    }
}

pub struct LinkServer<H> {
    pub handler: Arc<H>,
    pub caller: Caller,
    pub parked: Arc<Parked>,
}

/// The reader and the requests in flight share this. When the last of them ends, so does the link.
struct Replies<H> {
    server: LinkServer<H>,
    outgoing: Arc<Outgoing>,
}

impl<H> Drop for Replies<H> {
    fn drop(&mut self) {
        self.outgoing.close();
    }
}

impl<H: Handler> LinkServer<H> {
    /// When stopping, asks the caller to close and answers all that it has sent, so that no request
    /// is left with an unknown outcome.
    pub async fn serve(self, stream: Stream, mut stopping: Stopping) -> io::Result<()> {
        super::detect_dead_peer(stream.tcp())?;
        let outgoing = Arc::new(Outgoing::default());
        let replies = Arc::new(Replies { server: self, outgoing: outgoing.clone() });
        let (reader, writer) = tokio::io::split(stream);
        let serving = async {
            tokio::try_join!(biased; replies.take_requests(reader), outgoing.write_to(writer))
        };
        let announcing = async {
            let _ = stopping.wait_for(|&stop| stop).await;
            outgoing.add(|out| frame::write_frame(out, CLOSING, |_| {}));
            std::future::pending().await
        };
        let served = tokio::select! {
            biased;
            served = serving => served,
            never = announcing => never,
        };
        outgoing.close();
        served.map(drop)
    }
}

impl<H: Handler> Replies<H> {
    async fn take_requests(self: Arc<Self>, mut reader: ReadHalf<Stream>) -> io::Result<()> {
        let mut input = BytesMut::new();
        while let Some((id, frame)) = frame::read_frame(&mut reader, &mut input).await? {
            let request = frame::read_request(frame);
            let replies = self.clone();
            // The future is large, and a task would copy it several times.
            tokio::spawn(Box::pin(async move {
                let LinkServer { handler, caller, parked } = &replies.server;
                // To close the link instead would fail all the other requests on it.
                let response = match request {
                    Some(request) => handler.handle(request, caller).await,
                    None => error_response(Failure::bad_request(UNREADABLE)),
                };
                let (head, body) = response.into_parts();
                let content = (body.into_whole(MAX_BODY_BYTES))
                    .map_or_else(|body| Content::Parked(parked.park(&head, body)), Content::Whole);
                replies.outgoing.add(|out| frame::write_response(out, id, &head, &content));
            }));
            while self.outgoing.is_full() {
                sleep(LOOK_FOR_ROOM_EVERY).await;
            }
        }
        Ok(())
    }
}
