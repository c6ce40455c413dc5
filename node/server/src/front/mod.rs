//! A node's HTTP front, which routers, the console and other nodes call.

mod accounts;
mod app;
mod calls;
mod counter;
mod features;
mod monitor;
mod pieces;
mod upload;
mod websocket;

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, Request, Response};
use roost_client::headers::{self, Timing};
use roost_client::{COUNT_PATH, NodeService};
use roost_core::Core;
use roost_failure::Failure;
use roost_http::{Body, HttpResult};
use roost_model::UserId;
use roost_plugin::{NodeHandle, Plugin, RequestLimit};
use tokio::sync::watch;

use self::upload::Progress;
use crate::app::App;
use crate::sockets::Sockets;

/// Probes, operators' commands and plugins' calls are counted apart from `limits.requests`. So they
/// take no user's place, and a full node can still be watched and managed.
const MAX_OWN_CALLS: usize = 4096;

pub(crate) struct Front {
    core: Arc<Core>,
    sockets: Arc<Sockets>,
    handle: Arc<NodeHandle>,
    plugins: Vec<Arc<dyn Plugin>>,
    app: Option<Arc<App>>,
    name: HeaderValue,
    socket_path: HeaderValue,
    own_calls: RequestLimit,
    is_stopping: AtomicBool,
    /// Event streams and WebSockets never end by themselves.
    ends_streams: watch::Sender<bool>,
}

impl NodeService for Front {
    fn answer(self: Arc<Self>, mut request: Request<Body>) -> BoxFuture<'static, Response<Body>> {
        Box::pin(async move {
            let upload = request.headers_mut().remove(header::EXPECT).map(|_| Progress::start());
            let mut timing = None;
            let answered = self.route(request, upload.clone(), &mut timing).await;
            let mut response = answered.unwrap_or_else(headers::peer_error_response);
            response.headers_mut().insert(headers::NODE, self.name.clone());
            timing.inspect(|timing| timing.add_to(response.headers_mut()));
            // Else the router would send its next request down a connection that is about to close.
            if upload.is_some_and(|upload| !upload.is_complete()) {
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    }
}

impl Front {
    pub fn new(
        handle: Arc<NodeHandle>,
        sockets: Arc<Sockets>,
        plugins: Vec<Arc<dyn Plugin>>,
        app: Option<Arc<App>>,
        socket_path: &Path,
    ) -> io::Result<Arc<Self>> {
        let core = sockets.core.clone();
        let header = |bytes: &[u8]| HeaderValue::from_bytes(bytes).map_err(io::Error::other);
        let front = Arc::new(Self {
            app,
            name: header(core.options.name.as_bytes())?,
            socket_path: header(socket_path.as_os_str().as_bytes())?,
            own_calls: RequestLimit::new(MAX_OWN_CALLS),
            is_stopping: AtomicBool::new(false),
            ends_streams: watch::Sender::new(false),
            core,
            sockets,
            handle,
            plugins,
        });
        front.handle.set_app(Arc::downgrade(&front) as Weak<Self>);
        Ok(front)
    }

    /// Sends the app no further request, and ends its streams in good order.
    pub fn stop_calling_app(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        self.ends_streams.send_replace(true);
    }

    pub fn reload(&self) {
        self.handle.requests.set(self.core.options.live.get().limits.requests);
    }

    /// `upload` is set for a streamed body. Any other is read before even a refusal is sent, so
    /// that the connection stays usable.
    async fn route(
        self: &Arc<Self>,
        request: Request<Body>,
        upload: Option<Progress>,
        timing: &mut Option<Timing>,
    ) -> HttpResult {
        if request.headers().contains_key(headers::CALL) {
            return Box::pin(self.answer_call(request)).await;
        }
        let path = request.uri().path();
        if path == COUNT_PATH {
            let request = self.with_body(request, upload.as_ref()).await?.map(drop);
            let _permit = self.handle.requests.acquire()?;
            self.count(&request, &required_user(request.headers())?).await
        } else if let Some(plugin) = self.plugins.iter().find(|plugin| plugin.serves(path)) {
            let (head, body) = request.into_parts();
            plugin.clone().serve(head, self.read_body(body).await?).await
        } else {
            let request = self.with_body(request, upload.as_ref()).await?;
            self.call_app(request, upload, timing).await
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

    /// The sender has applied the limits on what clients may send, and may have added framing.
    async fn read_body(&self, body: Body) -> Result<Bytes, Failure> {
        let limits = self.core.options.live.get().limits;
        let max_bytes = (limits.body_bytes.max(limits.inflated_bytes) * 8).max(32 << 20);
        roost_http::read_body(body, max_bytes).await
    }
}

fn required_user(headers: &HeaderMap) -> Result<UserId, Failure> {
    headers::user_in(headers).ok_or_else(|| Failure::bad_request("the router named no user"))
}
