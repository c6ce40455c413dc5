//! Whether `SameSite` may have made a browser leave our cookie out of a request.

use hyper::header::{self, HeaderName};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Request, Uri};
use roost_client::headers::FORWARDED_HOST;
use roost_config::{CookieSettings, SameSite};

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const FETCH_DEST: HeaderName = HeaderName::from_static("sec-fetch-dest");

pub fn may_withhold<B>(request: &Request<B>, cookie: &CookieSettings) -> bool {
    let is_sent_across_sites = match cookie.same_site {
        SameSite::None => true,
        SameSite::Lax => request.method().is_safe() && is_top_level(request.headers()),
        SameSite::Strict => false,
    };
    !is_sent_across_sites && may_be_cross_site(request, cookie.domain.as_deref())
}

/// Whether the browser loads a page of its own, and not a part of one.
pub fn is_top_level(headers: &HeaderMap) -> bool {
    match headers.get(FETCH_DEST) {
        Some(destination) => destination == "document",
        // Browsers send no `Sec-Fetch-*` over plain HTTP. A script's call names its `Origin`, and
        // pictures, styles and scripts do not ask for HTML.
        None => match headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok()) {
            Some(accept) if accept.contains("text/html") => true,
            Some(accept) if accept.starts_with("image/") || accept.starts_with("text/css") => false,
            _ => !headers.contains_key(header::ORIGIN),
        },
    }
}

fn may_be_cross_site<B>(request: &Request<B>, domain: Option<&str>) -> bool {
    let headers = request.headers();
    if let Some(site) = headers.get(FETCH_SITE) {
        return site == "cross-site";
    }
    let source = headers.get(header::ORIGIN).or_else(|| headers.get(header::REFERER));
    let Some(source) = source else { return false };
    // An origin of `null` hides where the request comes from.
    let source = source.to_str().ok().and_then(|url| url.split(['?', '#']).next()?.parse().ok());
    let source = source.as_ref().filter(|it: &&Uri| it.scheme().is_some());
    let Some(source) = source.and_then(Uri::host) else { return true };
    // A forged header can only give its own sender a new cookie.
    let hosts = [header::HOST, FORWARDED_HOST].map(|name| headers.get(name));
    let hosts = hosts.into_iter().filter_map(|host| Authority::try_from(host?.as_bytes()).ok());
    let mut hosts = hosts.chain(request.uri().authority().cloned());
    !(hosts.any(|own| own.host().eq_ignore_ascii_case(source))
        || domain.is_some_and(|domain| is_within(source, domain)))
}

fn is_within(host: &str, domain: &str) -> bool {
    let (host, domain) = (host.to_ascii_lowercase(), domain.trim_start_matches('.').to_lowercase());
    host.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use roost_config::Settings;

    use super::*;

    /// Whether it may be withheld under `lax`, and under `strict`.
    fn check(method: &str, headers: &[&str], expected: [bool; 2]) {
        let mut request = Request::builder().method(method).header("host", "www.shop.example:80");
        for (name, value) in headers.iter().filter_map(|line| line.split_once(": ")) {
            request = request.header(name, value);
        }
        let request = request.body(()).unwrap();
        let domain = Some("shop.example".into());
        let cookie = CookieSettings { domain, ..Settings::default().cookie };
        let under =
            |same_site| may_withhold(&request, &CookieSettings { same_site, ..cookie.clone() });
        assert_eq!([SameSite::Lax, SameSite::Strict].map(under), expected, "{method} {headers:?}");
        assert!(!under(SameSite::None));
    }

    #[test]
    fn fetch_metadata_decides_where_it_is_sent() {
        let (across, page) = ("sec-fetch-site: cross-site", "sec-fetch-dest: document");
        check("GET", &[across, page], [false, true]);
        check("POST", &[across, page], [true, true]);
        check("GET", &[across, "sec-fetch-dest: iframe", "accept: text/html"], [true, true]);
        check("POST", &["sec-fetch-site: same-site", "origin: null"], [false, false]);
        check("GET", &["sec-fetch-site: none", page], [false, false]);
    }

    #[test]
    fn over_plain_http_the_origin_or_the_referrer_does() {
        let link = "referer: https://search.example/?q=\"shoes\"";
        check("POST", &[], [false, false]);
        check("GET", &[link, "accept: text/html,*/*"], [false, true]);
        check("GET", &[link, "accept: image/avif,*/*"], [true, true]);
        check("POST", &[link], [true, true]);
        check("POST", &["origin: https://pay.example", "accept: text/html"], [true, true]);
        check("POST", &["origin: null"], [true, true]);
        check("POST", &["origin: http://myshop.example"], [true, true]);
        check("POST", &["origin: http://WWW.shop.example:8080"], [false, false]);
        check("POST", &["origin: http://blog.shop.example"], [false, false]);
        check("POST", &["origin: http://a.example", "x-forwarded-host: a.example"], [false, false]);
    }
}
