//! Passes a visitor's request to their node, and the response back.

use hyper::body::Body as _;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use roost_model::UserId;
use roost_net::{Body, Caller, Failure, Patience, Payload, Target, headers};

use crate::Router;

impl Router {
    pub(crate) async fn proxy(
        &self,
        request: Request<Body>,
        caller: &Caller,
        user: &UserId,
    ) -> Result<Response<Body>, Failure> {
        let (mut head, body) = request.into_parts();
        prepare(&mut head, caller, self.settings.behind_proxy)?;
        head.headers.insert(headers::USER, user_header(user));
        if body.size_hint().exact().is_none() {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        let timeouts = &self.settings.timeouts;
        let payload = Payload::from_body(body).await?;
        let mut patience = Patience::for_calls(timeouts);
        patience.reply += timeouts.app.max(timeouts.body);
        let slot = self.courier.layout().slot_of(user);
        self.courier.send(Target::Slot(slot), &head, &payload, patience).await
    }
}

pub(crate) fn user_header(user: &UserId) -> HeaderValue {
    HeaderValue::from_str(user.as_str()).expect("a user id is printable ASCII")
}

/// Turns a client's request head into ours.
fn prepare(head: &mut Parts, caller: &Caller, is_behind_proxy: bool) -> Result<(), Failure> {
    if head.method == Method::CONNECT {
        return Err(Failure::refused(StatusCode::NOT_IMPLEMENTED, "Roost opens no tunnels"));
    }
    let codings = head.headers.get_all(header::TRANSFER_ENCODING);
    if codings.iter().any(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"chunked")) {
        let message = "the only Transfer-Encoding that Roost reads is chunked";
        return Err(Failure::refused(StatusCode::NOT_IMPLEMENTED, message));
    }
    let host = host_of(head)?;
    head.uri = origin_form(&head.uri);
    head.version = Version::HTTP_11;
    let fields = &mut head.headers;
    headers::remove_hop_by_hop(fields);
    headers::remove_roost_headers(fields);
    // hyper answers it when the body is first read.
    fields.remove(header::EXPECT);
    let earlier_hops = fields.get_all(headers::FORWARDED_FOR).iter();
    let hops = match fields.contains_key(headers::FORWARDED_FOR) {
        false => caller.ip.clone(),
        true => {
            let hops: Vec<_> =
                earlier_hops.chain([&caller.ip]).map(HeaderValue::as_bytes).collect();
            HeaderValue::from_bytes(&hops.join(&b", "[..])).map_err(Failure::bad_request)?
        }
    };
    fields.insert(headers::FORWARDED_FOR, hops);
    let ours = [
        (headers::FORWARDED_PROTO, HeaderValue::from_static("http")),
        (headers::FORWARDED_HOST, host.clone()),
    ];
    for (name, value) in ours {
        if !(is_behind_proxy && fields.contains_key(&name)) {
            fields.insert(name, value);
        }
    }
    fields.insert(header::HOST, host);
    Ok(())
}

/// An absolute target overrides `Host`, which HTTP/1.1 wants exactly once (RFC 9112, section 3.2).
pub(crate) fn host_of(head: &Parts) -> Result<HeaderValue, Failure> {
    if let Some(authority) = head.uri.authority() {
        let host = authority.as_str().rsplit('@').next().unwrap_or_default();
        return HeaderValue::from_str(host).map_err(Failure::bad_request);
    }
    let mut hosts = head.headers.get_all(header::HOST).iter();
    match (hosts.next(), hosts.next()) {
        (Some(host), None) => Ok(host.clone()),
        (None, _) if head.version < Version::HTTP_11 => Ok(HeaderValue::from_static("localhost")),
        _ => Err(Failure::bad_request("a request must have one Host header")),
    }
}

pub(crate) fn origin_form(uri: &Uri) -> Uri {
    match uri.path_and_query() {
        // `http://host?query` has an empty path.
        Some(target) if target.as_str().starts_with('?') => {
            Uri::try_from(format!("/{}", target.as_str())).unwrap_or_default()
        }
        Some(target) => target.clone().into(),
        None => Uri::default(),
    }
}
