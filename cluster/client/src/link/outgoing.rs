//! Frames on their way out. Those added in one turn of the event loop leave in one write.

use std::io;

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

const MAX_WAITING_BYTES: usize = 8 << 20;
const KEPT_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Outgoing {
    state: Mutex<State>,
    added: Notify,
}

#[derive(Default)]
struct State {
    bytes: Vec<u8>,
    is_closed: bool,
}

impl Outgoing {
    /// Returns false, and adds nothing, if the link has closed.
    pub fn add(&self, write: impl FnOnce(&mut Vec<u8>)) -> bool {
        let mut state = self.state.lock();
        if state.is_closed {
            return false;
        }
        if state.bytes.is_empty() {
            self.added.notify_one();
        }
        write(&mut state.bytes);
        true
    }

    /// Whoever adds frames must stop while this holds.
    pub fn is_full(&self) -> bool {
        self.state.lock().bytes.len() >= MAX_WAITING_BYTES
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    /// What was added is still written.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.added.notify_one();
    }

    /// Writes until closed, and then ends the stream.
    pub async fn write_to(&self, mut stream: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut writing = Vec::new();
        loop {
            self.added.notified().await;
            let is_last = {
                let mut state = self.state.lock();
                std::mem::swap(&mut state.bytes, &mut writing);
                state.is_closed
            };
            stream.write_all(&writing).await?;
            if is_last {
                return stream.shutdown().await;
            }
            stream.flush().await?;
            writing.clear();
            writing.shrink_to(KEPT_BYTES);
        }
    }
}
