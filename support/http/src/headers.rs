//! The headers that a proxy adds, and those that it must not pass on.

use hyper::HeaderMap;
use hyper::header::{self, HeaderName, HeaderValue};

pub type Field = (HeaderName, HeaderValue);

/// Says of a failure whether the request may have taken effect.
pub const OUTCOME: HeaderName = HeaderName::from_static("x-roost-outcome");
pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// The one protocol that a client may switch to. Another, such as `h2c`, would carry requests past
/// the proxy.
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

pub(crate) fn listed_in(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|value| value.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// Removes the headers that concern one connection only (RFC 9110, section 7.6.1), and in the same
/// pass those that are `also_unwanted`.
pub fn remove_hop_by_hop(headers: &mut HeaderMap, also_unwanted: impl Fn(&HeaderName) -> bool) {
    let named = listed_in(headers, header::CONNECTION);
    let named = Vec::from_iter(named.filter_map(|name| HeaderName::from_bytes(name).ok()));
    remove_where(headers, |name| {
        let text = name.as_str();
        matches!(text, "connection" | "keep-alive" | "te" | "transfer-encoding" | "upgrade")
            || matches!(text, "proxy-connection" | "proxy-authenticate" | "proxy-authorization")
            || named.contains(name)
            || also_unwanted(name)
    });
}

/// Removes the `unwanted` fields, also from the trailers.
pub fn remove_where(headers: &mut HeaderMap, unwanted: impl Fn(&HeaderName) -> bool) {
    let (mut names, mut announces_trailers) = (Vec::new(), false);
    for name in headers.keys() {
        announces_trailers |= name == header::TRAILER;
        names.extend(unwanted(name).then(|| name.clone()));
    }
    for name in names {
        headers.remove(name);
    }
    if announces_trailers {
        withdraw_trailers(headers, unwanted);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_named_by_connection_go_with_it() {
        let sent = [
            ("connection", "close, X-Hop"),
            ("x-hop", "1"),
            ("te", "x"),
            ("accept", "*"),
            ("age", "1"),
        ];
        let field =
            |(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
        let mut headers = HeaderMap::from_iter(sent.map(field));
        remove_hop_by_hop(&mut headers, |name| name == header::AGE);
        assert_eq!(Vec::from_iter(headers.keys()), ["accept"]);
    }
}
