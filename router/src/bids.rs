//! Bid requests and notices, whose user is in the body or the URL and not in a cookie.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use roost_client::headers::no_bid;
use roost_client::{CallTimeouts, Outbound, Target, headers};
use roost_failure::{Failure, Kind, Outcome};
use roost_http::{Body, Field, HttpResult, Payload, Upload, offload_if_large};
use roost_metrics::Counters;
use roost_model::{Session, Slot, UserHash};
use roost_openrtb::{Envelope, IdentityOptions, notice_key};
use tokio::time::{Instant, timeout_at};

use crate::Router;
use crate::forwarded::Hop;
use crate::proxy::{host_of, origin_form, user_header};
use crate::withdrawal::{AWAIT_OVERDUE, Awaited};

/// An auction does not wait for a failover. This covers reading the table again.
const HOLD: Duration = Duration::from_millis(6);
/// A timer fires up to this late.
const TIMER_SLACK: Duration = Duration::from_millis(1);
const MAX_AWAIT: Duration = Duration::from_hours(1);
const MAX_FIELDS: usize = 5;
const FAULTS: [&str; 4] = ["deadline", "overload", "unavailable", "app"];

/// Counts how this process's bid requests ended.
pub(crate) fn bid_counters() -> Counters {
    Counters::new(["bid", "no_bid", "refused", "context_only"].into_iter().chain(FAULTS))
}

impl Router {
    pub(crate) async fn bid(self: &Arc<Self>, request: Request<Body>, hop: Hop<'_>) -> HttpResult {
        let answered = self.ask_owner(request, hop).await;
        self.bids.count(match &answered {
            Ok(response) if response.status() == StatusCode::OK => "bid",
            Ok(response) if response.status() == StatusCode::NO_CONTENT => {
                let fault = response.headers().get(headers::NO_BID);
                fault.and_then(|own| FAULTS.into_iter().find(|it| own == it)).unwrap_or("no_bid")
            }
            _ => "refused",
        });
        answered
    }

    async fn ask_owner(self: &Arc<Self>, request: Request<Body>, hop: Hop<'_>) -> HttpResult {
        let (arrived, (head, body)) = (Instant::now(), request.into_parts());
        let (limits, bidder) = (self.settings.get().limits, &self.bidder);
        let upload = Upload::new(&head.headers, body.without_waiting());
        let json = match upload.read_within(limits.body_bytes, limits.inflated_bytes).await {
            Err(it) if it.kind == Kind::Unavailable => return Ok(no_bid("overload")),
            read => read?,
        };
        let router = self.clone();
        let read = move |json: Bytes| {
            Envelope::read(&json, IdentityOptions::of(&router.bidder, router.cluster.secret()))
        };
        let envelope = offload_if_large(json.clone(), read).await?.map_err(Failure::bad_request)?;
        let mut fields = Vec::with_capacity(MAX_FIELDS);
        fields.push((header::HOST, host_of(&head)?));
        if hop.is_https(&head.headers) {
            fields.push((headers::FORWARDED_PROTO, HeaderValue::from_static("https")));
        }
        let random = || UserHash(fastrand::u64(..));
        let hash = envelope.user.as_ref().map_or_else(random, |user| user.hash());
        fields.push(match &envelope.user {
            Some(user) => (headers::USER, user_header(user)),
            None => (headers::ROUTING_KEY, hash.0.into()),
        });
        if envelope.opt_out.is_some() {
            fields.push((headers::CONTEXT_ONLY, HeaderValue::from_static("1")));
            self.bids.count("context_only");
        }
        let deadline = arrived + envelope.time_allowed(bidder.deadline, bidder.network_allowance);
        let outline = envelope.outline.and_then(|it| HeaderValue::try_from(it).ok());
        let alias = envelope.alias.and_then(|it| HeaderValue::try_from(it).ok());
        fields.extend(alias.map(|alias| (headers::ALIAS, alias)));
        fields.extend(outline.map(|outline| (headers::OUTLINE, outline)));
        let slot = self.cluster.layout().place(hash).slot;
        Ok(self.send_by(deadline, slot, bare(head), fields, json).await)
    }

    async fn send_by(
        self: &Arc<Self>,
        deadline: Instant,
        slot: Slot,
        head: Parts,
        fields: Vec<Field>,
        json: Bytes,
    ) -> Response<Body> {
        let left = deadline.saturating_duration_since(Instant::now());
        if left <= TIMER_SLACK {
            return no_bid("deadline");
        }
        if self.backlogs.is_shedding(|| self.owner_of(slot)) {
            return no_bid("overload");
        }
        // A node that has stalled makes its bids when it goes on, however late that is.
        let reply = left + self.bidder.flight_time.clamp(AWAIT_OVERDUE, MAX_AWAIT);
        let (timeouts, router) = (CallTimeouts { hold: HOLD.min(left / 2), reply }, self.clone());
        let mut awaited = Awaited { router: self, slot, request_bytes: json.len(), answer: None };
        let answer = awaited.answer.insert(Box::pin(async move {
            let json = Payload::Whole(json);
            let request =
                Outbound { head: &head, added: &fields, payload: &json, due: Some(deadline) };
            router.cluster.send(Target::Slot(slot), request, timeouts).await
        }));
        let Ok(answered) = timeout_at(deadline - TIMER_SLACK, answer).await else {
            return no_bid("deadline");
        };
        awaited.answer = None;
        match answered {
            // The thread may have been kept from its timers.
            Ok(response) if response.status().is_success() && Instant::now() > deadline => {
                awaited.answer = Some(Box::pin(std::future::ready(Ok(response))));
                no_bid("deadline")
            }
            Ok(response) => response,
            Err(_) if Instant::now() >= deadline => no_bid("deadline"),
            Err(_) => no_bid("unavailable"),
        }
    }

    pub(crate) fn owner_of(&self, slot: Slot) -> Option<Session> {
        self.cluster.table().slots.get(slot.index())?.owner
    }

    pub(crate) async fn notice(&self, request: Request<Body>) -> HttpResult {
        let (head, _) = request.into_parts();
        host_of(&head)?;
        self.pass_notice(&bare(head)).await
    }

    /// The node checks the signature. We need only the slot.
    pub(crate) async fn pass_notice(&self, head: &Parts) -> HttpResult {
        let key = (head.uri.query().and_then(|it| notice_key(it, self.cluster.secret())))
            .ok_or_else(|| Failure::bad_request("this is not a notice URL from a bid"))?;
        let target = Target::Slot(self.cluster.layout().place(key).slot);
        let timeouts = CallTimeouts::for_calls(&self.settings.get().timeouts);
        let nothing = Payload::Whole(Bytes::new());
        let send = || self.cluster.send(target, Outbound::new(head, &nothing), timeouts);
        match send().await {
            // Its node has died. A notice counts once, and a pixel would not be sent again.
            Err(failure) if failure.outcome == Outcome::Unknown => send().await,
            sent => sent,
        }
    }
}

/// The method and the target. An exchange's own fields do not reach a node.
fn bare(head: Parts) -> Parts {
    let (mut bare, ()) = Request::new(()).into_parts();
    (bare.uri, bare.method) = (origin_form(&head.uri), head.method);
    bare
}
