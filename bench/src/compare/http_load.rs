//! Closed-loop HTTP load from returning users, with one write and one read for each request.

use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use crate::http::USER_COOKIE;
use crate::stats::excerpt;

const CONNECTIONS: usize = 50;
const MAX_REPLY_BYTES: usize = 4096;
const TIMEOUT: Duration = Duration::from_secs(20);

/// Makes an id of the form that a router hands out.
pub fn new_user() -> String {
    let (first, last) = (fastrand::u32(..), fastrand::u64(..1 << 48));
    format!("{first:08x}-0000-4000-8000-{last:012x}")
}

struct User {
    request: Vec<u8>,
    /// The expected body of the reply, up to the count.
    prefix: Vec<u8>,
    count: u64,
}

/// Each connection has a group of users to itself, and takes them in turn.
pub struct HttpLoad {
    address: String,
    /// What a request adds to its user's count.
    step: u64,
    groups: Vec<(Vec<User>, usize)>,
}

impl HttpLoad {
    pub fn new(address: &str, method: &str, path: &str, users: usize) -> Self {
        let user = |_| {
            let user = new_user();
            let request = format!(
                "{method} {path} HTTP/1.1\r\nhost: {address}\r\ncookie: {USER_COOKIE}={user}\r\n\
                 content-length: 0\r\n\r\n"
            );
            let prefix = format!("{{\"user\":\"{user}\",\"count\":").into();
            User { request: request.into(), prefix, count: 0 }
        };
        let group = |_| ((0..users.div_ceil(CONNECTIONS)).map(user).collect(), 0);
        let groups = (0..CONNECTIONS).map(group).collect();
        Self { address: address.into(), step: (method == "POST").into(), groups }
    }

    /// Sends one request from each user, so that the servers know them all.
    pub fn warm_up(&mut self) -> Result<u64> {
        let each = self.groups[0].0.len();
        self.run(|answered| answered < each)
    }

    pub fn run_for(&mut self, duration: Duration) -> Result<u64> {
        let end = Instant::now() + duration;
        self.run(|_| Instant::now() < end)
    }

    /// Runs each connection while `keep_going` accepts its count of replies. A wrong reply fails.
    fn run(&mut self, keep_going: impl Fn(usize) -> bool) -> Result<u64> {
        let (mut poll, mut connections) = (Poll::new()?, Vec::new());
        for (index, (users, turn)) in self.groups.iter().enumerate() {
            let stream = std::net::TcpStream::connect(&self.address)?;
            stream.set_nodelay(true)?;
            stream.set_nonblocking(true)?;
            let mut stream = TcpStream::from_std(stream);
            poll.registry().register(&mut stream, Token(index), Interest::READABLE)?;
            // With one small request in flight, the socket always has room.
            stream.write_all(&users[*turn].request)?;
            connections.push(Connection {
                stream,
                input: [0; MAX_REPLY_BYTES],
                filled: 0,
                answered: 0,
            });
        }
        let (mut events, mut open) = (Events::with_capacity(CONNECTIONS), CONNECTIONS);
        while open > 0 {
            match poll.poll(&mut events, Some(TIMEOUT)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            ensure!(!events.is_empty(), "no reply for {TIMEOUT:?}");
            for Token(index) in events.iter().map(|event| event.token()) {
                let (connection, (users, turn)) =
                    (&mut connections[index], &mut self.groups[index]);
                match connection.stream.read(&mut connection.input[connection.filled..]) {
                    Ok(0) => bail!("the server closed a connection, or its reply is too long"),
                    Ok(count) => connection.filled += count,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                    Err(error) => return Err(error.into()),
                }
                let user = &mut users[*turn];
                if !is_answer(
                    &connection.input[..connection.filled],
                    &user.prefix,
                    user.count + self.step,
                )? {
                    continue;
                }
                user.count += self.step;
                *turn = (*turn + 1) % users.len();
                (connection.filled, connection.answered) = (0, connection.answered + 1);
                if keep_going(connection.answered) {
                    connection.stream.write_all(&users[*turn].request)?;
                } else {
                    poll.registry().deregister(&mut connection.stream)?;
                    open -= 1;
                }
            }
        }
        Ok(connections.iter().map(|connection| connection.answered as u64).sum())
    }
}

struct Connection {
    stream: TcpStream,
    input: [u8; MAX_REPLY_BYTES],
    filled: usize,
    answered: usize,
}

/// Returns whether the whole reply has arrived. One with another user or count is an error.
fn is_answer(input: &[u8], prefix: &[u8], count: u64) -> Result<bool> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut head = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(start) = head.parse(input)? else { return Ok(false) };
    let body = &input[start..];
    ensure!(head.code == Some(200), "status {}: {}", head.code.unwrap_or(0), excerpt(body));
    let length = head.headers.iter().find(|h| h.name.eq_ignore_ascii_case("content-length"));
    if (body.len() as u64) < length.and_then(|h| leading_number(h.value)).context("no length")? {
        return Ok(false);
    }
    let found = body.strip_prefix(prefix).and_then(leading_number);
    ensure!(found == Some(count), "expected {}{count}, not {}", excerpt(prefix), excerpt(body));
    Ok(true)
}

fn leading_number(bytes: &[u8]) -> Option<u64> {
    str::from_utf8(bytes.split(|byte| !byte.is_ascii_digit()).next()?).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::stub_server;

    #[test]
    fn a_reply_counts_only_when_whole_and_right() {
        let reply = b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nann:12}";
        assert!((0..reply.len()).all(|end| !is_answer(&reply[..end], b"ann:", 12).unwrap()));
        assert!(is_answer(reply, b"ann:", 12).unwrap());
        assert!(is_answer(reply, b"ann:", 1).is_err() && is_answer(reply, b"bob:", 12).is_err());
        assert!(is_answer(b"HTTP/1.1 503 Busy\r\n\r\n", b"", 0).is_err());
    }

    #[test]
    fn everyone_visits_and_a_server_that_does_not_count_is_caught() {
        let server = stub_server().unwrap();
        assert_eq!(HttpLoad::new(&server.address, "GET", "/", 150).warm_up().unwrap(), 150);
        let error = HttpLoad::new(&server.address, "POST", "/", 1).warm_up().unwrap_err();
        assert!(error.to_string().contains("\"count\":1, not"), "{error}");
    }
}
