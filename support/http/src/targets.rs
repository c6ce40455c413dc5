//! Percent-encodes the bytes of a request's target that clients send raw and hyper refuses, such as
//! the quotes in `?ids=["a"]`.
//!
//! hyper has no hook before its parser, so this reads the client's bytes first. It follows each
//! message's framing, so that it changes nothing but request lines. Past a WebSocket's
//! handshake, or framing that it is not sure of, it changes nothing.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// This much of a line holds the fields and chunk sizes that decide the framing.
const LINE_START_BYTES: usize = 64;
/// hyper refuses a longer target.
const MAX_TARGET_BYTES: usize = u16::MAX as usize;

pub struct EscapingTargets<S> {
    pub stream: S,
    scanner: Scanner,
    /// Changed input that has not been handed on yet.
    rewritten: Bytes,
}

impl<S> EscapingTargets<S> {
    /// Unless `is_on`, it changes nothing.
    pub fn new(stream: S, is_on: bool) -> Self {
        let at = if is_on { At::Method } else { At::Opaque };
        Self { stream, scanner: Scanner { at, ..Scanner::default() }, rewritten: Bytes::new() }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for EscapingTargets<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        while self.rewritten.is_empty() {
            ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
            let Some(rewritten) = self.scanner.scan(&buffer.filled()[start..]) else {
                return Poll::Ready(Ok(()));
            };
            buffer.set_filled(start);
            self.rewritten = rewritten.into();
        }
        let count = self.rewritten.len().min(buffer.remaining());
        buffer.put_slice(&self.rewritten[..count]);
        self.rewritten.advance(count);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for EscapingTargets<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum At {
    #[default]
    Method,
    Path,
    Query,
    /// Also the rest of the request line, which no field's name matches.
    Fields,
    Body(u64),
    ChunkSize,
    /// With the line break that follows its data.
    Chunk(u64),
    Trailers,
    /// A WebSocket, or framing that is not understood.
    Opaque,
}

#[derive(Default)]
struct Scanner {
    at: At,
    /// Where the head that is being read leads.
    after_head: At,
    /// The start of a line that began in an earlier read.
    line: Vec<u8>,
    /// The last byte of that line so far.
    last: u8,
    /// Bytes beyond ASCII are held until their run ends, as only then is it known to be UTF-8.
    non_ascii: Vec<u8>,
}

impl Scanner {
    /// What to hand on in place of `input`, if that differs.
    fn scan(&mut self, input: &[u8]) -> Option<Vec<u8>> {
        let (mut output, mut rest): (Option<Vec<u8>>, _) = (None, input);
        while !rest.is_empty() {
            let plain = self.pass_over(rest);
            let (passed, after) = rest.split_at(plain);
            output.iter_mut().for_each(|output| output.extend_from_slice(passed));
            rest = after;
            if plain == 0 && matches!(self.at, At::Path | At::Query) {
                let output = output.get_or_insert_with(|| input[..input.len() - rest.len()].into());
                rest = &rest[self.escape(rest[0], output)..];
            }
        }
        output
    }

    /// Takes some bytes that stay as they are, and returns how many.
    fn pass_over(&mut self, input: &[u8]) -> usize {
        match self.at {
            At::Opaque => input.len(),
            At::Method => memchr::memchr(b' ', input).map_or(input.len(), |space| {
                self.at = At::Path;
                space + 1
            }),
            At::Path | At::Query if !self.non_ascii.is_empty() => 0,
            At::Path | At::Query => self.pass_over_target(input),
            At::Body(left) | At::Chunk(left) => {
                let count = left.min(input.len() as u64);
                self.at = match (self.at, left - count) {
                    (At::Body(_), 0) => At::Method,
                    (At::Body(_), left) => At::Body(left),
                    (_, 0) => At::ChunkSize,
                    (_, left) => At::Chunk(left),
                };
                count as usize
            }
            At::Fields if self.line.is_empty() => {
                let passed = other_fields_in(input);
                passed + self.pass_over_line(&input[passed..])
            }
            At::Fields | At::ChunkSize | At::Trailers => self.pass_over_line(input),
        }
    }

    fn pass_over_target(&mut self, input: &[u8]) -> usize {
        for (index, &byte) in input.iter().enumerate() {
            match (byte, self.at) {
                (b'?', _) => self.at = At::Query,
                (b' ', _) => {
                    (self.at, self.after_head) = (At::Fields, At::Method);
                    return index + 1;
                }
                (b'<' | b'>' | 0x80.., _) | (b'`', At::Path) | (b'"', At::Query) => return index,
                _ => {}
            }
        }
        input.len()
    }

    /// Returns 1 if it took the byte, and 0 if it only ended a run of bytes beyond ASCII.
    fn escape(&mut self, byte: u8, output: &mut Vec<u8>) -> usize {
        let encode = |byte| percent_encoding::percent_encode_byte(byte).as_bytes();
        if !byte.is_ascii() && self.non_ascii.len() < MAX_TARGET_BYTES {
            self.non_ascii.push(byte);
            return 1;
        }
        if self.non_ascii.is_empty() {
            output.extend_from_slice(encode(byte));
            return 1;
        }
        for chunk in std::mem::take(&mut self.non_ascii).utf8_chunks() {
            output.extend_from_slice(chunk.valid().as_bytes());
            output.extend(chunk.invalid().iter().flat_map(|&byte| encode(byte)));
        }
        0
    }

    fn pass_over_line(&mut self, input: &[u8]) -> usize {
        let end = memchr::memchr(b'\n', input);
        let part = &input[..end.unwrap_or(input.len()).min(LINE_START_BYTES - self.line.len())];
        self.last = input[..end.unwrap_or(input.len())].last().copied().unwrap_or(self.last);
        let Some(end) = end else {
            self.line.extend_from_slice(part);
            return input.len();
        };
        if self.line.is_empty() {
            self.end_line(part);
        } else {
            let line = [&std::mem::take(&mut self.line), part].concat();
            self.end_line(&line);
        }
        self.last = b'\n';
        end + 1
    }

    fn end_line(&mut self, line: &[u8]) {
        let (is_whole, is_blank) = (line.len() < LINE_START_BYTES, matches!(line, b"" | b"\r"));
        let number = |digits: &[u8], radix| {
            u64::from_str_radix(str::from_utf8(digits.trim_ascii()).ok()?, radix).ok()
        };
        match self.at {
            // Only a head's lines may end in a bare line feed.
            At::ChunkSize | At::Trailers if self.last != b'\r' => self.at = At::Opaque,
            At::Fields if is_blank => self.at = self.after_head,
            At::Trailers if is_blank => self.at = At::Method,
            At::Fields if self.after_head == At::Opaque => {}

            At::Fields => {
                if value_of("transfer-encoding:", line).is_some() {
                    self.after_head = At::ChunkSize;
                } else if let Some(length) = value_of("content-length:", line)
                    && self.after_head != At::ChunkSize
                {
                    let length = number(length, 10).filter(|_| is_whole);
                    self.after_head = length.map_or(At::Opaque, At::Body);
                } else if let Some(protocol) = value_of("upgrade:", line)
                    && (!is_whole || protocol.trim_ascii().eq_ignore_ascii_case(b"websocket"))
                {
                    self.after_head = At::Opaque;
                }
            }
            At::ChunkSize => {
                let size = line.split(|&byte| byte == b';').next().unwrap_or_default();
                self.at = match number(size, 16).filter(|_| size.len() < LINE_START_BYTES) {
                    Some(0) => At::Trailers,
                    Some(size) => At::Chunk(size.saturating_add(2)),
                    None => At::Opaque,
                };
            }
            _ => {}
        }
    }
}

/// The length of the whole lines at the start of a head's `rest` that cannot decide its framing.
fn other_fields_in(rest: &[u8]) -> usize {
    let mut start = 0;
    while let Some(length) = memchr::memchr(b'\n', &rest[start..]) {
        match rest[start..start + length] {
            // These may be the head's end, `content-length:`, `upgrade:` and `transfer-encoding:`.
            []
            | [_]
            | [_, _, _, _, _, _, _, b'-' | b':', ..]
            | [_, _, _, _, _, _, _, _, b'-', ..] => break,
            _ => start += length + 1,
        }
    }
    start
}

fn value_of<'l>(name: &str, line: &'l [u8]) -> Option<&'l [u8]> {
    let (start, value) = line.split_at_checked(name.len())?;
    start.eq_ignore_ascii_case(name.as_bytes()).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each `TARGET` in `messages` is to be escaped, and each `OTHER` left, however the reads fall.
    fn check(messages: &str) {
        let raw: &[u8] = b"/<\"`\xc3\xa9?<\"`\xe9\xc3\xa9>";
        let filled = |target: &[u8]| {
            let parts = messages
                .split("TARGET")
                .map(|part| Vec::from_iter(part.split("OTHER").map(str::as_bytes)).join(raw));
            Vec::from_iter(parts).join(target)
        };
        let (sent, expected) = (filled(raw), filled("/%3C\"%60é?%3C%22`%E9é%3E".as_bytes()));
        for size in 1..=sent.len() {
            let mut scanner = Scanner::default();
            let reads = sent.chunks(size).map(|read| scanner.scan(read).unwrap_or(read.into()));
            let seen = Vec::from_iter(reads).concat();
            assert_eq!(seen.escape_ascii().to_string(), expected.escape_ascii().to_string());
        }
    }

