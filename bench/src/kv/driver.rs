//! One thread's connections on a bare readiness loop: a write and a read for each batch.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use socket2::Socket;

use super::batch::{Batch, MAX_LINE_BYTES, Tally};
use super::options::Options;
use super::templates::Templates;
use crate::stats::Histogram;

const READ_BYTES: usize = 64 << 10;
const STALL_CHECK_INTERVAL: Duration = Duration::from_millis(100);

pub struct Driver<'t> {
    poll: Poll,
    connections: Vec<Option<Connection<'t>>>,
    timeout: Duration,
}

impl<'t> Driver<'t> {
    pub fn connect(options: &Options, templates: &'t Templates, count: usize) -> Result<Self> {
        let (poll, mut connections) = (Poll::new()?, Vec::new());
        for token in (0..count).map(Token) {
            let socket = open(&options.server, options.timeout)
                .with_context(|| format!("cannot connect to {}", options.server))?;
            socket.set_nonblocking(true)?;
            let source = &mut SourceFd(&socket.as_raw_fd());
            poll.registry().register(source, token, Interest::READABLE)?;
            connections.push(Some(Connection {
                socket,
                token,
                batch: Batch::new(templates),
                sent_at: Instant::now(),
                written: 0,
                awaits_room: false,
                input: vec![0; READ_BYTES + MAX_LINE_BYTES + templates.hit.len()],
                filled: 0,
            }));
        }
        Ok(Self { poll, connections, timeout: options.timeout })
    }

    /// Keeps a batch in flight on each connection, until it fails or `fill` leaves one empty.
    pub fn run(
        mut self,
        mut fill: impl FnMut(&mut Batch<'_>, Instant),
    ) -> Result<(Tally, Histogram)> {
        let (mut tally, mut latencies) = (Tally::default(), Histogram::default());
        let mut open = self.connections.len();
        let mut events = Events::with_capacity(open);
        let mut due: Vec<usize> = (0..open).collect();
        let mut next_stall_check = Instant::now() + STALL_CHECK_INTERVAL;
        loop {
            for index in due.drain(..) {
                let Some(connection) = &mut self.connections[index] else { continue };
                let progress = connection.receive(&mut tally, &mut latencies, self.timeout);
                match progress.and_then(|now| connection.send(&mut fill, now, self.poll.registry()))
                {
                    Ok(()) if !connection.batch.is_answered() => continue,
                    Ok(()) => {}
                    Err(error) => tally.errors.add(&error.to_string(), 1),
                }
                self.connections[index] = None;
                open -= 1;
            }
            if open == 0 {
                return Ok((tally, latencies));
            }
            match self.poll.poll(&mut events, Some(STALL_CHECK_INTERVAL)) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error.into()),
                _ => due.extend(events.iter().map(|event| event.token().0)),
            }
            let now = Instant::now();
            if now >= next_stall_check {
                next_stall_check = now + STALL_CHECK_INTERVAL;
                let stalled = self.connections.iter().flatten();
                let stalled = stalled.filter(|each| now - each.sent_at > STALL_CHECK_INTERVAL);
                due.extend(stalled.map(|connection| connection.token.0));
            }
        }
    }
}

fn open(server: &str, timeout: Duration) -> io::Result<Socket> {
    if let Some(path) = server.strip_prefix("unix:") {
        return Ok(UnixStream::connect(path)?.into());
    }
    let mut failure = ErrorKind::AddrNotAvailable.into();
    for address in server.to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, timeout) {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream.into()),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

struct Connection<'t> {
    socket: Socket,
    token: Token,
    batch: Batch<'t>,
    sent_at: Instant,
    written: usize,
    awaits_room: bool,
    input: Vec<u8>,
    filled: usize,
}

impl Connection<'_> {
    /// Reads and checks the replies that have arrived, and returns the time of the last read.
    fn receive(
        &mut self,
        tally: &mut Tally,
        latencies: &mut Histogram,
        timeout: Duration,
    ) -> Result<Instant> {
        loop {
            let count = match self.socket.read(&mut self.input[self.filled..]) {
                Ok(0) => bail!("the server closed the connection"),
                Ok(count) => count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
                Err(error) => return Err(error.into()),
            };
            let (now, before, end) = (Instant::now(), tally.operations(), self.filled + count);
            let used = self.batch.check(&self.input[..end], tally)?;
            self.input.copy_within(used..end, 0);
            self.filled = end - used;
            latencies.record(now - self.sent_at, tally.operations() - before);
            ensure!(self.batch.is_answered() || now - self.sent_at < timeout, "timed out");
            // A short read emptied the socket, so another would only cost a system call.
            if end < self.input.len() {
                return Ok(now);
            }
        }
    }

    fn send(
        &mut self,
        fill: &mut impl FnMut(&mut Batch<'_>, Instant),
        now: Instant,
        registry: &Registry,
    ) -> Result<()> {
        if self.batch.is_answered() {
            self.batch.clear();
            fill(&mut self.batch, now);
            (self.written, self.sent_at) = (0, Instant::now());
        }
        let requests = self.batch.requests();
        while self.written < requests.len() {
            match self.socket.write(&requests[self.written..]) {
                Ok(count) => self.written += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error.into()),
            }
        }
        // A standing interest in writing would wake us each time the server reads.
        let awaits_room = self.written < requests.len();
        if awaits_room != std::mem::replace(&mut self.awaits_room, awaits_room) {
            let extra = if awaits_room { Interest::WRITABLE } else { Interest::READABLE };
            let source = &mut SourceFd(&self.socket.as_raw_fd());
            registry.reregister(source, self.token, Interest::READABLE | extra)?;
        }
        Ok(())
    }
}
