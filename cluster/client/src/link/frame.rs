//! A link's frames: a length, a request's id, a kind, and fields that each have their length first.

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use hyper::header::{HeaderName, HeaderValue};
use hyper::http::{request, response};
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri};
use roost_http::{Body, Field};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::headers::{
    FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PROTO, NODE, OUTLINE, REQUEST_ID, TIME_LEFT, USER,
};

/// The id and the kind.
const PREFIX_BYTES: usize = 9;
const UNKNOWN_LENGTH: u64 = u64::MAX;
const MAX_FRAME_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 32 << 10;
/// The receiver adds a few headers, which should not grow the map.
const SPARE_FIELDS: usize = 3;
/// Nearly every frame has some of these, and parsing one would allocate.
static USUAL_NAMES: [HeaderName; 8] =
    [USER, NODE, FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PROTO, REQUEST_ID, OUTLINE, TIME_LEFT];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Request,
    /// The caller has taken this many more bytes of a body.
    Credit,
    /// The caller wants no more of a body.
    Cancel,
    /// A response with all of its body.
    Response,
    /// A response whose body follows as `Data`, up to an `End` or a `Broken`.
    Head,
    Data,
    /// It holds the trailers, if there are any.
    End,
    Broken,
    /// The node asks for no more requests. Its id means nothing.
    Closing,
}

impl Kind {
    /// These are in the order of their numbers.
    const ALL: [Self; 9] = {
        use Kind::*;
        [Request, Credit, Cancel, Response, Head, Data, End, Broken, Closing]
    };
}

pub struct Frame {
    pub id: u64,
    pub kind: Kind,
    pub content: Bytes,
}

pub fn write_request(
    out: &mut Vec<u8>,
    id: u64,
    head: &request::Parts,
    added: [&[Field]; 2],
    body: &[u8],
) {
    write_frame(out, id, Kind::Request, |out| {
        put_field(out, head.method.as_str().as_bytes());
        put_field(out, head.uri.path_and_query().map_or("/", |target| target.as_str()).as_bytes());
        put_headers(out, &head.headers, added);
        out.put_slice(body);
    });
}

pub fn read_request(mut frame: Bytes) -> Option<Request<Body>> {
    let (mut head, ()) = Request::new(()).into_parts();
    head.method = Method::from_bytes(&take_field(&mut frame)?).ok()?;
    head.uri = Uri::from_maybe_shared(take_field(&mut frame)?).ok()?;
    head.headers = take_headers(&mut frame)?;
    Some(Request::from_parts(head, Body::whole(frame)))
}

pub fn write_response(out: &mut Vec<u8>, id: u64, head: &response::Parts, body: &[u8]) {
    write_frame(out, id, Kind::Response, |out| {
        put_response_head(out, head);
        out.put_slice(body);
    });
}

/// Reads a `Response` or a `Head`, and gives what follows the fields.
pub fn read_response(mut frame: Bytes) -> Option<(response::Parts, Bytes)> {
    let (mut head, ()) = Response::new(()).into_parts();
    head.status = StatusCode::from_u16(frame.try_get_u16().ok()?).ok()?;
    head.headers = take_headers(&mut frame)?;
    Some((head, frame))
}

pub fn write_head(out: &mut Vec<u8>, id: u64, head: &response::Parts, length: Option<u64>) {
    write_frame(out, id, Kind::Head, |out| {
        put_response_head(out, head);
        out.put_u64(length.unwrap_or(UNKNOWN_LENGTH));
    });
}

/// Reads what follows the fields of a `Head`.
pub fn read_length(mut rest: Bytes) -> Option<u64> {
    rest.try_get_u64().ok().filter(|&length| length != UNKNOWN_LENGTH)
}

pub fn write_end(out: &mut Vec<u8>, id: u64, trailers: &HeaderMap) {
    write_frame(out, id, Kind::End, |out| put_headers(out, trailers, [&[]; 2]));
}

