//! Proxies a request to the app, and holds its response at the gate.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use futures_util::stream;
use http_body_util::StreamBody;
use hyper::body::{Body as _, Frame};
use hyper::{Request, Response, StatusCode, Version};
use roost_client::headers::{self, Timing};
use roost_core::{AppGate, Ticket};
use roost_failure::{Failure, Kind, Outcome};
use roost_http::{
    Body, BoxError, HttpResult, SendError, after_other_tasks, broken_upload, read_body,
};
use roost_model::Place;
use roost_plugin::{AppCaller, RequestPermit};
use tokio::time::{Instant, sleep};

use super::pieces::{Batch, Next};
use super::upload::{Progress, within};
use super::{Front, required_user};
use crate::app::App;

/// A response up to this size is read whole and passes the gate once. A larger one streams.
const BUFFERED_BYTES: usize = 64 << 10;
/// After its timeout, a request is remembered for this many more, in case the app still writes.
const TIMEOUTS_TO_REMEMBER: u32 = 4;

#[async_trait]
impl AppCaller for Front {
    async fn call(self: Arc<Self>, place: Place, request: Request<Body>) -> HttpResult {
        let app = self.app.clone().ok_or_else(|| unreachable(&"none is set"))?;
        let (permit, gate) = (self.handle.requests.acquire_from_half()?, self.core.app_gate(place));
        let ticket = match self.core.admit_to_app(place) {
            // Bids go on while their slot is handed over, and the app's commands are forwarded.
            Err(failure) if failure.is_misdirected() && self.core.may_serve() => None,
            admitted => Some(admitted?),
        };
        if self.is_stopping.load(Ordering::SeqCst) {
            return Err(Failure::misdirected("the node is stopping"));
        }
        let asking = Box::pin(self.clone().ask_app(app, request, gate.clone()));
        self.exchange(asking, None, gate, ticket, permit, &mut Timing::default()).await
    }
}

impl Front {
    /// No caller drops this before its end, so the ticket lasts as long as the app may write for
    /// it, even if the client has gone.
    pub(super) async fn call_app(
        self: &Arc<Self>,
        mut request: Request<Body>,
        upload: Option<Progress>,
        timing: &mut Option<Timing>,
    ) -> HttpResult {
        let Some(app) = &self.app else {
            let message = "Roost has no such path, and no app to pass it to (--app)";
            return Err(Failure::not_found(message));
        };
        // Slow uploads must leave room for bids' notices, pages and calls.
        let requests = &self.handle.requests;
        let permit =
            if upload.is_some() { requests.acquire_from_half() } else { requests.acquire() }?;
        let user = required_user(request.headers())?;
        let place = self.core.layout().place(user.hash());
        let (gate, ticket) = (self.core.app_gate(place), self.core.admit_to_app(place)?);
        // This follows the gate, so that a stopping node either refuses the request or waits for it.
        if self.is_stopping.load(Ordering::SeqCst) {
            return Err(Failure::misdirected("the node is stopping"));
        }
        let untold = self.check_visitor(&user, place, request.headers_mut()).await?;
        let is_logged = tracing::enabled!(tracing::Level::DEBUG);
        let id = is_logged.then(|| request.headers().get(headers::REQUEST_ID).cloned()).flatten();
        let asking = Box::pin(self.clone().ask_app(app.clone(), request, gate.clone()));
        let answered = self
            .exchange(asking, upload, gate, Some(ticket), permit, timing.insert(Timing::default()))
            .await;
        if let Some(untold) = untold
            && !answered.as_ref().is_ok_and(|response| !response.status().is_server_error())
        {
            Box::pin(self.untell(untold)).await;
        }
        tracing::debug!(
            request_id = id.as_ref().and_then(|id| id.to_str().ok()),
            node = self.core.options.name,
            status = answered.as_ref().ok().map(|response| response.status().as_u16()),
            failure = answered.as_ref().err().map(|failure| &*failure.message),
            "called the app"
        );
        match answered {
            // The router holds it, and resends it until a worker takes it, here or on another node.
            Err(failure @ Failure { kind: Kind::BadGateway, outcome: Outcome::Refused, .. })
                if app.is_worth_waiting_for() =>
            {
                Ok(headers::send_again(failure))
            }
            answered => answered,
        }
    }

    async fn exchange(
        self: &Arc<Self>,
        mut asking: BoxFuture<'static, HttpResult>,
        upload: Option<Progress>,
        gate: AppGate,
        ticket: Option<Ticket>,
        permit: RequestPermit,
        timing: &mut Timing,
    ) -> HttpResult {
        let (limit, asked_at) = (self.core.options.live.get().timeouts.app, Instant::now());
        let answered = within(limit, asked_at, upload.as_ref(), &mut asking).await;
        let answered_at = Instant::now();
        timing.app = answered_at - asked_at;
        let Some(answered) = answered else {
            let front = self.clone();
            tokio::spawn(async move {
                within(limit * TIMEOUTS_TO_REMEMBER, answered_at, upload.as_ref(), asking).await;
                let _ = front.sweep_sockets(&gate).await;
                drop((gate, ticket, permit));
            });
            return Err(Failure::unknown(Kind::GatewayTimeout, "the app did not answer in time"));
        };
        drop(asking);
        // Also after a failure: the app's last writes must run while the ticket still guards them.
        let swept = self.sweep_sockets(&gate).await;
        let mut response = answered?;
        let passed = match swept {
            Ok(()) => gate.pass().await,
            failed => failed,
        };
        timing.gate = answered_at.elapsed();
        passed?;
        gate.check_answered()?;
        if let Some(ticket) = ticket {
            ticket.check_valid()?;
            self.guard_websocket(&mut response, ticket, gate);
        }
        Ok(response)
    }

