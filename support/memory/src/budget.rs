//! A node's budget, and which task stops when it is passed.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// To stop a task that holds less than this share of the budget would help too little.
const SMALL_SHARE: isize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stopped {
    #[error("it was stopped, as it passed this node's `flow.memory` of {mib} MiB")]
    Passed { mib: isize },
    #[error("it was removed")]
    Closed,
}

impl From<Stopped> for std::io::Error {
    fn from(error: Stopped) -> Self {
        Self::new(std::io::ErrorKind::OutOfMemory, error)
    }
}

pub struct Budget {
    limit: isize,
    used: AtomicIsize,
    /// Each account, with what it held at the last two calls of [`age`](Self::age), the older first.
    accounts: Mutex<Vec<(Weak<Account>, [isize; 2])>>,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        let limit = limit.try_into().unwrap_or(isize::MAX);
        Arc::new(Self { limit, used: 0.into(), accounts: Mutex::default() })
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed).max(0) as usize
    }

    /// Opens an account for one start of one task.
    pub fn open_account(self: &Arc<Self>) -> Arc<Account> {
        let account = Account {
            budget: self.clone(),
            used: 0.into(),
            is_stopped: false.into(),
            is_closed: false.into(),
        };
        let (account, mut accounts) = (Arc::new(account), self.accounts.lock());
        accounts.retain(|(account, _)| account.strong_count() > 0);
        accounts.push((Arc::downgrade(&account), [0; 2]));
        account
    }

    /// Samples each account's usage. Growth is measured from the sample before the last.
    pub fn age(&self) {
        for (account, held) in self.accounts.lock().iter_mut() {
            *held = [held[1], account.upgrade().map_or(0, |it| it.used.load(Relaxed))];
        }
    }

    /// Stops the task that has grown most. The last one to allocate may be small and steady.
    #[cold]
    fn enforce(&self) {
        let accounts = self.accounts.lock();
        let alive = || accounts.iter().filter_map(|(it, held)| Some((it.upgrade()?, held[0])));
        // Those that were stopped are about to free what they hold.
        let running = || alive().filter(|(account, _)| account.check().is_ok());
        if running().map(|(it, _)| it.used.load(Relaxed)).sum::<isize>() > self.limit {
            let rank = |(account, before): &(Arc<Account>, isize)| {
                let used = account.used.load(Relaxed);
                (used >= self.limit / SMALL_SHARE, used - before, used)
            };
            running().max_by_key(rank).inspect(|(it, _)| it.is_stopped.store(true, Relaxed));
        }
    }
}

pub struct Account {
    budget: Arc<Budget>,
    used: AtomicIsize,
    is_stopped: AtomicBool,
    is_closed: AtomicBool,
}

impl Account {
    /// Fails if the task has been stopped. The task must then drop its charges.
    #[inline]
    pub fn check(&self) -> Result<(), Stopped> {
        match self.is_stopped.load(Relaxed) {
            false => Ok(()),
            true if self.is_closed.load(SeqCst) => Err(Stopped::Closed),
            true => Err(Stopped::Passed { mib: self.budget.limit >> 20 }),
        }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed).max(0) as usize
    }

    /// Ends the work of a task that is no longer wanted, however long that would take.
    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.is_stopped.store(true, SeqCst);
    }

    pub fn charge(self: &Arc<Self>) -> Charge {
        Charge(Arc::new(Charged { account: self.clone(), bytes: 0.into() }))
    }

    fn add(&self, bytes: isize) {
        self.used.fetch_add(bytes, Relaxed);
        if self.budget.used.fetch_add(bytes, Relaxed) + bytes > self.budget.limit && bytes > 0 {
            self.budget.enforce();
        }
    }
}

/// The memory of one part of a task. It is given back when the last clone is dropped.
#[derive(Clone)]
pub struct Charge(Arc<Charged>);

struct Charged {
    account: Arc<Account>,
    bytes: AtomicIsize,
}

impl Charge {
    #[inline]
    pub fn add(&self, bytes: isize) {
        if bytes != 0 {
            self.0.bytes.fetch_add(bytes, Relaxed);
            self.0.account.add(bytes);
        }
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes.load(Relaxed).max(0) as usize
    }

    pub fn set(&self, bytes: usize) {
        self.add(bytes as isize - self.0.bytes.load(Relaxed));
    }

    #[inline]
    pub fn check(&self) -> Result<(), Stopped> {
        self.0.account.check()
    }
}

impl Drop for Charged {
    fn drop(&mut self) {
        self.account.add(-*self.bytes.get_mut());
    }
}
