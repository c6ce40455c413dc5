//! Frames on their way out. Those added in one turn of the event loop leave in one write.

use std::io;

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, Semaphore};

const MAX_WAITING_BYTES: usize = 8 << 20;
const KEPT_BYTES: usize = 256 << 10;
/// The pieces of all streamed bodies may take this much, so a whole reply waits behind no more.
const STREAMED_BYTES: usize = 128 << 10;

pub struct Outgoing {
    state: Mutex<State>,
    added: Notify,
    room_for_pieces: Semaphore,
}

impl Default for Outgoing {
    fn default() -> Self {
        let room_for_pieces = Semaphore::new(STREAMED_BYTES);
        Self { state: Mutex::default(), added: Notify::new(), room_for_pieces }
    }
}

#[derive(Default)]
struct State {
    bytes: Vec<u8>,
    /// How much of `room_for_pieces` they hold.
    piece_bytes: usize,
    is_closed: bool,
}

impl Outgoing {
    /// Returns false, and adds nothing, if the link has closed.
    pub fn add(&self, write: impl FnOnce(&mut Vec<u8>)) -> bool {
        self.add_holding(0, write)
    }

    /// As [`add`](Self::add), for `bytes` of a streamed body. Streams take turns to wait for room.
    pub async fn add_piece(&self, bytes: u32, write: impl FnOnce(&mut Vec<u8>)) -> bool {
        let Ok(room) = self.room_for_pieces.acquire_many(bytes).await else { return false };
        room.forget();
        self.add_holding(bytes as usize, write)
    }

    fn add_holding(&self, piece_bytes: usize, write: impl FnOnce(&mut Vec<u8>)) -> bool {
        let mut state = self.state.lock();
        if state.is_closed {
            return false;
        }
        if state.bytes.is_empty() {
            self.added.notify_one();
        }
        write(&mut state.bytes);
        state.piece_bytes += piece_bytes;
        true
    }

    /// Whoever adds frames must stop while this holds.
    pub fn is_full(&self) -> bool {
        self.state.lock().bytes.len() >= MAX_WAITING_BYTES
    }

    /// What was added is still written.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.room_for_pieces.close();
        self.added.notify_one();
    }

    /// Writes until closed, and then ends the stream.
    pub async fn write_to(&self, mut stream: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut writing = Vec::new();
        loop {
            self.added.notified().await;
            let (piece_bytes, is_last) = {
                let mut state = self.state.lock();
                std::mem::swap(&mut state.bytes, &mut writing);
                (std::mem::take(&mut state.piece_bytes), state.is_closed)
            };
            stream.write_all(&writing).await?;
            if is_last {
                return stream.shutdown().await;
            }
            stream.flush().await?;
            self.room_for_pieces.add_permits(piece_bytes);
            writing.clear();
            writing.shrink_to(KEPT_BYTES);
        }
    }
}
