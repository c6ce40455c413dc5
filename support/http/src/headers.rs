//! Roost's own headers, and the ones that a proxy must not pass on.

use hyper::HeaderMap;
use hyper::header::{self, HeaderName, HeaderValue};

pub const USER: HeaderName = HeaderName::from_static("x-roost-user");
pub const SOCKET: HeaderName = HeaderName::from_static("x-roost-socket");
pub const NODE: HeaderName = HeaderName::from_static("x-roost-node");
pub const OUTCOME: HeaderName = HeaderName::from_static("x-roost-outcome");
/// Why a 204 is not a real no-bid.
pub const NO_BID: HeaderName = HeaderName::from_static("x-roost-no-bid");
/// On a bid request without a user: the number that picked its slot.
pub const HOME: HeaderName = HeaderName::from_static("x-roost-home");
/// On a bid request whose user has opted out.
pub const CONTEXT_ONLY: HeaderName = HeaderName::from_static("x-roost-context-only");
/// On a refusal: the node does not serve the slot now, so the request may be sent again.
pub const NOT_OWNER: HeaderName = HeaderName::from_static("x-roost-not-owner");
/// The body is a [`Call`](roost_model::wire::Call). No client can set it, as routers drop it.
pub const CALL: HeaderName = HeaderName::from_static("x-roost-call");
/// Asks a node for the response body that it has parked under this number.
pub(crate) const PARKED: HeaderName = HeaderName::from_static("x-roost-parked");
/// On a node's consent to a link: how many serving threads it has.
pub(crate) const THREADS: HeaderName = HeaderName::from_static("x-roost-threads");

pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// The one protocol that a visitor may switch to. Another, such as `h2c`, would carry requests past
/// the router.
pub const WEBSOCKET: &str = "websocket";

pub const TRAILERS: HeaderValue = HeaderValue::from_static("trailers");

pub fn upgrade_to(protocol: &'static str, headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static(protocol));
}

pub fn names_websocket(headers: &HeaderMap) -> bool {
    let protocol = headers.get(header::UPGRADE);
    protocol.is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(WEBSOCKET.as_bytes()))
}

pub fn is_event_stream(headers: &HeaderMap) -> bool {
    let kind = headers.get(header::CONTENT_TYPE).and_then(|it| it.as_bytes().first_chunk::<17>());
    kind.is_some_and(|kind| kind.eq_ignore_ascii_case(b"text/event-stream"))
}

/// Whether the client says that it keeps trailers (RFC 9110, section 10.1.4).
pub fn takes_trailers(headers: &HeaderMap) -> bool {
    listed_in(headers, header::TE).any(|coding| coding.eq_ignore_ascii_case(b"trailers"))
}

/// hyper passes on only the trailers that a head announces, so this drops those that are `unwanted`.
fn withdraw_trailers(headers: &mut HeaderMap, unwanted: impl Fn(&HeaderName) -> bool) {
    let names =
        listed_in(headers, header::TRAILER).filter_map(|it| HeaderName::from_bytes(it).ok());
    let kept = Vec::from_iter(names.filter(|name| !unwanted(name)));
    headers.remove(header::TRAILER);
    if let (Ok(list), false) = (HeaderValue::try_from(kept.join(", ")), kept.is_empty()) {
        headers.insert(header::TRAILER, list);
    }
}

fn listed_in(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|value| value.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// Removes the headers that concern one connection only (RFC 9110, section 7.6.1).
pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let named = listed_in(headers, header::CONNECTION);
    let named = Vec::from_iter(named.filter_map(|name| HeaderName::from_bytes(name).ok()));
    remove_where(headers, |name| {
        named.contains(name)
            || matches!(
                name.as_str(),
                "connection"
                    | "keep-alive"
                    | "proxy-connection"
                    | "proxy-authenticate"
                    | "proxy-authorization"
                    | "te"
                    | "transfer-encoding"
                    | "upgrade"
            )
    });
}

/// Removes `x-roost-*`, also when spelt with underscores, which CGI-style servers read as dashes.
pub fn remove_roost_headers(headers: &mut HeaderMap) {
    remove_where(headers, |name| {
        matches!(
            name.as_str().as_bytes(),
            [b'x', b'-' | b'_', b'r', b'o', b'o', b's', b't', b'-' | b'_', ..]
        )
    });
}

/// Removes them from the trailers too.
pub fn remove_where(headers: &mut HeaderMap, unwanted: impl Fn(&HeaderName) -> bool) {
    let names: Vec<HeaderName> = headers.keys().filter(|name| unwanted(name)).cloned().collect();
    for name in names {
        headers.remove(name);
    }
    if headers.contains_key(header::TRAILER) {
        withdraw_trailers(headers, unwanted);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remaining(sent: &[(&'static str, &'static str)], remove: fn(&mut HeaderMap)) -> Vec<String> {
        let mut headers = HeaderMap::new();
        for (name, value) in sent {
            headers.append(*name, header::HeaderValue::from_static(value));
        }
        remove(&mut headers);
        headers.keys().map(ToString::to_string).collect()
    }

    #[test]
    fn headers_named_by_connection_go_with_it() {
        let sent = [("connection", "close, X-Hop"), ("x-hop", "1"), ("te", "x"), ("accept", "*")];
        assert_eq!(remaining(&sent, remove_hop_by_hop), ["accept"]);
    }

    #[test]
    fn roost_headers_go_in_either_spelling() {
        let sent = [("x-roost-user", "a"), ("x_roost_socket", "b"), ("x-rooster", "c")];
        assert_eq!(remaining(&sent, remove_roost_headers), ["x-rooster"]);
    }
}
