//! A response's body that arrives on a link in pieces.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use hyper::HeaderMap;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use parking_lot::Mutex;
use roost_http::{BoxError, FramePoll};

use super::WINDOW_BYTES;
use super::connection::Link;

/// Pieces that wait are joined up to this size.
const JOINED_BYTES: usize = 32 << 10;
const CREDIT_BYTES: usize = WINDOW_BYTES / 4;

/// What has arrived of a body and is not yet taken.
#[derive(Default)]
pub struct Inbox(Mutex<Arrived>);

#[derive(Default)]
struct Arrived {
    pieces: VecDeque<Vec<u8>>,
    bytes: usize,
    end: Option<End>,
    reader: Option<Waker>,
}

enum End {
    Whole { trailers: HeaderMap },
    Broken,
}

impl Inbox {
    /// Returns false if the node has overrun its window. The data is copied, as a slice of a few
    /// bytes would keep the link's whole buffer for as long as its client is slow.
    pub fn add(&self, data: &[u8]) -> bool {
        let mut arrived = self.0.lock();
        match arrived.pieces.back_mut() {
            Some(last) if last.len() + data.len() <= JOINED_BYTES => last.extend_from_slice(data),
            _ => arrived.pieces.push_back(data.to_vec()),
        }
        arrived.bytes += data.len();
        arrived.wake();
        arrived.bytes <= WINDOW_BYTES
    }

    /// `None` says that the body was broken off.
    pub fn end(&self, trailers: Option<HeaderMap>) {
        let mut arrived = self.0.lock();
        arrived.end = Some(trailers.map_or(End::Broken, |trailers| End::Whole { trailers }));
        arrived.wake();
    }
}

impl Arrived {
    fn wake(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }
}

pub struct Download {
    /// This keeps the link open, also once its node has left the table.
    link: Arc<Link>,
    id: u64,
    inbox: Arc<Inbox>,
    bytes_left: Option<u64>,
    /// What has been taken since the node last got credit.
    taken: usize,
    has_paused: bool,
}

impl Download {
    pub fn new(link: Arc<Link>, id: u64, inbox: Arc<Inbox>, length: Option<u64>) -> Self {
        Self { link, id, inbox, bytes_left: length, taken: 0, has_paused: false }
    }

    fn note_taken(&mut self, bytes: usize) {
        self.bytes_left = self.bytes_left.map(|left| left.saturating_sub(bytes as u64));
        self.taken += bytes;
        if self.taken >= CREDIT_BYTES {
            self.link.give_credit(self.id, std::mem::take(&mut self.taken) as u32);
        }
    }
}

impl HttpBody for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> FramePoll {
        let download = self.get_mut();
        let mut arrived = download.inbox.0.lock();
        if let Some(piece) = arrived.pieces.pop_front() {
            arrived.bytes -= piece.len();
            drop(arrived);
            download.note_taken(piece.len());
            return Poll::Ready(Some(Ok(Frame::data(piece.into()))));
        }
        match &mut arrived.end {
            None => arrived.reader = Some(context.waker().clone()),
            Some(End::Whole { trailers }) if trailers.is_empty() => return Poll::Ready(None),
            Some(End::Whole { trailers }) => {
                return Poll::Ready(Some(Ok(Frame::trailers(std::mem::take(trailers)))));
            }
            // hyper writes what it has taken only when it must wait, and drops it at an error.
            Some(End::Broken) if !std::mem::replace(&mut download.has_paused, true) => {
                context.waker().wake_by_ref();
            }
            Some(End::Broken) => return Poll::Ready(Some(Err("the node broke it off".into()))),
        }
        Poll::Pending
    }

    fn size_hint(&self) -> SizeHint {
        self.bytes_left.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.link.abandon(self.id);
    }
}
