//! A keep-alive connection that makes one write and usually one read for a request.
//!
//! The generator shares a core with what it measures, and hyper's client would double its cost.

use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use httparse::Status;
use hyper::StatusCode;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const READ_BYTES: usize = 8 << 10;
const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_FIELDS: usize = 100;
const SHED_REASONS: [&str; 4] = ["deadline", "overload", "unavailable", "app"];

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub status: StatusCode,
    /// Why the router or node sent a 204 that the bidder did not choose.
    pub shed: Option<&'static str>,
    pub body: Bytes,
    pub closes: bool,
}

pub struct Connection {
    stream: roost_tls::Stream,
    input: BytesMut,
}

impl Connection {
    pub async fn open(address: &str) -> Result<Self> {
        Ok(Self { stream: crate::http::connect(address).await?, input: BytesMut::new() })
    }

    /// Whether the runtime has seen no close, and no input, since the last reply.
    pub fn is_quiet(&mut self) -> bool {
        futures_util::FutureExt::now_or_never(tokio::task::unconstrained(
            self.stream.read(&mut [0]),
        ))
        .is_none()
    }

    pub async fn exchange(&mut self, request: &[u8]) -> Result<Reply> {
        self.stream.write_all(request).await?;
        self.stream.flush().await?;
        self.input.clear();
        loop {
            ensure!(self.input.len() < MAX_REPLY_BYTES, "the reply is too long");
            self.input.reserve(READ_BYTES);
            ensure!(self.stream.read_buf(&mut self.input).await? > 0, "the connection was closed");
            if let Some(reply) = parse(&self.input)? {
                return Ok(reply);
            }
        }
    }
}

/// Returns `None` until the whole reply has arrived.
fn parse(input: &[u8]) -> Result<Option<Reply>> {
    let mut fields = [httparse::EMPTY_HEADER; MAX_FIELDS];
    let mut head = httparse::Response::new(&mut fields);
    let Status::Complete(start) = head.parse(input)? else { return Ok(None) };
    let field = |name: &str| {
        let found = head.headers.iter().find(|field| field.name.eq_ignore_ascii_case(name));
        found.and_then(|field| str::from_utf8(field.value).ok())
    };
    let (status, rest) = (StatusCode::from_u16(head.code.unwrap_or(0))?, &input[start..]);
    let body = match field("content-length") {
        _ if status == StatusCode::NO_CONTENT => Some(Bytes::new()),
        _ if field("transfer-encoding").is_some() => join_chunks(rest)?,
        length => {
            let length = length.context("the reply has no length")?.parse()?;
            rest.get(..length).map(Bytes::copy_from_slice)
        }
    };
    let no_bid = field("x-roost-no-bid").filter(|_| status == StatusCode::NO_CONTENT);
    let shed = SHED_REASONS.into_iter().find(|&reason| no_bid == Some(reason));
    let closes = field("connection").is_some_and(|value| value.eq_ignore_ascii_case("close"));
    Ok(body.map(|body| Reply { status, shed, body, closes }))
}

fn join_chunks(mut input: &[u8]) -> Result<Option<Bytes>> {
    let mut body = Vec::new();
    loop {
        let parsed = httparse::parse_chunk_size(input).ok().context("a chunk has no size")?;
        let Status::Complete((start, size)) = parsed else { return Ok(None) };
        let size = size.min(MAX_REPLY_BYTES as u64) as usize;
        let Some(rest) = input.get(start + size + 2..) else { return Ok(None) };
        if size == 0 {
            return Ok(Some(body.into()));
        }
        body.extend_from_slice(&input[start..start + size]);
        input = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_taken_only_when_whole() {
        let replies = [
            ("200 OK\r\nContent-Length: 3\r\n\r\nbid", 200, None, "bid", false),
            (
                "200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nbi\r\n1\r\nd\r\n0\r\n\r\n",
                200,
                None,
                "bid",
                false,
            ),
            ("204 \r\nx-roost-no-bid: overload\r\n\r\n", 204, Some("overload"), "", false),
            ("204 \r\nx-roost-no-bid: cap\r\nConnection: Close\r\n\r\n", 204, None, "", true),
        ];
        for (text, status, shed, body, closes) in replies {
            let input = format!("HTTP/1.1 {text}").into_bytes();
            assert!((0..input.len()).all(|end| parse(&input[..end]).unwrap().is_none()), "{text}");
            let (status, body) = (StatusCode::from_u16(status).unwrap(), body.into());
            assert_eq!(parse(&input).unwrap(), Some(Reply { status, shed, body, closes }));
        }
        assert!(parse(b"HTTP/1.1 200 OK\r\n\r\nbid").is_err());
    }
}
