//! A node's HTTP front, which routers, the console and other nodes call.

mod app;
mod bids;
mod calls;
mod caps;
mod counter;
mod notices;
mod upload;
mod websocket;

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, Request, Response};
use roost_model::UserId;
use roost_net::handshake::Handshake;
use roost_net::{Body, Caller, Endpoint, Failure, Handler, Pool, Route, Workers, headers};

use self::upload::Progress;
use crate::bidding::Bidding;
use crate::core::Core;
use crate::sockets::Sockets;
use crate::tasks::{Flows, Publisher};

pub(crate) struct Front {
    core: Arc<Core>,
    sockets: Arc<Sockets>,
    publisher: Publisher,
    flows: Arc<Flows>,
    bidding: Arc<Bidding>,
    app: Option<Pool>,
    handshake: Handshake,
    name: HeaderValue,
    socket_path: HeaderValue,
    pub in_flight: Arc<AtomicUsize>,
    own_calls: Arc<AtomicUsize>,
}

/// One of the node's limited places for a request that may wait.
struct Seat(Arc<AtomicUsize>);

impl Seat {
    fn among(taken: &Arc<AtomicUsize>, seats: usize) -> Result<Self, Failure> {
        let before = taken.fetch_add(1, Ordering::Relaxed);
        let seat = Self(taken.clone());
        match before < seats {
            true => Ok(seat),
            false => Err(Failure::unavailable("the node is overloaded")),
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Handler for Front {
    async fn handle(self: &Arc<Self>, mut request: Request<Body>, _: &Caller) -> Response<Body> {
        let upload = request.headers_mut().remove(header::EXPECT).map(|_| Progress::start());
        let answered = self.route(request, upload.clone()).await;
        let mut response = answered.unwrap_or_else(Failure::into_peer_response);
        response.headers_mut().insert(headers::NODE, self.name.clone());
        // Else the router would send its next request down a connection that is about to close.
        if upload.is_some_and(|upload| !upload.is_complete()) {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    fn handshake(&self) -> Option<&Handshake> {
        Some(&self.handshake)
    }
}

impl Front {
    pub fn new(
        core: &Arc<Core>,
        sockets: Arc<Sockets>,
        publisher: Publisher,
        flows: Arc<Flows>,
        bidding: Arc<Bidding>,
        socket_path: &Path,
        workers: &Workers,
    ) -> io::Result<Arc<Self>> {
        let settings = &core.settings;
        let pool =
            |app| Pool::new(Endpoint::parse(app), settings.timeouts.app_idle, workers.count());
        let header = |bytes| HeaderValue::from_bytes(bytes).map_err(io::Error::other);
        Ok(Arc::new(Self {
            core: core.clone(),
            sockets,
            publisher,
            flows,
            bidding,
            app: settings.app.as_deref().map(pool),
            handshake: Handshake {
                secret: core.backend.cluster().secret.clone(),
                node_address: core.options.address.clone(),
            },
            name: header(core.options.name.as_bytes())?,
            socket_path: header(socket_path.as_os_str().as_bytes())?,
            in_flight: Arc::default(),
            own_calls: Arc::default(),
        }))
    }

    /// `upload` is set for a streamed body. Any other is read before even a refusal is sent, so
    /// that the connection stays usable.
    async fn route(
        self: &Arc<Self>,
        request: Request<Body>,
        upload: Option<Progress>,
    ) -> Result<Response<Body>, Failure> {
        if request.headers().contains_key(headers::CALL) {
            return Box::pin(self.answer_call(request)).await;
        }
        match Route::of(request.uri().path()) {
            Route::Bid => self.bid(request).await,
            Route::Count => {
                let request = self.with_body(request, upload.as_ref()).await?.map(drop);
                let _seat = self.seat()?;
                self.count(request.method(), &required_user(request.headers())?).await
            }
            Route::Notice(kind) => {
                let _seat = self.seat()?;
                Box::pin(self.notice(kind, request.uri().query().unwrap_or_default())).await
            }
            Route::Events(_) | Route::Sync | Route::App => {
                let request = self.with_body(request, upload.as_ref()).await?;
                self.call_app(request, upload).await
            }
        }
    }

    async fn with_body(
        &self,
        request: Request<Body>,
        upload: Option<&Progress>,
    ) -> Result<Request<Body>, Failure> {
        let (head, body) = request.into_parts();
        let body = match upload {
            Some(upload) => upload.follow(body),
            None => Body::whole(self.read_body(body).await?),
        };
        Ok(Request::from_parts(head, body))
    }

    fn seat(&self) -> Result<Seat, Failure> {
        Seat::among(&self.in_flight, self.core.settings.limits.requests)
    }

    /// The sender has applied the limits on what clients may send, and may have added framing.
    async fn read_body(&self, body: Body) -> Result<Bytes, Failure> {
        let limits = &self.core.settings.limits;
        let max_bytes = (limits.body_bytes.max(limits.inflated_bytes) * 8).max(32 << 20);
        roost_net::read_body(body, max_bytes).await
    }
}

fn user_in(headers: &HeaderMap) -> Option<UserId> {
    UserId::parse(headers.get(headers::USER)?.to_str().ok()?)
}

fn required_user(headers: &HeaderMap) -> Result<UserId, Failure> {
    user_in(headers).ok_or_else(|| Failure::bad_request("the router named no user"))
}
