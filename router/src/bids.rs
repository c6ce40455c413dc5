//! Bid requests and notices, whose user is in the body or the URL and not in a cookie.

use std::time::Duration;

use bytes::Bytes;
use hyper::header;
use hyper::http::request::Parts;
use hyper::{HeaderMap, Request, Response, StatusCode};
use roost_bidder::{BadRequest, find_user, inflate, notice_key};
use roost_model::Slot;
use roost_net::{Body, Failure, Patience, Payload, Target, headers, no_bid, read_body};

use crate::Router;
use crate::proxy::{host_of, origin_form, user_header};

/// An auction does not wait for a failover. The hold covers a planned move.
const BID_PATIENCE: Patience =
    Patience { hold: Duration::from_millis(6), reply: Duration::from_millis(100) };

impl Router {
    pub(crate) async fn bid(&self, request: Request<Body>) -> Result<Response<Body>, Failure> {
        let (head, body) = request.into_parts();
        let body = read_body(body, self.settings.limits.body_bytes);
        let json = self.decode(&head.headers, body.await?)?;
        let user =
            find_user(&json, self.settings.bidder.eids_source.as_deref()).map_err(refusal)?;
        let mut head = bare(head)?;
        let layout = self.courier.layout();
        let slot = match &user {
            Some(user) => {
                head.headers.insert(headers::USER, user_header(user));
                layout.slot_of(user)
            }
            None => Slot(fastrand::u16(..layout.slots)),
        };
        let payload = Payload::Whole(json);
        Ok(match self.courier.send(Target::Slot(slot), &head, &payload, BID_PATIENCE).await {
            Ok(response) => response,
            Err(failure) if failure.status == StatusCode::GATEWAY_TIMEOUT => no_bid("deadline"),
            Err(_) => no_bid("unavailable"),
        })
    }

    fn decode(&self, headers: &HeaderMap, body: Bytes) -> Result<Bytes, Failure> {
        let Some(coding) = headers.get(header::CONTENT_ENCODING) else { return Ok(body) };
        match coding.as_bytes().to_ascii_lowercase().as_slice() {
            b"" | b"identity" => Ok(body),
            b"gzip" | b"x-gzip" => inflate(&body, self.settings.limits.inflated_bytes)
                .map(Bytes::from)
                .map_err(refusal),
            _ => Err(Failure::refused(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the only Content-Encoding that Roost reads is gzip",
            )),
        }
    }

    /// The node checks the signature. We need only the slot.
    pub(crate) async fn notice(&self, request: Request<Body>) -> Result<Response<Body>, Failure> {
        let head = bare(request.into_parts().0)?;
        let key = (head.uri.query().and_then(notice_key))
            .ok_or_else(|| Failure::bad_request("this is not a notice URL from a bid"))?;
        let target = Target::Slot(self.courier.layout().place(key).slot);
        let patience = Patience::for_calls(&self.settings.timeouts);
        let nothing = Payload::Whole(Bytes::new());
        self.courier.send(target, &head, &nothing, patience).await
    }
}

/// The method, target and host, which are all that a node needs of an exchange's request head.
fn bare(head: Parts) -> Result<Parts, Failure> {
    let (mut bare, ()) = Request::new(()).into_parts();
    bare.headers.insert(header::HOST, host_of(&head)?);
    (bare.uri, bare.method) = (origin_form(&head.uri), head.method);
    Ok(bare)
}

fn refusal(fault: BadRequest) -> Failure {
    match fault.is_too_large() {
        true => Failure::refused(StatusCode::PAYLOAD_TOO_LARGE, fault.to_string()),
        false => Failure::bad_request(fault),
    }
}
