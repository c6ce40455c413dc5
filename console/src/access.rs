//! Who may call the admin listener.

use std::net::IpAddr;

use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{HeaderMap, header};
use roost_config::Settings;
use roost_failure::{Failure, Kind};

use crate::Console;

impl Console {
    /// Any web page can make its visitor's browser post to loopback. By pointing its own name
    /// there, it could read the reply too.
    pub(crate) fn refuse_foreign_pages(&self, headers: &HeaderMap) -> Result<(), Failure> {
        let forbidden = |message| Err(Failure::refused(Kind::Forbidden, message));
        let host = headers.get(header::HOST);
        if host.is_some_and(|host| !is_our_host(host.as_bytes(), &self.settings.get())) {
            return forbidden("the request's Host is not listed in the setting admin_hosts");
        }
        let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
        match (origin.to_str().ok().and_then(|origin| origin.split_once("://")), host) {
            (Some((_, origin)), Some(host)) if host == origin => Ok(()),
            _ => forbidden("the request comes from a foreign page"),
        }
    }

    pub(crate) fn require_token(&self, head: &Parts) -> Result<(), Failure> {
        let settings = self.settings.get();
        let Some(admin_token) = &settings.admin_token else { return Ok(()) };
        let shown = (head.headers.get(header::AUTHORIZATION))
            .and_then(|value| value.to_str().ok()?.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let Some((_, shown)) = shown else {
            let message = "this needs a token: send `Authorization: Bearer TOKEN`, or for a roost \
                           command set ROOST_ADMIN_TOKEN";
            return Err(Failure::refused(Kind::Unauthorized, message));
        };
        // By way of signatures, so that the time taken says nothing of a token.
        let secret = &self.backend.cluster().secret;
        let is_shown = |token: &String| {
            let expected = secret.sign(&[b"admin", token.as_bytes()]);
            secret.verify(&[b"admin", shown.trim().as_bytes()], expected.as_bytes())
        };
        match (is_shown(admin_token), settings.read_token.as_ref().is_some_and(is_shown)) {
            (true, _) => Ok(()),
            (_, true) if is_for_readers(head) => Ok(()),
            (_, true) => Err(Failure::refused(
                Kind::Forbidden,
                "the read token allows only reading features, metrics and status; this needs the \
                 admin token",
            )),
            _ => Err(Failure::refused(Kind::Unauthorized, "the token is wrong")),
        }
    }
}

/// Whole paths are listed, so that a new route is closed to the read token until it is added here.
fn is_for_readers(head: &Parts) -> bool {
    match (head.method.as_str(), head.uri.path()) {
        ("GET" | "HEAD" | "POST", "/v1/features") => true,
        ("GET" | "HEAD", path) => matches!(
            path,
            "/metrics" | "/v1" | "/v1/cluster" | "/v1/nodes" | "/v1/traffic" | "/v1/tasks"
        ),
        _ => false,
    }
}

/// No page can have an IP address or `localhost` as its own name and lead elsewhere.
fn is_our_host(header: &[u8], settings: &Settings) -> bool {
    let Ok(authority) = Authority::try_from(header) else { return false };
    let host = authority.host().trim_end_matches('.');
    let own = settings.admin.as_deref().and_then(|address| Some(address.rsplit_once(':')?.0));
    let mut names = settings.admin_hosts.iter().map(String::as_str).chain(own).chain(["localhost"]);
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || names.any(|name| name.eq_ignore_ascii_case(host))
}
