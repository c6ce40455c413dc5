//! Keeps a reply out of shared caches, which would hand its cookie to every later visitor.

use hyper::HeaderMap;
use hyper::header::{CACHE_CONTROL, HeaderName, HeaderValue};
use roost_client::headers;

/// What the app may still tell the browser's own cache.
const BROWSER_DIRECTIVES: [&str; 8] = [
    "max-age",
    "no-cache",
    "no-store",
    "no-transform",
    "must-revalidate",
    "immutable",
    "stale-while-revalidate",
    "stale-if-error",
];

/// `private` overrules `Expires` and the heuristics (RFC 9111, section 3).
pub fn make_private(reply: &mut HeaderMap) {
    let directives = (reply.get_all(CACHE_CONTROL).iter())
        .flat_map(|value| value.as_bytes().split(|&byte| byte == b','))
        .filter_map(|directive| for_browsers(str::from_utf8(directive).ok()?.trim()));
    let value = Vec::from_iter(std::iter::once("private").chain(directives)).join(", ");
    let value = HeaderValue::try_from(value).unwrap_or(HeaderValue::from_static("private"));
    headers::remove_where(reply, overrules_cache_control);
    reply.insert(CACHE_CONTROL, value);
}

fn for_browsers(directive: &str) -> Option<&str> {
    let name = directive.split('=').next()?;
    // A list of fields may have been cut at a comma, and the bare directive is the stricter one.
    let whole = if directive.contains('"') && !directive.ends_with('"') { name } else { directive };
    BROWSER_DIRECTIVES.iter().any(|known| known.eq_ignore_ascii_case(name)).then_some(whole)
}

/// Fields that one kind of shared cache reads first, such as `CDN-Cache-Control` (RFC 9213).
fn overrules_cache_control(name: &HeaderName) -> bool {
    let name = name.as_str();
    name.ends_with("-cache-control")
        || matches!(name, "surrogate-control" | "edge-control" | "x-accel-expires")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_browser_may_store_the_reply() {
        let cases: [(&[&str], &str); 6] = [
            (&[], "private"),
            (&["public, max-age=60, s-maxage=600"], "private, max-age=60"),
            (&["PUBLIC,Max-Age=5", "S-MaxAge=\"9\", immutable"], "private, Max-Age=5, immutable"),
            (&["private=\"x-a, x-b\", max-age=1"], "private, max-age=1"),
            (&["no-cache=\"x-a, x-b\""], "private, no-cache"),
            (&["private, no-store"], "private, no-store"),
        ];
        for (sent, expected) in cases {
            let mut reply = HeaderMap::new();
            sent.iter()
                .for_each(|it| _ = reply.append(CACHE_CONTROL, HeaderValue::from_static(it)));
            make_private(&mut reply);
            assert_eq!(Vec::from_iter(reply.get_all(CACHE_CONTROL)), [expected]);
        }
    }
}
