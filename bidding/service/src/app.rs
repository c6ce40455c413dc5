//! Asks the app for a request's prices.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::{HeaderMap, Request, StatusCode, header};
use parking_lot::Mutex;
use roost_bidder::{Prices, Shortlist};
use roost_client::headers;
use roost_failure::Failure;
use roost_http::{Body, read_body};
use roost_metrics::Counters;
use roost_model::Place;
use roost_plugin::RequestLimit;
use tokio::time::timeout_at;

use crate::Bidding;

/// A call counts until the app answers, however late. So one that hangs ties up only so many connections.
const MAX_CALLS: usize = 256;
const MAX_REPLY_BYTES: usize = 256 << 10;
const WARN_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct AppPricing {
    calls: RequestLimit,
    pub counts: Counters,
    warned_at: Mutex<Option<Instant>>,
}

/// Why the app gave no price.
pub(crate) enum Unpriced {
    Declined,
    Late,
    Trouble,
    /// The node is stopping or has lost its lease.
    Misdirected(Failure),
}

impl Default for AppPricing {
    fn default() -> Self {
        Self {
            calls: RequestLimit::new(MAX_CALLS),
            counts: Counters::new([
                "priced", "lowered", "declined", "late", "busy", "failed", "invalid",
            ]),
            warned_at: Mutex::default(),
        }
    }
}

impl AppPricing {
    fn counted(&self, outcome: &'static str, unpriced: Unpriced) -> Unpriced {
        self.counts.count(outcome);
        unpriced
    }

    fn trouble(&self, outcome: &'static str, cause: impl std::fmt::Display) -> Unpriced {
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            *warned_at = Some(Instant::now());
            tracing::warn!(%cause, "the app has not priced a bid");
        }
        self.counted(outcome, Unpriced::Trouble)
    }
}

impl Bidding {
    pub(crate) async fn ask_app(
        self: &Arc<Self>,
        request: Request<Body>,
        shortlist: Shortlist,
        place: Place,
        due: Instant,
    ) -> Result<Prices, Unpriced> {
        let (app, node) = (&self.app, self.node.clone());
        let permit = app.calls.acquire();
        let permit =
            permit.map_err(|_| app.trouble("busy", format_args!("it owes {MAX_CALLS} answers")))?;
        let call = tokio::spawn(async move {
            let (head, body) = node.call_app(place, request).await?.into_parts();
            let body = read_body(body, MAX_REPLY_BYTES).await;
            drop(permit);
            Ok((head.status, body))
        });
        let answered =
            timeout_at(due.into(), call).await.map_err(|_| app.counted("late", Unpriced::Late))?;
        let answered: Result<(StatusCode, Result<Bytes, Failure>), Failure> =
            answered.unwrap_or_else(|it| Err(it.into()));
        let prices = match answered {
            Err(failure) if failure.is_misdirected() => return Err(Unpriced::Misdirected(failure)),
            Err(failure) => return Err(app.trouble("failed", failure)),
            Ok((StatusCode::NO_CONTENT, _)) => None,
            Ok((StatusCode::OK, body)) => {
                let body = body.map_err(|failure| app.trouble("invalid", failure))?;
                Some(shortlist.price(&body).map_err(|cause| app.trouble("invalid", cause))?)
            }
            Ok((status, _)) => {
                return Err(app.trouble("failed", format_args!("it answered {status}")));
            }
        };
        let prices = prices
            .filter(|it| !it.is_empty())
            .ok_or_else(|| app.counted("declined", Unpriced::Declined))?;
        app.counts.count(if prices.is_lowered { "lowered" } else { "priced" });
        Ok(prices)
    }
}

/// `from_router` has a user only if the bid may use one.
pub(crate) fn request_for_app(
    path: &str,
    from_router: &HeaderMap,
    body: Vec<u8>,
    due: Instant,
) -> Result<Request<Body>, Failure> {
    let left_us = due.saturating_duration_since(Instant::now()).as_micros() as u64;
    let mut request = Request::post(path)
        .header(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"))
        .header(header::CONTENT_LENGTH, body.len())
        .header(headers::TIME_LEFT, left_us);
    for name in [header::HOST, headers::FORWARDED_PROTO, headers::USER] {
        if let Some(value) = from_router.get(&name) {
            request = request.header(name, value);
        }
    }
    request.body(Body::whole(body)).map_err(Failure::bad_request)
}
