//! A stream socket whose small reads and writes join the thread's batch.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::BytesMut;
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{recv, send};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::task::coop::poll_proceed;

use super::ring::{Direction, Outcome, RECEIVE, SEND};
use super::{MAX_BYTES_EACH, UNTRIED, enqueue};

const MAX_READ_BYTES: usize = 64 << 10;
/// An idle socket keeps at most this much of its inbox.
const KEPT_INBOX_BYTES: usize = 512;

/// What other threads may see of a socket. It stays open for as long as they do.
pub struct SharedSocket {
    socket: OwnedFd,
    sending: Mutex<End>,
    /// It is locked across each read, so its total and the kernel's count add up.
    receiving: Mutex<End>,
}

#[derive(Default)]
pub(super) struct End {
    state: State,
    /// The bytes that have left the kernel, and those of them that the task has yet to take.
    total: u64,
    inbox: Vec<u8>,
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    /// A task that `awaits_answer` is not woken if all was sent.
    Queued {
        task: Waker,
        awaits_answer: bool,
    },
    Done(Outcome),
}

impl SharedSocket {
    pub fn new(socket: impl Into<OwnedFd>) -> Arc<Self> {
        let (sending, receiving) = Default::default();
        Arc::new(Self { socket: socket.into(), sending, receiving })
    }

    pub fn bytes_read(&self) -> u64 {
        self.receiving.lock().total
    }

    /// All that the peer has sent so far, whether read or not.
    pub fn bytes_arrived(&self) -> u64 {
        self.with_unread(&self.receiving.lock())
    }

    /// It is `None` during a read, which another thread's batch can make long.
    pub fn try_bytes_read(&self) -> Option<u64> {
        Some(self.receiving.try_lock()?.total)
    }

    pub fn try_bytes_arrived(&self) -> Option<u64> {
        Some(self.with_unread(&*self.receiving.try_lock()?))
    }

    fn with_unread(&self, locked: &End) -> u64 {
        locked.total + rustix::io::ioctl_fionread(&self.socket).unwrap_or(0)
    }

    pub(super) fn end(&self, direction: Direction) -> &Mutex<End> {
        match direction {
            Direction::Send => &self.sending,
            Direction::Receive => &self.receiving,
        }
    }
}

impl AsFd for SharedSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl AsRawFd for SharedSocket {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

impl End {
    pub(super) fn finish(&mut self, direction: Direction, outcome: Outcome, bytes: &[u8]) {
        if let (Direction::Receive, Ok(count)) = (direction, outcome) {
            self.inbox.extend_from_slice(&bytes[..count]);
            self.total += count as u64;
        }
        if let State::Queued { task, awaits_answer } =
            std::mem::replace(&mut self.state, State::Done(outcome))
            && !(awaits_answer && outcome == Ok(bytes.len()))
        {
            task.wake();
        }
    }

    /// Takes the outcome of the transfer that was queued, if there is one.
    fn poll_outcome(&mut self, context: &Context<'_>) -> Poll<Option<Outcome>> {
        if let State::Queued { task, .. } = &mut self.state {
            task.clone_from(context.waker());
            return Poll::Pending;
        }
        match std::mem::take(&mut self.state) {
            State::Done(outcome) => Poll::Ready(Some(outcome)),
            _ => Poll::Ready(None),
        }
    }
}

/// The runtime watches it for room only while it is full, so the peer's reads wake nobody here.
pub struct BatchedSocket {
    input: AsyncFd<Arc<SharedSocket>>,
    room: Option<AsyncFd<Arc<SharedSocket>>>,
    joins_batches: bool,
    /// The last read has not shown that the socket is empty.
    may_have_input: bool,
    /// The size of the last read.
    asked: usize,
}

impl BatchedSocket {
    /// Unless it `joins_batches`, each read and write is made at once.
    pub fn new(socket: Arc<SharedSocket>, joins_batches: bool) -> io::Result<Self> {
        let input = watch_for(Interest::READABLE, socket)?;
        Ok(Self { input, room: None, joins_batches, may_have_input: false, asked: 0 })
    }

    /// After a pending read, whether that may yet take bytes from the kernel before its next poll.
    pub fn is_reading(&self) -> bool {
        self.may_have_input
    }

