//! The headers that Roost's processes add for each other, for apps and for clients.

use std::time::Duration;

use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Response, StatusCode};
use roost_failure::Failure;
pub use roost_http::headers::*;
use roost_http::{Body, empty_response, error_response};
use roost_model::{Session, UserId};

pub const USER: HeaderName = HeaderName::from_static("x-roost-user");
pub const SOCKET: HeaderName = HeaderName::from_static("x-roost-socket");
pub const NODE: HeaderName = HeaderName::from_static("x-roost-node");
/// An app's response makes its visitor this user, or logs them out if it is empty.
pub const SET_USER: HeaderName = HeaderName::from_static("x-roost-set-user");
/// Says when the visitor logged in, in epoch milliseconds.
pub const LOGIN: HeaderName = HeaderName::from_static("x-roost-login");
/// Tells the app who the visitor was before they logged in.
pub const FORMER_USER: HeaderName = HeaderName::from_static("x-roost-former-user");
/// Says that the visitor did not choose their user, which the node therefore need not check.
pub const VOUCHED: HeaderName = HeaderName::from_static("x-roost-vouched");
/// Holds a [`Timing`].
const TIMING: HeaderName = HeaderName::from_static("x-roost-timing");
/// The alias by which a bid request names its user.
pub const ALIAS: HeaderName = HeaderName::from_static("x-roost-alias");
/// Says why a 204 is not a real no-bid.
pub const NO_BID: HeaderName = HeaderName::from_static("x-roost-no-bid");
/// A bid request without a user carries the number that picked its slot.
pub const ROUTING_KEY: HeaderName = HeaderName::from_static("x-roost-home");
/// Says that a bid request's user has opted out.
pub const CONTEXT_ONLY: HeaderName = HeaderName::from_static("x-roost-context-only");
/// Says where a bid request's top-level fields are, so that the node need not look for them again.
pub const OUTLINE: HeaderName = HeaderName::from_static("x-roost-outline");
/// The microseconds that were left for the answer when the request was sent.
pub const TIME_LEFT: HeaderName = HeaderName::from_static("x-roost-time-left");
/// Says that the node cannot serve the slot now, so the request may be sent again.
pub const NOT_OWNER: HeaderName = HeaderName::from_static("x-roost-not-owner");
/// Comes with that refusal during a planned move, and names the session that takes the request.
const REDIRECT: HeaderName = HeaderName::from_static("x-roost-redirect");
/// Names the service that the body is a [call](roost_model::wire::Rpc) to. Routers drop it, so no
/// client can set it.
pub const CALL: HeaderName = HeaderName::from_static("x-roost-call");
/// A node's consent to a link says how many serving threads it has.
pub(crate) const THREADS: HeaderName = HeaderName::from_static("x-roost-threads");

/// Matches `x-roost-*`, also when spelt with underscores, which CGI-style servers read as dashes.
pub fn is_internal(name: &HeaderName) -> bool {
    let name = name.as_str().as_bytes();
    matches!(name, [b'x', b'-' | b'_', b'r', b'o', b'o', b's', b't', b'-' | b'_', ..])
}

pub fn user_in(headers: &HeaderMap) -> Option<UserId> {
    UserId::parse(headers.get(USER)?.to_str().ok()?)
}

/// How long after its arrival the answer to a request is still of use, if its sender has said so.
pub fn time_left_in(headers: &HeaderMap) -> Option<Duration> {
    headers.get(TIME_LEFT)?.to_str().ok()?.parse().ok().map(Duration::from_micros)
}

/// A node's answer with a failure, which tells its caller whether to look for another owner.
pub fn peer_error_response(failure: Failure) -> Response<Body> {
    if failure.is_misdirected() { send_again(failure) } else { error_response(failure) }
}

/// A refusal on which the caller holds the request, and offers it to the slot's owner again.
pub fn send_again(refusal: Failure) -> Response<Body> {
    let mut response = error_response(refusal);
    response.headers_mut().insert(NOT_OWNER, HeaderValue::from_static("1"));
    response
}

/// A refusal that has its caller ask `node` at once.
pub fn redirect(refusal: Failure, node: Session) -> Response<Body> {
    let mut response = peer_error_response(refusal);
    response.headers_mut().insert(REDIRECT, node.0.into());
    response
}

pub(crate) fn redirect_in(headers: &HeaderMap) -> Option<Session> {
    headers.get(REDIRECT)?.to_str().ok()?.parse().ok().map(Session)
}

pub(crate) fn is_misdirected(response: &Response<Body>) -> bool {
    response.status().is_server_error() && response.headers().contains_key(NOT_OWNER)
}

/// Where a request's time went on its node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    pub app: Duration,
    pub gate: Duration,
}

impl Timing {
    /// Both are in microseconds, as the halves of one number.
    pub fn add_to(self, reply: &mut HeaderMap) {
        let micros = |time: Duration| time.as_micros().min(u32::MAX.into()) as u64;
        reply.insert(TIMING, (micros(self.app) << 32 | micros(self.gate)).into());
    }

    pub fn take_from(reply: &mut HeaderMap) -> Option<Self> {
        let both: u64 = reply.remove(TIMING)?.to_str().ok()?.parse().ok()?;
        let [app, gate] = [both >> 32, both & u64::from(u32::MAX)].map(Duration::from_micros);
        Some(Self { app, gate })
    }
}

/// A 204 that stands for a fault, not for a choice.
pub fn no_bid(reason: &'static str) -> Response<Body> {
    let mut response = empty_response(StatusCode::NO_CONTENT);
    response.headers_mut().insert(NO_BID, HeaderValue::from_static(reason));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn internal_headers_match_in_either_spelling() {
        let sent = ["x-roost-user", "x_roost_socket", "x-rooster"].map(HeaderName::from_static);
        assert_eq!(sent.each_ref().map(is_internal), [true, true, false]);
    }
}
