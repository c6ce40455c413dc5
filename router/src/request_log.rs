//! A log line for each of the app's requests. It leaves out the target, which may hold values.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hyper::header::HeaderValue;
use hyper::{Method, Response};
use roost_client::headers;
use roost_http::{Body, error_message_of};
use roost_model::{Clock, SystemClock};

/// In an outage every request fails, and the log must not become the next one.
const WARN_EVERY_MS: u64 = 100;

#[derive(Default)]
pub(crate) struct RequestLog {
    next_warning_ms: AtomicU64,
}

impl RequestLog {
    pub fn note(&self, id: &HeaderValue, method: &Method, reply: &Response<Body>, took: Duration) {
        let field = |name| reply.headers().get(name).and_then(|it| it.to_str().ok());
        macro_rules! line {
            ($level:ident, $message:literal) => {
                tracing::$level!(
                    request_id = id.to_str().unwrap_or_default(),
                    method = method.as_str(),
                    status = reply.status().as_u16(),
                    node = field(headers::NODE),
                    outcome = field(headers::OUTCOME),
                    cause = error_message_of(reply),
                    took_ms = took.as_micros() as f64 / 1e3,
                    $message
                )
            };
        }
        if reply.status().is_server_error() && self.may_warn() {
            line!(warn, "a request failed");
        } else {
            line!(debug, "answered a request");
        }
    }

    fn may_warn(&self) -> bool {
        let now_ms = SystemClock.elapsed().as_millis() as u64;
        let take_turn = |next_ms| (next_ms <= now_ms).then_some(now_ms + WARN_EVERY_MS);
        self.next_warning_ms.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take_turn).is_ok()
    }
}
