//! Lets the gate wait until all that an app has sent to the store has been executed.
//!
//! A `noreply` write can still be in a socket, even one not yet accepted, when the app's
//! response arrives. A second epoll set over the store sockets of all the process's nodes finds
//! those in one system call.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use roost_core::Core;
use roost_http::{SharedSocket, after_other_tasks};
use rustix::buffer::spare_capacity;
use rustix::event::{Timespec, epoll};
use rustix::net::{Shutdown, shutdown};
use tokio::sync::Notify;

use super::Sockets;
use super::hang_up::Waiting;

pub struct Sweeper {
    pub registry: Mutex<Registry>,
    /// The looks begun so far, and the number of the last whose input has all run.
    begun: AtomicU64,
    last_done: AtomicU64,
}

/// How far each connection that was behind had to get, at one time.
struct Look {
    number: u64,
    unfinished: Vec<Unfinished>,
}

/// A connection that was being read has no position. Any later one will do.
type Unfinished = (Arc<Watch>, Option<u64>);

pub struct Registry {
    epoll: OwnedFd,
    next_token: u64,
    /// Each listener's node, and its index there.
    listeners: HashMap<u64, (Weak<Sockets>, usize)>,
    watches: HashMap<u64, Arc<Watch>>,
    /// Connections that are reading, or have read bytes that they have not executed.
    busy: Arc<AtomicUsize>,
    /// It is weak, as a look keeps its sockets open.
    last_look: Weak<Look>,
}

/// One connection's progress through its input.
pub struct Watch {
    token: u64,
    pub(super) socket: Arc<SharedSocket>,
    executed: AtomicU64,
    advanced: Notify,
    is_busy: AtomicBool,
    busy: Arc<AtomicUsize>,
    /// The furthest point that a sweep has waited for.
    wanted: AtomicU64,
    /// The input up to the first is slow to run, and was sent for no later request than the second.
    slow_input: Mutex<(u64, u64)>,
    pub(super) waiting: Waiting,
}

impl Sweeper {
    pub fn new() -> io::Result<Self> {
        let registry = Registry {
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            next_token: 0,
            listeners: HashMap::new(),
            watches: HashMap::new(),
            busy: Arc::default(),
            last_look: Weak::new(),
        };
        Ok(Self { registry: Mutex::new(registry), begun: 0.into(), last_done: 0.into() })
    }

    /// Returns a look that began after the `earlier` ones, unless that found nothing to wait for.
    fn look_after(&self, earlier: u64, core: &Core) -> io::Result<Option<Arc<Look>>> {
        let mut registry = self.registry.lock();
        if let Some(look) = registry.last_look.upgrade().filter(|look| look.number > earlier) {
            return Ok(Some(look));
        }
        let number = self.begun.fetch_add(1, Ordering::SeqCst) + 1;
        let unfinished = registry.unfinished(core)?;
        if unfinished.is_empty() {
            self.last_done.fetch_max(number, Ordering::SeqCst);
            return Ok(None);
        }
        let look = Arc::new(Look { number, unfinished });
        registry.last_look = Arc::downgrade(&look);
        Ok(Some(look))
    }
}

impl Registry {
    fn register(&mut self, socket: impl AsFd) -> io::Result<u64> {
        let token = self.next_token;
        epoll::add(&self.epoll, socket, epoll::EventData::new_u64(token), epoll::EventFlags::IN)?;
        self.next_token += 1;
        Ok(token)
    }

    pub(super) fn add_listeners(&mut self, node: &Arc<Sockets>) -> io::Result<()> {
        for (index, socket) in node.listeners.all.iter().enumerate() {
            let token = self.register(socket)?;
            self.listeners.insert(token, (Arc::downgrade(node), index));
        }
        Ok(())
    }

    pub fn watch(&mut self, socket: Arc<SharedSocket>) -> io::Result<Arc<Watch>> {
        let watch = Arc::new(Watch {
            token: self.register(&socket)?,
            socket,
            executed: AtomicU64::new(0),
            advanced: Notify::new(),
            is_busy: AtomicBool::new(false),
            busy: self.busy.clone(),
            wanted: AtomicU64::new(0),
            slow_input: Mutex::new((0, u64::MAX)),
            waiting: Waiting::default(),
        });
        self.watches.insert(watch.token, watch.clone());
        Ok(watch)
    }

    /// Lists the connections that have not run all that they were sent, with how much that is.
    fn unfinished(&mut self, core: &Core) -> io::Result<Vec<Unfinished>> {
        let (mut unread, first_new) = (self.readable()?, self.next_token);
        for token in &unread {
            let listener = self.listeners.get(token);
            let listener = listener.and_then(|(node, index)| Some((node.upgrade()?, *index)));
            let Some((node, index)) = listener else { continue };
            loop {
                match node.listeners.all[index].accept() {
                    Ok((socket, _)) => node.adopt(socket, Some(self))?,
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                    Err(error) => return Err(error),
                }
            }
        }
        unread.extend(first_new..self.next_token);
        let unread = unread.iter().filter_map(|token| self.watches.get(token));
        unread.clone().for_each(|watch| watch.note_hang_up(core));
        let unread = unread.map(|watch| (watch, watch.socket.try_bytes_arrived()));
        // Input that epoll no longer showed was read before this look, and is run or is busy.
        let all = (self.busy.load(Ordering::SeqCst) > 0).then(|| self.watches.values());
        let busy = all.into_iter().flatten().filter(|watch| watch.is_busy.load(Ordering::SeqCst));
        let positions = unread.chain(busy.map(|watch| (watch, watch.socket.try_bytes_read())));
        let behind = positions
            .filter(|(watch, position)| !position.is_some_and(|it| watch.has_executed(it)));
        Ok(behind.map(|(watch, position)| (watch.clone(), position)).collect())
    }

