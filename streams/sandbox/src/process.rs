//! The parent's hold on one child.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use roost_model::Stored;

use crate::failure::{Cause, Fault};
use crate::wire::{self, Answers, Reply, Request, Start};

const START_TIME: Duration = Duration::from_secs(10);

/// A child process. Dropping it kills the child.
pub struct Process {
    child: Child,
    /// The child's standard input and output. Unlike a pipe, a socket has timeouts.
    socket: UnixStream,
}

impl Process {
    pub fn start(command: &[OsString], start: &Start) -> io::Result<Self> {
        let Some((program, arguments)) = command.split_first() else {
            return Err(io::Error::new(ErrorKind::InvalidInput, "its command is empty"));
        };
        let (socket, theirs) = UnixStream::pair()?;
        let child = Command::new(program)
            .args(arguments)
            .env_clear()
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::null())
            // Ctrl-C goes to a whole group, and a parent that is stopping still has work to finish.
            .process_group(0)
            .spawn()?;
        let mut process = Self { child, socket };
        match process.exchange(start, START_TIME) {
            Ok(Reply(Ok(_))) => Ok(process),
            Ok(Reply(Err(fault))) => Err(io::Error::other(fault.detail)),
            Err(error) => Err(io::Error::new(error.kind(), format!("it did not answer: {error}"))),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// After a fault whose cause [ends the child](Cause::ends_child), drop the process.
    pub fn run(&mut self, request: &Request, time: Duration) -> Answers {
        let Reply(answers) = self.ask(request, time)?;
        match answers {
            Ok(answers) if answers.len() != request.records.len() => Err(Cause::Crashed.into()),
            answers => answers,
        }
    }

    /// Sends a message and waits for the reply. After an error, drop the process.
    pub fn ask<'a, R: for<'r> Stored<'r>>(
        &mut self,
        message: &impl Stored<'a>,
        time: Duration,
    ) -> Result<R, Fault> {
        self.exchange(message, time).map_err(|error| match error.kind() {
            ErrorKind::TimedOut | ErrorKind::WouldBlock => Cause::OutOfTime.into(),
            _ => Cause::Crashed.into(),
        })
    }

    fn exchange<'a, R: for<'r> Stored<'r>>(
        &mut self,
        message: &impl Stored<'a>,
        time: Duration,
    ) -> io::Result<R> {
        let mut socket = TimedSocket { socket: &self.socket, started: Instant::now(), time };
        wire::send(&mut socket, message)?;
        wire::receive(&mut socket, &mut Vec::new())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}

/// All reads and writes share one deadline.
struct TimedSocket<'a> {
    socket: &'a UnixStream,
    started: Instant,
    time: Duration,
}

impl TimedSocket<'_> {
    /// The kernel starts the timeout afresh for each piece of a long write.
    const MAX_WRITE_BYTES: usize = 32 << 10;

    fn time_left(&self) -> io::Result<Duration> {
        match self.time.saturating_sub(self.started.elapsed()) {
            Duration::ZERO => Err(ErrorKind::TimedOut.into()),
            left => Ok(left),
        }
    }
}

impl Read for TimedSocket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.set_read_timeout(Some(self.time_left()?))?;
        self.socket.read(buffer)
    }
}

impl Write for TimedSocket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.set_write_timeout(Some(self.time_left()?))?;
        self.socket.write(&bytes[..bytes.len().min(Self::MAX_WRITE_BYTES)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
