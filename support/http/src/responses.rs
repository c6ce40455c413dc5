//! Responses that a server writes itself, and the form that a failure takes in HTTP.

use bytes::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::http::response::Parts;
use hyper::{Response, StatusCode};
use roost_failure::{Failure, Kind, Outcome};
use serde_json::{Value, json};

use crate::{Body, headers};

/// What a handler answers. [`error_response`] turns its failure into a response.
pub type HttpResult = Result<Response<Body>, Failure>;

/// A status reads back as the first kind that has it.
const STATUSES: [(Kind, StatusCode); 18] = [
    (Kind::BadRequest, StatusCode::BAD_REQUEST),
    (Kind::Unauthorized, StatusCode::UNAUTHORIZED),
    (Kind::Forbidden, StatusCode::FORBIDDEN),
    (Kind::NotFound, StatusCode::NOT_FOUND),
    (Kind::MethodNotAllowed, StatusCode::METHOD_NOT_ALLOWED),
    (Kind::RequestTimeout, StatusCode::REQUEST_TIMEOUT),
    (Kind::Conflict, StatusCode::CONFLICT),
    (Kind::Gone, StatusCode::GONE),
    (Kind::TooLarge, StatusCode::PAYLOAD_TOO_LARGE),
    (Kind::UnsupportedEncoding, StatusCode::UNSUPPORTED_MEDIA_TYPE),
    (Kind::TooManyRequests, StatusCode::TOO_MANY_REQUESTS),
    (Kind::TooManyHeaders, StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE),
    (Kind::NotImplemented, StatusCode::NOT_IMPLEMENTED),
    (Kind::BadGateway, StatusCode::BAD_GATEWAY),
    (Kind::Unavailable, StatusCode::SERVICE_UNAVAILABLE),
    (Kind::GatewayTimeout, StatusCode::GATEWAY_TIMEOUT),
    (Kind::StorageFull, StatusCode::INSUFFICIENT_STORAGE),
    (Kind::Misdirected, StatusCode::SERVICE_UNAVAILABLE),
];

pub fn status_of(kind: Kind) -> StatusCode {
    let found = STATUSES.iter().find(|(own, _)| *own == kind);
    found.map_or(StatusCode::INTERNAL_SERVER_ERROR, |(_, status)| *status)
}

pub fn error_response(failure: Failure) -> Response<Body> {
    error_response_with(&failure, &json!({ "error": failure.message }))
}

/// Answers with a failure whose body has more to say than the message.
pub fn error_response_with(failure: &Failure, body: &Value) -> Response<Body> {
    let (mut response, status) = (json_response(body), status_of(failure.kind));
    *response.status_mut() = status;
    let fields = response.headers_mut();
    fields.insert(headers::OUTCOME, HeaderValue::from_static(failure.outcome.as_str()));
    if status == StatusCode::SERVICE_UNAVAILABLE {
        fields.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    } else if status == StatusCode::UNAUTHORIZED {
        fields.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

/// Reads back what [`error_response`] wrote.
pub fn failure_in(head: &Parts, body: &[u8]) -> Failure {
    let kind = STATUSES.iter().find(|(_, status)| *status == head.status);
    let kind = kind.map_or(Kind::BadGateway, |(kind, _)| *kind);
    let message = message_in(body).unwrap_or_else(|| "the server gave no reason".into());
    match head.headers.get(headers::OUTCOME) {
        Some(outcome) if outcome == Outcome::Refused.as_str() => Failure::refused(kind, message),
        _ => Failure::unknown(kind, message),
    }
}

/// Gives `None` for a response that [`error_response`] did not write.
pub fn error_message_of(response: &Response<Body>) -> Option<String> {
    response.headers().get(headers::OUTCOME)?;
    message_in(response.body().as_whole()?)
}

fn message_in(body: &[u8]) -> Option<String> {
    Some(serde_json::from_slice::<Value>(body).ok()?["error"].as_str()?.into())
}

/// Answers a known path that was asked with a method that it lacks.
pub fn wrong_method(allowed: &'static str) -> Response<Body> {
    let message = format!("this path takes {allowed}");
    let mut response = error_response(Failure::refused(Kind::MethodNotAllowed, message));
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
    response
}

pub fn response(content_type: &'static str, body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Body::whole(body));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn json_response(value: &Value) -> Response<Body> {
    response("application/json", format!("{value}\n"))
}

pub fn empty_response(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = status;
    response
}
