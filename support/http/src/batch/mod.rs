//! Makes the small reads and writes of one turn of a serving thread in one system call.
//!
//! A write to an app wakes it, and so does a read from its Unix socket, which makes room there. On a
//! busy core the app then takes the thread's place. One by one, each would cost two context switches.

mod ring;
mod socket;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::task::{Poll, Waker};

use rustix::io::Errno;
use smallvec::SmallVec;

use self::ring::{Direction, Outcome, Ring};
pub use self::socket::{BatchedSocket, SharedSocket};
use crate::after_other_tasks;

const MAX_TRANSFERS: usize = 128;
const MAX_BYTES: usize = 512 << 10;
/// A larger transfer would lose more by its copy than it gains.
const MAX_BYTES_EACH: usize = 8000;
/// The outcome of a transfer that was not tried, which its socket then makes itself.
const UNTRIED: Outcome = Err(Errno::INTR);

thread_local! {
    /// It is set while [`run_batches`] runs on the thread.
    static BATCH: RefCell<Option<Batch>> = const { RefCell::new(None) };
}

struct Batch {
    transfers: Vec<Transfer>,
    bytes: Box<[u8]>,
    runner: Option<Waker>,
}

struct Transfer {
    direction: Direction,
    socket: Arc<SharedSocket>,
    range: Range<usize>,
}

/// Adds a transfer to the thread's batch, if it has one with room. `fill` is given its bytes.
fn enqueue(
    direction: Direction,
    socket: &Arc<SharedSocket>,
    length: usize,
    fill: impl FnOnce(&mut [u8]),
) -> bool {
    BATCH.with_borrow_mut(|batch| {
        let Some(Batch { transfers, bytes, runner }) = batch else { return false };
        let start = transfers.last().map_or(0, |last| last.range.end);
        let range = start..start + length;
        if transfers.len() == MAX_TRANSFERS || length > MAX_BYTES_EACH || range.end > bytes.len() {
            return false;
        }
        fill(&mut bytes[range.clone()]);
        transfers.push(Transfer { direction, socket: socket.clone(), range });
        runner.take().into_iter().for_each(Waker::wake);
        true
    })
}

/// Runs the calling thread's batches, for as long as the kernel lets it.
pub(crate) async fn run_batches() {
    let Err(error) = try_run_batches().await;
    tracing::debug!(%error, "cannot use io_uring, so each read and write is a system call");
}

async fn try_run_batches() -> io::Result<Infallible> {
    let mut ring = Ring::new(MAX_TRANSFERS)?;
    let mut batch = Batch { transfers: Vec::new(), bytes: vec![0; MAX_BYTES].into(), runner: None };
    loop {
        BATCH.set(Some(batch));
        gather().await;
        batch = BATCH.take().expect("only this task takes the batch");
        ring = batch.run(ring)?;
        batch.transfers.clear();
    }
}

/// Waits for a transfer, and then until the thread's ready tasks add no more.
async fn gather() {
    let queued = || BATCH.with_borrow(|batch| batch.as_ref().map_or(0, |it| it.transfers.len()));
    poll_fn(|context| {
        if queued() > 0 {
            return Poll::Ready(());
        }
        let runner = Some(context.waker().clone());
        BATCH.with_borrow_mut(|batch| batch.as_mut().map(|batch| batch.runner = runner));
        Poll::Pending
    })
    .await;
    let mut seen = 0;
    while std::mem::replace(&mut seen, queued()) < seen {
        after_other_tasks().await;
    }
}

impl Batch {
    fn run(&mut self, ring: Ring) -> io::Result<Ring> {
        let Self { transfers, bytes, .. } = self;
        let ends = transfers.iter().map(|it| it.socket.end(it.direction).lock());
        let ends = SmallVec::<[_; MAX_TRANSFERS]>::from_iter(ends);
        let mut outcomes = [UNTRIED; MAX_TRANSFERS];
        let kept = match &transfers[..] {
            // Its socket's own system call is cheaper.
            [_] => Ok(ring),
            all => {
                let all = all.iter().map(|it| (it.direction, it.socket.as_fd(), it.range.clone()));
                ring.run(bytes, all, &mut outcomes)
            }
        };
        for ((transfer, mut end), outcome) in transfers.iter().zip(ends).zip(outcomes) {
            end.finish(transfer.direction, outcome, &bytes[transfer.range.clone()]);
        }
        kept
    }
}
