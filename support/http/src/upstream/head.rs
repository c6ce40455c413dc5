//! Writes a request, and reads the head of its response.

use std::io::Write;
use std::mem::MaybeUninit;

use bytes::{Buf, Bytes};
use httparse::{Header, ParserConfig, Status};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Response, StatusCode, Version};

use crate::headers::listed_in;
use crate::pool::{MAX_BUFFER_BYTES, MAX_RESPONSE_FIELDS};
use crate::{BoxError, Field};

/// A head with no more fields than this is parsed on the stack.
const USUAL_FIELDS: usize = 64;
/// A proxy adds a few fields, which should not grow the map.
const SPARE_FIELDS: usize = 3;

/// The framing is that of `body`, whatever the head says.
pub fn write_request(out: &mut Vec<u8>, head: &Parts, added: &[Field], body: &[u8]) {
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    for part in [head.method.as_str(), " ", target, " HTTP/1.1\r\n"] {
        out.extend_from_slice(part.as_bytes());
    }
    let mut states_length = !body.is_empty();
    for (name, value) in head.headers.iter().chain(added.iter().map(|(name, value)| (name, value)))
    {
        if name == header::CONTENT_LENGTH || name == header::TRANSFER_ENCODING {
            states_length = true;
            continue;
        }
        out.extend_from_slice(name.as_str().as_bytes());
        out.extend_from_slice(b": ");
        out.extend_from_slice(value.as_bytes());
        out.extend_from_slice(b"\r\n");
    }
    if states_length {
        // Writing to a vector cannot fail.
        let _ = write!(out, "content-length: {}\r\n", body.len());
    }
    out.extend_from_slice(b"\r\n");
    out.extend_from_slice(body);
}

/// Takes a head off `input`, or gives `None` if it is not all there.
pub fn take_response(input: &mut Bytes) -> Result<Option<Response<()>>, BoxError> {
    if input.is_empty() {
        return Ok(None);
    }
    let parsed = match parse_response(input, &mut [MaybeUninit::uninit(); USUAL_FIELDS]) {
        Err(error) if error.downcast_ref() == Some(&httparse::Error::TooManyHeaders) => {
            parse_response(input, &mut vec![MaybeUninit::uninit(); MAX_RESPONSE_FIELDS])
        }
        parsed => parsed,
    };
    Ok(parsed?.map(|(length, response)| {
        input.advance(length);
        response
    }))
}

fn parse_response<'a>(
    input: &'a Bytes,
    room: &mut [MaybeUninit<Header<'a>>],
) -> Result<Option<(usize, Response<()>)>, BoxError> {
    let mut parsed = httparse::Response::new(&mut []);
    let allowed = &input[..input.len().min(MAX_BUFFER_BYTES)];
    let status =
        ParserConfig::default().parse_response_with_uninit_headers(&mut parsed, allowed, room)?;
    let Status::Complete(length) = status else { return Ok(None) };
    let mut response = Response::new(());
    *response.status_mut() = StatusCode::from_u16(parsed.code.unwrap_or_default())?;
    *response.headers_mut() = header_map(input, parsed.headers)?;
    if parsed.version == Some(0) {
        *response.version_mut() = Version::HTTP_10;
    }
    Ok(Some((length, response)))
}

/// `fields` were parsed from `input`, and their values stay slices of it.
pub fn header_map(input: &Bytes, fields: &[Header<'_>]) -> Result<HeaderMap, BoxError> {
    let mut map = HeaderMap::try_with_capacity(fields.len() + SPARE_FIELDS)?;
    for field in fields {
        let value = HeaderValue::from_maybe_shared(input.slice_ref(field.value))?;
        map.try_append(HeaderName::from_bytes(field.name.as_bytes())?, value)?;
    }
    Ok(map)
}

/// Whether the server takes another request on the connection (RFC 9112, section 9.3).
pub fn keeps_alive(response: &Response<()>) -> bool {
    let says = |option: &[u8]| {
        listed_in(response.headers(), header::CONNECTION).any(|it| it.eq_ignore_ascii_case(option))
    };
    response.status() != StatusCode::SWITCHING_PROTOCOLS
        && !says(b"close")
        && (response.version() == Version::HTTP_11 || says(b"keep-alive"))
}
