//! A node's end of its callers' connections: the handshake, and links.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::BoxFuture;
use hyper::{HeaderMap, Request, Response, StatusCode, header};
use roost_config::Timeouts;
use roost_http::{
    Body, Caller, Handler, HttpResult, RunToEnd, ServingThreads, Takeover, error_response,
};
use roost_model::Secret;

use crate::handshake::Handshake;
use crate::headers;
use crate::link::{self, LinkServer};

/// What a node does with the requests of its cluster.
pub trait NodeService: Send + Sync {
    /// The answer is worked out on a serving thread, and to its end even if its caller has gone.
    fn answer(self: Arc<Self>, request: Request<Body>) -> BoxFuture<'static, Response<Body>>;
}

/// Lets only the cluster's own processes through to a node.
pub struct PeerServer {
    node: Arc<dyn NodeService>,
    handshake: Handshake,
    max_unread_time: Duration,
    /// Links are few and carry most of the load, so they are dealt out apart.
    link_threads: ServingThreads,
}

impl Handler for PeerServer {
    async fn handle(self: &Arc<Self>, request: Request<Body>, caller: &Caller) -> Response<Body> {
        if !caller.is_trusted.load(Ordering::Relaxed) {
            return self.greet(request.headers(), caller).unwrap_or_else(error_response);
        }
        RunToEnd::new(self.node.clone().answer(request)).await
    }
}

impl PeerServer {
    pub fn new(
        node: Arc<dyn NodeService>,
        secret: Secret,
        address: &str,
        timeouts: &Timeouts,
        threads: &ServingThreads,
    ) -> Self {
        let handshake = Handshake { secret, node_address: address.into() };
        // A router drops a client that does not read, so this only guards against a stuck router.
        let max_unread_time = timeouts.stream.max(timeouts.body * 2);
        Self { node, handshake, max_unread_time, link_threads: threads.with_own_turns() }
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
        Takeover(Arc::new(move |mut stream, _, stopping| {
            let server =
                LinkServer { node: self.node.clone(), max_unread_time: self.max_unread_time };
            self.link_threads.next().spawn(async move {
                stream.move_here()?;
                server.serve(stream, stopping).await
            });
        }))
    }
}
