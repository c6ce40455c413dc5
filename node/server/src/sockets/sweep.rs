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
use std::task::Poll;

use parking_lot::Mutex;
use roost_http::after_other_tasks;
use rustix::buffer::spare_capacity;
use rustix::event::{Timespec, epoll};
use tokio::sync::Notify;

use super::Sockets;

pub type ReadPoll = Poll<io::Result<usize>>;

pub struct Sweeper {
    pub registry: Mutex<Registry>,
    /// The sweeps begun so far, and the number of the last that found nothing to wait for.
    begun: AtomicU64,
    last_clean: AtomicU64,
}

pub struct Registry {
    epoll: OwnedFd,
    next_token: u64,
    /// Each listener's node, and its index there.
    listeners: HashMap<u64, (Weak<Sockets>, usize)>,
    watches: HashMap<u64, Arc<Watch>>,
    /// Connections that are reading, or have read bytes that they have not executed.
    busy: Arc<AtomicUsize>,
}

/// One connection's progress through its input.
pub struct Watch {
    token: u64,
    socket: OwnedFd,
    /// Locked across each read, so this plus the kernel's count is all that was ever sent.
    read: Mutex<u64>,
    executed: AtomicU64,
    advanced: Notify,
    is_busy: AtomicBool,
    busy: Arc<AtomicUsize>,
    /// The furthest point that a sweep has waited for.
    wanted: AtomicU64,
}

impl Sweeper {
    pub fn new() -> io::Result<Self> {
        let registry = Registry {
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            next_token: 0,
            listeners: HashMap::new(),
            watches: HashMap::new(),
            busy: Arc::default(),
        };
        Ok(Self { registry: Mutex::new(registry), begun: 0.into(), last_clean: 0.into() })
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
        for (index, (_, socket)) in node.listeners.all.iter().enumerate() {
            let token = self.register(socket)?;
            self.listeners.insert(token, (Arc::downgrade(node), index));
        }
        Ok(())
    }

    pub fn watch(&mut self, socket: impl AsFd) -> io::Result<Arc<Watch>> {
        let socket = socket.as_fd().try_clone_to_owned()?;
        let watch = Arc::new(Watch {
            token: self.register(&socket)?,
            socket,
            read: Mutex::new(0),
            executed: AtomicU64::new(0),
            advanced: Notify::new(),
            is_busy: AtomicBool::new(false),
            busy: self.busy.clone(),
            wanted: AtomicU64::new(0),
        });
        self.watches.insert(watch.token, watch.clone());
        Ok(watch)
    }

    fn readable(&self) -> io::Result<Vec<u64>> {
        // Room for every connection and listener, so that one call reports them all.
        let mut events = Vec::with_capacity(self.watches.len() + self.listeners.len());
        epoll::wait(&self.epoll, spare_capacity(&mut events), Some(&Timespec::default()))?;
        Ok(events.into_iter().map(|event| event.data.u64()).collect())
    }
}

impl Watch {
    /// Wraps one attempt to read.
    pub fn reading(&self, read: impl FnOnce() -> ReadPoll) -> ReadPoll {
        self.set_busy(true);
        let mut total = self.read.lock();
        let result = read();
        match result {
            Poll::Ready(Ok(bytes)) => *total += bytes as u64,
            _ => self.set_busy(false),
        }
        result
    }

    /// Every complete write that was read has run, and the next command lacks `missing` bytes.
    /// Until its last has been sent, no gate waits for it.
    pub fn caught_up(&self, missing: usize) {
        let read = *self.read.lock();
        self.advance_to(read + missing.saturating_sub(1) as u64);
    }

    pub fn has_pending_input(&self) -> bool {
        !self.has_executed(self.sent_so_far())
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

    fn set_busy(&self, is_busy: bool) {
        match (self.is_busy.swap(is_busy, Ordering::SeqCst), is_busy) {
            (false, true) => self.busy.fetch_add(1, Ordering::SeqCst),
            (true, false) => self.busy.fetch_sub(1, Ordering::SeqCst),
            _ => return,
        };
    }

    fn sent_so_far(&self) -> u64 {
        let read = self.read.lock();
        *read + rustix::io::ioctl_fionread(&self.socket).unwrap_or(0)
    }

    fn has_executed(&self, position: u64) -> bool {
        self.executed.load(Ordering::SeqCst) >= position
    }

    async fn executed_up_to(&self, position: u64) {
        self.wanted.fetch_max(position, Ordering::SeqCst);
        loop {
            let advanced = self.advanced.notified();
            if self.has_executed(position) {
                return;
            }
            advanced.await;
        }
    }
}

impl Sockets {
    /// Waits until all that the sockets were sent has run. The gate sets the timeout.
    pub async fn sweep(&self) -> io::Result<()> {
        let Some(sweeper) = &self.sweeper else { return Ok(()) };
        // Any sweep that begins after this point serves, so the gates of one turn share the first.
        let earlier = sweeper.begun.load(Ordering::SeqCst);
        after_other_tasks().await;
        if sweeper.last_clean.load(Ordering::SeqCst) > earlier {
            return Ok(());
        }
        let number = sweeper.begun.fetch_add(1, Ordering::SeqCst) + 1;
        let unfinished = Self::unfinished(sweeper)?;
        if unfinished.iter().all(|(watch, position)| watch.has_executed(*position)) {
            sweeper.last_clean.fetch_max(number, Ordering::SeqCst);
        }
        for (watch, position) in unfinished {
            watch.executed_up_to(position).await;
        }
        Ok(())
    }

    fn unfinished(sweeper: &Sweeper) -> io::Result<Vec<(Arc<Watch>, u64)>> {
        let mut registry = sweeper.registry.lock();
        let mut tokens = registry.readable()?;
        let first_new = registry.next_token;
        for token in &tokens {
            let listener = registry.listeners.get(token);
            let listener = listener.and_then(|(node, index)| Some((node.upgrade()?, *index)));
            let Some((node, index)) = listener else { continue };
            let (transport, listener) = &node.listeners.all[index];
            loop {
                match listener.accept() {
                    Ok((socket, _)) => node.adopt(*transport, socket, Some(&mut registry))?,
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                    Err(error) => return Err(error),
                }
            }
        }
        tokens.extend(first_new..registry.next_token);
        // Input that epoll no longer showed was read before this look, and is run or is busy.
        if registry.busy.load(Ordering::SeqCst) > 0 {
            let busy = registry.watches.values().filter(|w| w.is_busy.load(Ordering::SeqCst));
            tokens.extend(busy.map(|watch| watch.token));
        }
        let watches = tokens.iter().filter_map(|token| registry.watches.get(token));
        Ok(watches.map(|watch| (watch.clone(), watch.sent_so_far())).collect())
    }

    /// A connection has ended. Input that it never ran may have held `noreply` writes.
    pub(super) fn forget(&self, watch: &Watch) {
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
