//! Reads a response's body as it arrives, and then gives its connection back.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use httparse::Status;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use hyper::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use hyper::{Method, Response, Version};

use super::Upstream;
use super::connection::Connection;
use super::head::header_map;
use crate::headers::listed_in;
use crate::{BoxError, FramePoll};

const MAX_TRAILERS: usize = 100;
const BAD_CHUNK: &str = "a chunk is malformed";
/// After a read of this size, more is likely to follow at once.
const BULK_READ_BYTES: usize = 4 << 10;

/// What comes next in a body. `Length(0)` is its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Length(u64),
    UntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
}

impl Framing {
    /// Follows RFC 9112, section 6.3, and leaves the response no length that says otherwise.
    pub fn of(method: &Method, response: &mut Response<()>) -> Result<Self, BoxError> {
        if method == Method::HEAD || matches!(response.status().as_u16(), 101 | 204 | 304) {
            return Ok(Self::Length(0));
        }
        let (version, fields) = (response.version(), response.headers_mut());
        if let Some(last) = listed_in(fields, TRANSFER_ENCODING).last() {
            if version == Version::HTTP_10 {
                return Err("HTTP/1.0 has no Transfer-Encoding".into());
            }
            let is_chunked = last.eq_ignore_ascii_case(b"chunked");
            fields.remove(CONTENT_LENGTH);
            return Ok(if is_chunked { Self::ChunkSize } else { Self::UntilClose });
        }
        let (mut length, mut is_repeated) = (None, false);
        for digits in listed_in(fields, CONTENT_LENGTH) {
            let text = str::from_utf8(digits).ok().filter(|it| !it.starts_with('+'));
            let stated = text.and_then(|it| it.parse::<u64>().ok());
            let stated = stated.filter(|&it| length.is_none_or(|earlier| earlier == it));
            is_repeated = length.replace(stated.ok_or("its Content-Length is invalid")?).is_some();
        }
        if let Some(length) = length.filter(|_| is_repeated) {
            fields.insert(CONTENT_LENGTH, length.into());
        }
        Ok(length.map_or(Self::UntilClose, Self::Length))
    }

    /// Takes the next frame off `input`. `None` means that more is needed, or that the body has ended.
    fn take_frame(&mut self, input: &mut Bytes) -> Result<Option<Frame<Bytes>>, BoxError> {
        let take = |input: &mut Bytes, most: u64| {
            let data = input.split_to(most.min(input.len() as u64) as usize);
            (most - data.len() as u64, Ok(Some(Frame::data(data))))
        };
        while !input.is_empty() {
            match *self {
                Self::Length(0) => break,
                Self::UntilClose => return take(input, u64::MAX).1,
                Self::Length(length) => {
                    let (left, frame) = take(input, length);
                    *self = Self::Length(left);
                    return frame;
                }
                Self::Chunk(length) => {
                    let (left, frame) = take(input, length);
                    *self = if left == 0 { Self::ChunkEnd } else { Self::Chunk(left) };
                    return frame;
                }
                Self::ChunkSize if !input[0].is_ascii_hexdigit() => return Err(BAD_CHUNK.into()),
                Self::ChunkSize => {
                    let parsed = httparse::parse_chunk_size(input).map_err(|_| BAD_CHUNK)?;
                    let Status::Complete((line, size)) = parsed else { break };
                    input.advance(line);
                    *self = if size == 0 { Self::Trailers } else { Self::Chunk(size) };
                }
                Self::ChunkEnd | Self::Trailers if input.starts_with(b"\r\n") => {
                    input.advance(2);
                    *self = if *self == Self::ChunkEnd { Self::ChunkSize } else { Self::Length(0) };
                }
                Self::ChunkEnd if input[..] == *b"\r" => break,
                Self::ChunkEnd => return Err(BAD_CHUNK.into()),
                Self::Trailers => {
                    let mut room = vec![httparse::EMPTY_HEADER; MAX_TRAILERS];
                    let parsed = httparse::parse_headers(input, &mut room)?;
                    let Status::Complete((length, fields)) = parsed else { break };
                    let trailers = header_map(input, fields)?;
                    input.advance(length);
                    *self = Self::Length(0);
                    return Ok(Some(Frame::trailers(trailers)));
                }
            }
        }
        Ok(None)
    }
}

pub struct ResponseBody {
    upstream: Arc<Upstream>,
    /// `None` once the body has ended.
    connection: Option<Box<Connection>>,
    framing: Framing,
    may_idle_for: Option<Duration>,
    is_bulk: bool,
}

impl ResponseBody {
    pub fn new(
        upstream: Arc<Upstream>,
        connection: Box<Connection>,
        framing: Framing,
        may_idle_for: Option<Duration>,
    ) -> Self {
        let is_bulk = connection.unread.len() >= BULK_READ_BYTES;
        Self { upstream, connection: Some(connection), framing, may_idle_for, is_bulk }
    }
}

impl HttpBody for ResponseBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> FramePoll {
        let body = self.get_mut();
        while let Some(connection) = &mut body.connection {
            let frame = body.framing.take_frame(&mut connection.unread)?;
            if body.framing == Framing::Length(0) {
                if let Some(connection) = body.connection.take() {
                    body.upstream.keep(connection, body.may_idle_for);
                }
                return Poll::Ready(frame.map(Ok));
            } else if let Some(frame) = frame {
                return Poll::Ready(Some(Ok(frame)));
            }
            match ready!(connection.poll_fill(context, body.is_bulk))? {
                0 if body.framing == Framing::UntilClose => body.connection = None,
                0 => return Poll::Ready(Some(Err("the connection closed within it".into()))),
                count => body.is_bulk = count >= BULK_READ_BYTES,
            }
        }
        Poll::Ready(None)
    }

    fn is_end_stream(&self) -> bool {
        self.connection.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.framing {
            Framing::Length(left) => SizeHint::with_exact(left),
            _ => SizeHint::default(),
        }
    }
}
