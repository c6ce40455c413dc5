//! Notices an app that gives up on a slow command. It would take that for a miss.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use roost_core::Core;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::sweep::Watch;

/// A client that hangs up after waiting this long has timed out. Sooner, it wanted no reply.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(100);

/// Since when a connection's client has waited, and the latest request that it may be serving.
#[derive(Default)]
pub struct Waiting(Mutex<Option<(Instant, u64)>>);

/// Lives while a client waits for the reply to a command on a plain key.
pub struct Wait<'a> {
    core: &'a Core,
    watch: &'a Watch,
}

impl<'a> Wait<'a> {
    pub fn begin(core: &'a Core, watch: &'a Watch, latest_request: u64) -> Self {
        *watch.waiting.0.lock() = Some((Instant::now(), latest_request));
        Self { core, watch }
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.watch.note_hang_up(self.core);
        *self.watch.waiting.0.lock() = None;
    }
}

impl Watch {
    /// If the client has given up on its reply, fails the requests that may have asked for it.
    pub(super) fn note_hang_up(&self, core: &Core) {
        let waiting = *self.waiting.0.lock();
        if let Some((since, latest_request)) = waiting
            && since.elapsed() >= SHORTEST_TIMEOUT
        {
            let mut socket = [PollFd::new(&self.socket, PollFlags::RDHUP)];
            if poll(&mut socket, Some(&Timespec::default())).is_ok_and(|events| events > 0) {
                core.note_unanswered(latest_request);
            }
        }
    }
}
