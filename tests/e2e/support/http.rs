//! HTTP/1.1 by hand, because tests must control and see the bytes that a library would hide.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;

use serde_json::Value;

use super::{Json, TIMEOUT, assert_contains};

/// A request or a response.
#[derive(Clone, Debug, Default)]
pub struct Message {
    pub first_line: String,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Message {
    pub fn status(&self) -> u16 {
        self.target().parse().unwrap()
    }

    pub fn method(&self) -> &str {
        self.first_line.split(' ').next().unwrap()
    }

    pub fn target(&self) -> &str {
        self.first_line.split(' ').nth(1).unwrap()
    }

    pub fn all(&self, name: &str) -> Vec<&str> {
        self.headers.iter().filter(|(key, _)| key == name).map(|(_, value)| &**value).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.all(name).first().copied()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status(), status, "{:?} {:.500}", self.headers, self.text());
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.expect(200)
    }

    /// Checks a failure's status and `x-roost-outcome`, and returns its message.
    #[track_caller]
    pub fn failed(self, status: u16, outcome: &str) -> String {
        let reply = self.expect(status);
        assert_eq!(reply.header("x-roost-outcome"), Some(outcome), "{}", reply.text());
        reply.json()["error"].text().into()
    }

    /// Checks that the request was refused with a message that contains `cause`.
    #[track_caller]
    pub fn refused(self, status: u16, cause: &str) {
        assert_contains(&self.failed(status, "refused"), cause);
    }
}

trait Stream: Read + Write + Send {}
impl<S: Read + Write + Send> Stream for S {}

/// One end of a connection.
pub struct Wire(BufReader<Box<dyn Stream>>);

impl From<TcpStream> for Wire {
    fn from(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.set_write_timeout(Some(TIMEOUT)).unwrap();
        Self(BufReader::new(Box::new(stream)))
    }
}

impl From<UnixStream> for Wire {
    fn from(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.set_write_timeout(Some(TIMEOUT)).unwrap();
        Self(BufReader::new(Box::new(stream)))
    }
}

impl Wire {
    pub fn tcp(address: SocketAddr) -> Self {
        TcpStream::connect(address).unwrap().into()
    }

    pub fn unix(path: impl AsRef<Path>) -> Self {
        UnixStream::connect(path).unwrap().into()
    }

    pub fn try_send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.try_send(bytes).unwrap();
        self
    }

    /// An empty chunk ends the body.
    #[track_caller]
    pub fn send_chunk(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.send([format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    /// Reads a line, and drops its line break.
    pub fn line(&mut self) -> io::Result<String> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        let line = line.strip_suffix(b"\r\n").ok_or(ErrorKind::UnexpectedEof)?;
        Ok(String::from_utf8_lossy(line).into())
    }

    pub fn bytes(&mut self, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    /// Waits for the other end to close, and returns what it sent until then.
    #[track_caller]
    pub fn rest(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut rest) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection stays open");
        }
        rest
    }

    pub fn head(&mut self) -> io::Result<Message> {
        let mut head = Message { first_line: self.line()?, ..Message::default() };
        while let Some((name, value)) = self.line()?.split_once(':') {
            head.headers.push((name.to_lowercase(), value.trim().into()));
        }
        Ok(head)
    }

    /// An empty chunk is the end of the body.
    pub fn chunk(&mut self) -> io::Result<Vec<u8>> {
        let size = usize::from_str_radix(&self.line()?, 16).map_err(io::Error::other)?;
        let chunk = self.bytes(size)?;
        while !self.line()?.is_empty() {}
        Ok(chunk)
    }

    pub fn body(&mut self, head: &Message) -> io::Result<Vec<u8>> {
        let is_response = head.first_line.starts_with("HTTP/");
        let mut body = Vec::new();
        if is_response && matches!(head.status(), 100..200 | 204 | 304) {
        } else if head.header("transfer-encoding").is_some() {
            while let chunk = self.chunk()?
                && !chunk.is_empty()
            {
                body.extend(chunk);
            }
        } else if let Some(length) = head.header("content-length") {
            body = self.bytes(length.parse().unwrap())?;
        } else if is_response {
            self.0.read_to_end(&mut body)?;
        }
        Ok(body)
    }

    pub fn message(&mut self) -> io::Result<Message> {
        let head = self.head()?;
        Ok(Message { body: self.body(&head)?, ..head })
    }

    #[track_caller]
    pub fn reply(&mut self) -> Message {
        self.message().unwrap()
    }
}

/// Keeps its connection and Roost's cookie, as a browser does, but never retries.
pub struct Client {
    address: SocketAddr,
    wire: Option<Wire>,
    /// It has the form `name=value`.
    pub cookie: Option<String>,
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, wire: None, cookie: None }
    }

    /// The same visitor on a new connection, perhaps to another router.
    pub fn at(&self, address: SocketAddr) -> Self {
        Self { cookie: self.cookie.clone(), ..Self::new(address) }
    }

    /// The user in the cookie.
    pub fn user(&self) -> &str {
        self.cookie.as_ref().expect("no cookie yet").split_once('=').unwrap().1
    }

    #[track_caller]
    pub fn get(&mut self, path: &str) -> Message {
        self.request("GET", path, &[], "")
    }

    #[track_caller]
    pub fn post(&mut self, path: &str, body: impl AsRef<[u8]>) -> Message {
        self.request("POST", path, &[], body)
    }

    #[track_caller]
    pub fn put(&mut self, path: &str, body: impl AsRef<[u8]>) -> Message {
        self.request("PUT", path, &[], body)
    }

    #[track_caller]
    pub fn delete(&mut self, path: &str) -> Message {
        self.request("DELETE", path, &[], "")
    }

    /// Adds one to the built-in counter, and returns it.
    #[track_caller]
    pub fn count(&mut self) -> u64 {
        self.post("/_roost/count", "").ok().json()["count"].number()
    }

    /// `headers` are whole lines, such as `Accept: */*`.
    #[track_caller]
    pub fn request(
        &mut self,
        method: &str,
        path: &str,
        headers: &[&str],
        body: impl AsRef<[u8]>,
    ) -> Message {
        self.try_request(method, path, headers, body).unwrap()
    }

    pub fn try_request(
        &mut self,
        method: &str,
        path: &str,
        headers: &[&str],
        body: impl AsRef<[u8]>,
    ) -> io::Result<Message> {
        let body = body.as_ref();
        let mut head = format!("{method} {path} HTTP/1.1\r\nHost: {}\r\n", self.address);
        head.extend(headers.iter().map(|header| format!("{header}\r\n")));
        head.extend(self.cookie.iter().map(|cookie| format!("Cookie: {cookie}\r\n")));
        if !matches!(method, "GET" | "HEAD") || !body.is_empty() {
            head += &format!("Content-Length: {}\r\n", body.len());
        }
        let mut wire = match self.wire.take() {
            Some(wire) => wire,
            None => TcpStream::connect(self.address)?.into(),
        };
        wire.try_send([head.as_bytes(), b"\r\n", body].concat())?;
        let reply = if method == "HEAD" { wire.head()? } else { wire.message()? };
        if let Some(ours) = reply.all("set-cookie").iter().find(|c| c.starts_with("roost_uid=")) {
            self.cookie = ours.split(';').next().map(Into::into);
        }
        // A refusal may leave our body unread, which ends the connection.
        if reply.header("connection") != Some("close") && reply.status() < 400 {
            self.wire = Some(wire);
        }
        Ok(reply)
    }
}
