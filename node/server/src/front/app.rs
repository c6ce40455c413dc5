//! Proxies a request to the app, and holds its response at the gate.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Frame};
use hyper::{Request, Response, StatusCode, Version};
use roost_client::headers;
use roost_core::{AppGate, Ticket};
use roost_failure::{Failure, Kind};
use roost_http::{Body, BoxError, EarlyHints, HttpResult, SendError, broken_upload, read_body};
use tokio::time::timeout;

use super::upload::Progress;
use super::{Front, required_user};

/// A response up to this size is read whole and passes the gate once. A larger one streams.
const BUFFERED_BYTES: usize = 64 << 10;
/// After its timeout, a request is remembered for this many more, in case the app still writes.
const TIMEOUTS_TO_REMEMBER: u32 = 4;

impl Front {
    pub(super) async fn call_app(
        self: &Arc<Self>,
        mut request: Request<Body>,
        upload: Option<Progress>,
    ) -> HttpResult {
        if self.app.is_none() {
            let message = "Roost has no such path, and no app to pass it to (--app)";
            return Err(Failure::not_found(message));
        }
        // Slow uploads must leave room for bids' notices, pages and calls.
        let requests = &self.handle.requests;
        let permit =
            if upload.is_some() { requests.acquire_from_half() } else { requests.acquire() }?;
        let progress = upload.unwrap_or_else(Progress::start);
        let user = required_user(request.headers())?;
        let place = self.core.layout().place(user.hash());
        let (gate, ticket) = (self.core.app_gate(place), self.core.admit(place)?);
        request.headers_mut().insert(headers::SOCKET, self.socket_path.clone());
        // This is a task of its own, so that the ticket lasts as long as the app may write for it,
        // even if the client has gone.
        let (front, followed) = (self.clone(), progress.clone());
        let exchange = tokio::spawn(async move {
            let _permit = permit;
            let id = request.headers().get(headers::REQUEST_ID).cloned();
            let answered = front.exchange(request, &ticket, &gate, &followed).await;
            tracing::debug!(
                request_id = id.as_ref().and_then(|id| id.to_str().ok()),
                node = front.core.options.name,
                status = answered.as_ref().ok().map(|response| response.status().as_u16()),
                failure = answered.as_ref().err().map(|failure| &*failure.message),
                "called the app"
            );
            let mut response = answered?;
            front.guard_websocket(&mut response, ticket, gate);
            Ok(response)
        });
        let timeouts = &self.core.settings.timeouts;
        match progress.within(timeouts.app, exchange).await {
            Some(Ok(answered)) => answered,
            _ => Err(app_timed_out()),
        }
    }

    async fn exchange(
        self: &Arc<Self>,
        request: Request<Body>,
        ticket: &Ticket,
        gate: &AppGate,
        progress: &Progress,
    ) -> HttpResult {
        let limit = self.core.settings.timeouts.app * (1 + TIMEOUTS_TO_REMEMBER);
        let answered = progress.within(limit, pin!(self.ask_app(request, gate))).await;
        // Also after a failure: the app's last writes must run while the ticket still guards them.
        let swept = self.sweep_sockets().await;
        let response = answered.ok_or_else(app_timed_out)??;
        swept?;
        gate.pass().await?;
        ticket.check_valid()?;
        Ok(response)
    }

    async fn ask_app(self: &Arc<Self>, mut request: Request<Body>, gate: &AppGate) -> HttpResult {
        let broke = |cause: &dyn std::fmt::Display| {
            let message = format!("the app broke off its answer: {cause}");
            Failure::unknown(Kind::BadGateway, message)
        };
        let app = self.app.as_ref().ok_or_else(|| Failure::unavailable("there is no app"))?;
        let offers_websocket = headers::names_websocket(request.headers());
        let hints = EarlyHints::collect_for(&mut request);
        let response = app.send(request).await.map_err(|error| match error {
            SendError::NotSent(cause) => {
                Failure::refused(Kind::BadGateway, format!("cannot reach the app: {cause}"))
            }
            SendError::MaybeDelivered(cause) => broken_upload(&cause).unwrap_or(broke(&cause)),
        })?;
        let (mut head, body) = response.into_parts();
        let switches = head.status == StatusCode::SWITCHING_PROTOCOLS;
        if switches && !(offers_websocket && headers::names_websocket(&head.headers)) {
            let message = "the app switched to a protocol that was not asked for";
            return Err(Failure::unknown(Kind::BadGateway, message));
        }
        head.version = Version::HTTP_11;
        headers::remove_hop_by_hop(&mut head.headers, headers::is_internal);
        hints.add_to(&mut head.headers);
        if switches {
            headers::upgrade_to(headers::WEBSOCKET, &mut head.headers);
        }
        let timeouts = &self.core.settings.timeouts;
        let is_event_stream = headers::is_event_stream(&head.headers);
        let body =
            Body::relayed(body, if is_event_stream { timeouts.stream } else { timeouts.body });
        let body = if body.size_hint().exact().is_some_and(|size| size <= BUFFERED_BYTES as u64) {
            let whole = read_body(body, BUFFERED_BYTES).await;
            Body::whole(whole.map_err(|failure| broke(&failure))?)
        } else {
            self.clone().gated(body, gate.clone())
        };
        Ok(Response::from_parts(head, body))
    }

    /// Each piece, and the end, passes the gate. A failure there breaks the response off.
    fn gated(self: Arc<Self>, body: Body, gate: AppGate) -> Body {
        let next = move |(front, mut body, gate): (Arc<Self>, Body, AppGate)| async move {
            let frame: Option<Frame<Bytes>> = body.frame().await.transpose()?;
            front.sweep_sockets().await?;
            gate.pass().await?;
            Ok::<_, BoxError>(frame.map(|frame| (frame, (front, body, gate))))
        };
        Body::boxed(StreamBody::new(stream::try_unfold((self, body, gate), next)))
    }

    pub(super) async fn sweep_sockets(&self) -> Result<(), Failure> {
        let cause = match timeout(self.core.settings.timeouts.gate, self.sockets.sweep()).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "they have not all run in time".into(),
        };
        let message = format!("cannot confirm the app's writes: {cause}");
        Err(Failure::unknown(Kind::Unavailable, message))
    }
}

fn app_timed_out() -> Failure {
    Failure::unknown(Kind::GatewayTimeout, "the app did not answer in time")
}