    /// The caller's pass of the gate covers the head, and all of the body that was read here.
    async fn ask_app(
        self: Arc<Self>,
        app: Arc<App>,
        request: Request<Body>,
        gate: AppGate,
    ) -> HttpResult {
        let worker = app.choose().map_err(|cause| unreachable(&cause))?;
        let offers_websocket = headers::names_websocket(request.headers());
        let added = [(headers::SOCKET, self.socket_path.clone())];
        let response = worker.send(request, added, self.core.settings.timeouts.body).await;
        let response = response.map_err(|error| match error {
            SendError::NotSent(cause) => unreachable(&format_args!("{}: {cause}", worker.address)),
            SendError::MaybeDelivered(cause) => broken_upload(&cause).unwrap_or(broke(&cause)),
        })?;
        let (mut head, mut body) = response.into_parts();
        let switches = head.status == StatusCode::SWITCHING_PROTOCOLS;
        if switches && !(offers_websocket && headers::names_websocket(&head.headers)) {
            let message = "the app switched to a protocol that was not asked for";
            return Err(Failure::unknown(Kind::BadGateway, message));
        }
        head.version = Version::HTTP_11;
        headers::remove_hop_by_hop(&mut head.headers, |name| {
            headers::is_internal(name) && name != headers::SET_USER
        });
        if switches {
            headers::upgrade_to(headers::WEBSOCKET, &mut head.headers);
        }
        let is_event_stream = headers::is_event_stream(&head.headers);
        if is_event_stream {
            body.allow_silence(self.core.settings.timeouts.stream);
        }
        let body = if body.size_hint().exact().is_some_and(|size| size <= BUFFERED_BYTES as u64) {
            let whole = read_body(body, BUFFERED_BYTES).await;
            Body::whole(whole.map_err(|failure| broke(&failure))?)
        } else {
            match Batch::ready(body).await {
                Batch { data, next: Next::End } => Body::whole(data),
                Batch { next: Next::Broken(cause), .. } => return Err(broke(&cause)),
                first if is_event_stream => {
                    let mut signal = self.ends_streams.subscribe();
                    let end = async move { signal.wait_for(|&end| end).await.is_ok() };
                    self.gated(first, gate, Instant::now()).until(end)
                }
                first => {
                    let saves_until = Instant::now() + self.core.options.live.get().timeouts.app;
                    self.gated(first, gate, saves_until)
                }
            }
        };
        Ok(Response::from_parts(head, body))
    }

    /// Each batch after the first, and the end, passes the gate. A failure there breaks the
    /// response off.
    ///
    /// PHP saves its session after its output. So until `saves_until`, a command that no owner answered
    /// is such a failure too. Longer downloads and event streams outlast another node's crash.
    fn gated(self: Arc<Self>, first: Batch, gate: AppGate, saves_until: Instant) -> Body {
        let next_frame = move |(front, gate, mut batch): (Arc<Self>, AppGate, Batch)| async move {
            while batch.data.is_empty() {
                batch = match batch.next {
                    Next::More(body) => Batch::next(body).await,
                    Next::Trailers(trailers) => {
                        let end = Batch { next: Next::End, ..batch };
                        return Ok(Some((Frame::trailers(trailers), (front, gate, end))));
                    }
                    Next::End => return Ok(None),
                    Next::Broken(cause) => {
                        // hyper drops at an error what it has not had a turn to write.
                        after_other_tasks().await;
                        return Err(cause);
                    }
                };
                front.sweep_sockets(&gate).await?;
                gate.pass().await?;
                if Instant::now() < saves_until {
                    gate.check_answered()?;
                }
            }
            let data = Frame::data(std::mem::take(&mut batch.data));
            Ok::<_, BoxError>(Some((data, (front, gate, batch))))
        };
        Body::boxed(StreamBody::new(stream::try_unfold((self, gate, first), next_frame)))
    }

    pub(super) async fn sweep_sockets(&self, gate: &AppGate) -> Result<(), Failure> {
        // Nearly every sweep ends in its second turn, and so needs no timer.
        let too_late = async {
            after_other_tasks().await;
            sleep(self.core.settings.timeouts.gate).await;
        };
        let cause = tokio::select! {
            biased;
            swept = self.sockets.sweep(gate.number()) => match swept {
                Ok(()) => return Ok(()),
                Err(error) => error.to_string(),
            },
            () = too_late => "they have not all run in time".into(),
        };
        let message = format!("cannot confirm the app's writes: {cause}");
        Err(Failure::unknown(Kind::Unavailable, message))
    }
}

fn unreachable(cause: &dyn std::fmt::Display) -> Failure {
    Failure::refused(Kind::BadGateway, format!("cannot reach the app: {cause}"))
}

fn broke(cause: &dyn std::fmt::Display) -> Failure {
    Failure::unknown(Kind::BadGateway, format!("the app broke off its answer: {cause}"))
}
