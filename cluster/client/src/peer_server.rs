//! A node's end of its callers' connections: the handshake, links and parked bodies.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hyper::{HeaderMap, Request, Response, StatusCode, header};
use roost_http::{Body, Caller, Handler, HttpResult, ServingThreads, Takeover, error_response};
use roost_model::Secret;

use crate::handshake::Handshake;
use crate::headers;
use crate::link::{self, LinkServer, Parked};

/// Lets only the cluster's own processes through to a node's handler.
pub struct PeerServer<H> {
    handler: Arc<H>,
    handshake: Handshake,
    parked: Arc<Parked>,
    /// Links are few and carry most of the load, so they are dealt out apart.
    link_threads: ServingThreads,
}

impl<H: Handler> Handler for PeerServer<H> {
    async fn handle(self: &Arc<Self>, request: Request<Body>, caller: &Caller) -> Response<Body> {
        if !caller.is_trusted.load(Ordering::Relaxed) {
            return self.greet(request.headers(), caller).unwrap_or_else(error_response);
        }
        match request.headers().get(headers::PARKED) {
            Some(number) => self.parked.fetch(number),
            None => self.handler.handle(request, caller).await,
        }
    }
}

impl<H: Handler> PeerServer<H> {
    pub fn new(handler: Arc<H>, secret: Secret, address: &str, threads: &ServingThreads) -> Self {
        let handshake = Handshake { secret, node_address: address.into() };
        let link_threads = threads.with_own_turns();
        Self { handler, handshake, parked: Arc::default(), link_threads }
    }

    fn greet(self: &Arc<Self>, greeting: &HeaderMap, caller: &Caller) -> HttpResult {
        let mut reply = self.handshake.answer(greeting)?;
        caller.is_trusted.store(true, Ordering::Relaxed);
        if greeting.get(header::UPGRADE).is_some_and(|protocol| protocol == link::PROTOCOL) {
            *reply.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
            headers::upgrade_to(link::PROTOCOL, reply.headers_mut());
            reply.headers_mut().insert(headers::THREADS, self.link_threads.count().into());
            reply.extensions_mut().insert(self.clone().link_takeover());
        }
        Ok(reply)
    }

    fn link_takeover(self: Arc<Self>) -> Takeover {
        Takeover(Arc::new(move |mut stream, caller, stopping| {
            let (handler, parked) = (self.handler.clone(), self.parked.clone());
            self.link_threads.next().spawn(async move {
                stream.move_here()?;
                LinkServer { handler, caller, parked }.serve(stream, stopping).await
            });
        }))
    }
}