    /// After a pending write, whether that waits for the peer to read.
    pub fn is_full(&self) -> bool {
        self.room.is_some()
    }

    /// Appends to `buffer`, which must have room, and returns how much. At the end that is 0.
    pub fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut BytesMut,
    ) -> Poll<io::Result<usize>> {
        let socket = self.input.get_ref();
        loop {
            let mut end = socket.receiving.lock();
            let room = buffer.capacity() - buffer.len();
            let queued = ready!(end.poll_outcome(context));
            if queued.is_none() && !self.may_have_input {
                ready!(self.input.poll_read_ready(context))?.clear_ready();
                (self.may_have_input, self.asked) = (true, room.min(MAX_BYTES_EACH));
                if self.joins_batches && enqueue(Direction::Receive, socket, self.asked, |_| ()) {
                    end.state =
                        State::Queued { task: context.waker().clone(), awaits_answer: false };
                    return Poll::Pending;
                }
            } else if queued.is_none() {
                ready!(poll_proceed(context)).made_progress();
            }
            let outcome = match queued.filter(|&outcome| outcome != UNTRIED) {
                Some(outcome) => {
                    buffer.extend_from_slice(&end.inbox);
                    end.inbox.clear();
                    end.inbox.shrink_to(KEPT_INBOX_BYTES);
                    outcome
                }
                None => {
                    self.asked = room.min(MAX_READ_BYTES);
                    read_now(socket, buffer, self.asked).inspect(|&count| end.total += count as u64)
                }
            };
            self.may_have_input = outcome == Ok(self.asked);
            if outcome != Err(Errno::AGAIN) {
                return Poll::Ready(Ok(outcome?));
            }
        }
    }

    /// Returns how many of `bytes` were written. Until it does, call it with the same bytes. A task
    /// that `awaits_answer` is not woken for a write that went whole, as the answer will wake it.
    pub fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        bytes: &[u8],
        awaits_answer: bool,
    ) -> Poll<io::Result<usize>> {
        let socket = self.input.get_ref();
        let mut end = socket.sending.lock();
        let mut queued = ready!(end.poll_outcome(context));
        let fill = |room: &mut [u8]| room.copy_from_slice(bytes);
        let may_join = self.joins_batches && queued.is_none() && self.room.is_none();
        if may_join && enqueue(Direction::Send, socket, bytes.len(), fill) {
            end.state = State::Queued { task: context.waker().clone(), awaits_answer };
            return Poll::Pending;
        }
        if queued.is_none() {
            // A peer that reads as fast as this writes must not keep the thread.
            ready!(poll_proceed(context)).made_progress();
        }
        loop {
            let outcome = queued.take().filter(|&outcome| outcome != UNTRIED);
            match outcome.unwrap_or_else(|| send(socket, bytes, SEND)) {
                Err(Errno::AGAIN) => {}
                outcome => {
                    self.room.take_if(|_| outcome == Ok(bytes.len()));
                    return Poll::Ready(Ok(outcome?));
                }
            }
            let room = match self.room.take() {
                Some(room) => room,
                None => {
                    watch_for(Interest::WRITABLE, SharedSocket::new(socket.socket.try_clone()?))?
                }
            };
            ready!(self.room.insert(room).poll_write_ready(context))?.clear_ready();
        }
    }
}

impl AsFd for BatchedSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.input.get_ref().as_fd()
    }
}

#[allow(unsafe_code)]
fn watch_for(
    interest: Interest,
    socket: Arc<SharedSocket>,
) -> io::Result<AsyncFd<Arc<SharedSocket>>> {
    // SAFETY: A `SharedSocket` owns its descriptor, and never replaces it.
    Ok(unsafe { AsyncFd::register_with_interest(socket, interest) }?)
}

fn read_now(socket: &SharedSocket, buffer: &mut BytesMut, room: usize) -> Outcome {
    thread_local! {
        static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; MAX_READ_BYTES].into());
    }
    SCRATCH.with_borrow_mut(|scratch| {
        let (count, _) = recv(socket, &mut scratch[..room], RECEIVE)?;
        buffer.extend_from_slice(&scratch[..count]);
        Ok(count)
    })
}
