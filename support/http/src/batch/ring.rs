//! Makes many sends and receives in one system call, through io_uring.

#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};

use io_uring::types::Fd;
use io_uring::{IoUring, Probe, opcode};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};

/// Nothing waits for its socket, so no transfer outlasts the call that submits it.
pub const SEND: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);
pub const RECEIVE: RecvFlags = RecvFlags::DONTWAIT;

pub type Outcome = Result<usize, Errno>;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Send,
    Receive,
}

pub struct Ring(IoUring);

impl Ring {
    /// It fails on an old kernel, and under Docker's default seccomp profile.
    pub fn new(max_transfers: usize) -> io::Result<Self> {
        let (ring, mut probe) = (IoUring::new(max_transfers as u32)?, Probe::new());
        ring.submitter().register_probe(&mut probe)?;
        match [opcode::Send::CODE, opcode::Recv::CODE].map(|code| probe.is_supported(code)) {
            [true, true] => Ok(Self(ring)),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Transfers each range of `bytes`, and sets the outcome at its position. A ring that fails is
    /// given up, and leaves the outcomes of what it has not done as they were.
    pub fn run<'a>(
        mut self,
        bytes: &mut Box<[u8]>,
        transfers: impl Iterator<Item = (Direction, BorrowedFd<'a>, Range<usize>)>,
        outcomes: &mut [Outcome],
    ) -> io::Result<Self> {
        let (mut submissions, mut out) = (self.0.submission(), 0);
        let (start, size) = (bytes.as_mut_ptr(), bytes.len());
        for (position, (direction, socket, range)) in transfers.enumerate() {
            assert!(range.start <= range.end && range.end <= size);
            let (socket, data) = (Fd(socket.as_raw_fd()), start.wrapping_add(range.start));
            let entry = match (direction, range.len() as u32) {
                (Direction::Send, length) => {
                    opcode::Send::new(socket, data, length).flags(SEND.bits() as i32).build()
                }
                (Direction::Receive, length) => {
                    opcode::Recv::new(socket, data, length).flags(RECEIVE.bits() as i32).build()
                }
            };
            // SAFETY: The range lies in `bytes`, which is borrowed until this function returns, as
            // is the socket. By then each transfer has completed, or `bytes` is leaked.
            out +=
                usize::from(unsafe { submissions.push(&entry.user_data(position as u64)) }.is_ok());
        }
        drop(submissions);
        while out > 0 {
            let submitted = self.0.submit_and_wait(out);
            for done in self.0.completion() {
                let count = usize::try_from(done.result());
                outcomes[done.user_data() as usize] =
                    count.map_err(|_| Errno::from_raw_os_error(-done.result()));
                out -= 1;
            }
            match submitted {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                    Box::leak(std::mem::replace(bytes, bytes.clone()));
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(self)
    }
}