    fn readable(&self) -> io::Result<Vec<u64>> {
        // Room for every connection and listener, so that one call reports them all.
        let mut events = Vec::with_capacity(self.watches.len() + self.listeners.len());
        epoll::wait(&self.epoll, spare_capacity(&mut events), Some(&Timespec::default()))?;
        Ok(events.into_iter().map(|event| event.data.u64()).collect())
    }
}

impl Watch {
    /// Every complete write that was read has run, and the next command lacks `missing` bytes.
    /// Until its last has been sent, no gate waits for it.
    pub fn caught_up(&self, missing: usize) {
        self.advance_to(self.socket.bytes_read() + missing.saturating_sub(1) as u64);
    }

    /// What has been read must wait for another node. Requests after `latest_request` cannot have
    /// sent it, so their gates go on.
    pub fn note_slow_input(&self, latest_request: u64) {
        *self.slow_input.lock() = (self.socket.bytes_read(), latest_request);
        if self.is_awaited() {
            self.advanced.notify_waiters();
        }
    }

    fn predates(&self, position: u64, request: u64) -> bool {
        let (through, latest_request) = *self.slow_input.lock();
        position <= through && latest_request < request
    }

    pub fn has_pending_input(&self) -> bool {
        !self.has_executed(self.socket.bytes_arrived())
    }

    pub fn is_awaited(&self) -> bool {
        self.wanted.load(Ordering::SeqCst) > self.executed.load(Ordering::SeqCst)
    }

    fn advance_to(&self, executed: u64) {
        let before = self.executed.swap(executed, Ordering::SeqCst);
        self.set_busy(false);
        if self.wanted.load(Ordering::SeqCst) > before {
            self.advanced.notify_waiters();
        }
    }

    /// Set this before each attempt to read.
    pub fn set_busy(&self, is_busy: bool) {
        match (self.is_busy.swap(is_busy, Ordering::SeqCst), is_busy) {
            (false, true) => self.busy.fetch_add(1, Ordering::SeqCst),
            (true, false) => self.busy.fetch_sub(1, Ordering::SeqCst),
            _ => return,
        };
    }

    fn has_executed(&self, position: u64) -> bool {
        self.executed.load(Ordering::SeqCst) >= position
    }

    /// Returns false if it has not, but the input is older than the request of that number.
    async fn executed_up_to(&self, position: Option<u64>, request: u64) -> bool {
        let position = loop {
            match position.or_else(|| self.socket.try_bytes_arrived()) {
                Some(position) => break position,
                None => tokio::task::yield_now().await,
            }
        };
        if !self.predates(position, request) {
            self.wanted.fetch_max(position, Ordering::SeqCst);
        }
        loop {
            let advanced = self.advanced.notified();
            let has_executed = self.has_executed(position);
            if has_executed || self.predates(position, request) {
                return has_executed;
            }
            advanced.await;
        }
    }
}

impl Sockets {
    /// Waits until all that the sockets may have been sent for the request of that number has run.
    /// The gate sets the timeout.
    pub async fn sweep(&self, request: u64) -> io::Result<()> {
        let Some(sweeper) = &self.sweeper else { return Ok(()) };
        // Any look that begins after this point serves, so the gates of one turn share the first.
        let earlier = sweeper.begun.load(Ordering::SeqCst);
        after_other_tasks().await;
        let is_done = || sweeper.last_done.load(Ordering::SeqCst) > earlier;
        if is_done() {
            return Ok(());
        }
        let Some(look) = sweeper.look_after(earlier, &self.core)? else { return Ok(()) };
        let mut has_all_run = true;
        for (watch, position) in &look.unfinished {
            has_all_run &= watch.executed_up_to(*position, request).await;
            if is_done() {
                return Ok(());
            }
        }
        if has_all_run {
            sweeper.last_done.fetch_max(look.number, Ordering::SeqCst);
        }
        Ok(())
    }

    /// A connection has ended. Input that it never ran may have held `noreply` writes.
    pub(super) fn forget(&self, watch: &Watch) {
        // A look may keep the socket open, and no later one would see what was sent to it.
        let _ = shutdown(&watch.socket, Shutdown::Both);
        if watch.has_pending_input() {
            self.core.note_silent_refusal(None);
        }
        watch.advance_to(u64::MAX);
        if let Some(sweeper) = &self.sweeper {
            let mut registry = sweeper.registry.lock();
            registry.watches.remove(&watch.token);
            let _ = epoll::delete(&registry.epoll, &watch.socket);
        }
    }
}