    const NEXT: &str = "\r\nGET TARGET HTTP/1.1\r\nReferer: a OTHER\r\n\r\n";
    /// 31 bytes, once filled.
    const DECOY: &str = "GET OTHER HTTP/1.1\r\n\r\n";

    #[test]
    fn only_request_lines_change() {
        check(&NEXT.repeat(2));
        check(&format!("PUT TARGET HTTP/1.1\nContent-Length: 0\nUpgrade: h2c\n\n{NEXT}"));
        check(&format!("PUT / HTTP/1.1\r\ncontent-LENGTH:  62 \r\n\r\n{DECOY}{DECOY}{NEXT}"));
        for fields in [
            "Content-Length: 3\r\nTransfer-Encoding: chunked",
            "Transfer-Encoding: chunked\r\nContent-Length: 3",
        ] {
            let padding = "-".repeat(64);
            let chunks = format!(
                "1F\r\n{DECOY}\r\n1f;a=OTHER{padding}\r\n{DECOY}\r\n0\r\nA: b OTHER\r\n\r\n"
            );
            check(&format!("PUT / HTTP/1.1\r\n{fields}\r\n\r\n{chunks}{NEXT}"));
        }
    }

    #[test]
    fn nothing_changes_in_a_websocket_or_past_unknown_framing() {
        let padded = format!("Content-Length: {:0>60}", 31);
        for field in ["Upgrade: WebSocket", "Content-Length: 1, 1", &padded] {
            check(&format!("GET TARGET HTTP/1.1\r\n{field}\r\n\r\n{DECOY}{DECOY}"));
        }
        check(&format!("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nA: b\n\n{DECOY}"));
    }
}