pub fn write_frame(out: &mut Vec<u8>, id: u64, kind: Kind, content: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.put_u32(0);
    out.put_u64(id);
    out.put_u8(kind as u8);
    content(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

/// The next frame, or `None` once the other end has closed.
pub async fn read_frame(
    stream: &mut (impl AsyncRead + Unpin),
    input: &mut BytesMut,
) -> io::Result<Option<Frame>> {
    loop {
        if let Some(length) = input.first_chunk().map(|bytes| u32::from_be_bytes(*bytes) as usize) {
            if !(PREFIX_BYTES..=MAX_FRAME_BYTES).contains(&length) {
                return Err(malformed());
            }
            if input.len() >= 4 + length {
                input.advance(4);
                let mut content = input.split_to(length).freeze();
                let (id, kind) = (content.get_u64(), Kind::ALL.get(usize::from(content.get_u8())));
                return Ok(Some(Frame { id, kind: *kind.ok_or_else(malformed)?, content }));
            }
        }
        if input.capacity() - input.len() < READ_BYTES / 2 {
            input.reserve(READ_BYTES);
        }
        if stream.read_buf(input).await? == 0 {
            return Ok(None);
        }
    }
}

pub fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a frame on the link is malformed")
}

fn put_field(out: &mut Vec<u8>, field: &[u8]) {
    out.put_u32(field.len() as u32);
    out.put_slice(field);
}

fn take_field(frame: &mut Bytes) -> Option<Bytes> {
    let length = frame.try_get_u32().ok()? as usize;
    (length <= frame.len()).then(|| frame.split_to(length))
}

fn put_response_head(out: &mut Vec<u8>, head: &response::Parts) {
    out.put_u16(head.status.as_u16());
    put_headers(out, &head.headers, [&[]; 2]);
}

fn put_headers(out: &mut Vec<u8>, headers: &HeaderMap, added: [&[Field]; 2]) {
    out.put_u16((headers.len() + added[0].len() + added[1].len()) as u16);
    let mut put = |name: &HeaderName, value: &HeaderValue| {
        put_field(out, name.as_str().as_bytes());
        put_field(out, value.as_bytes());
    };
    headers.iter().for_each(|(name, value)| put(name, value));
    added.into_iter().flatten().for_each(|(name, value)| put(name, value));
}

fn take_name(frame: &mut Bytes) -> Option<HeaderName> {
    let length = frame.try_get_u32().ok()? as usize;
    let text = frame.get(..length)?;
    let usual = USUAL_NAMES.iter().find(|name| name.as_str().as_bytes() == text);
    let name = usual.cloned().or_else(|| HeaderName::from_lowercase(text).ok());
    frame.advance(length);
    name
}

pub fn take_headers(frame: &mut Bytes) -> Option<HeaderMap> {
    let count = usize::from(frame.try_get_u16().ok()?);
    let mut headers = HeaderMap::try_with_capacity(count + SPARE_FIELDS).ok()?;
    for _ in 0..count {
        let name = take_name(frame)?;
        headers.try_append(name, HeaderValue::from_maybe_shared(take_field(frame)?).ok()?).ok()?;
    }
    Some(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded_request() -> Vec<u8> {
        let request = Request::put("/a?b=c").header("cookie", "x").header("cookie", &b"\xe9"[..]);
        let (head, mut out) = (request.body(()).unwrap().into_parts().0, Vec::new());
        write_request(
            &mut out,
            7,
            &head,
            [&[(USER, HeaderValue::from_static("ann"))], &[]],
            b"body",
        );
        out
    }

    #[tokio::test]
    async fn requests_survive_a_stream_that_arrives_in_pieces() {
        let sent = encoded_request().repeat(2);
        let (mut stream, mut input) =
            (AsyncReadExt::chain(&sent[..9], &sent[9..]), BytesMut::new());
        for _ in 0..2 {
            let Frame { id, content, .. } =
                read_frame(&mut stream, &mut input).await.unwrap().unwrap();
            let (head, body) = read_request(content).unwrap().into_parts();
            assert_eq!((id, head.method, head.uri.to_string()), (7, Method::PUT, "/a?b=c".into()));
            let cookies: Vec<_> = head.headers.get_all("cookie").iter().collect();
            assert_eq!([cookies[0].as_bytes(), cookies[1].as_bytes()], [b"x", b"\xe9"]);
            assert_eq!(head.headers[USER], "ann");
            assert_eq!(body.into_whole(9).ok().unwrap(), "body");
        }
        assert!(read_frame(&mut stream, &mut input).await.unwrap().is_none());
    }

    #[test]
    fn a_frame_cut_short_in_its_head_is_refused() {
        let content = Bytes::from(encoded_request()).slice(4 + PREFIX_BYTES..);
        for length in 0..content.len() - "body".len() {
            assert!(read_request(content.slice(..length)).is_none(), "{length}");
        }
    }
}
