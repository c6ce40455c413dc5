//! One start of an immediate task on this node: what its lanes in all slots share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use parking_lot::Mutex;
use roost_jsflow::{Sink, Tally, Task};
use roost_memory::Account;
use roost_model::StateId;

use crate::deployment::Deployed;
use crate::registry::TaskRegistry;

/// The engines of recent users may take this much, over all tasks, before each goes back to bytes
/// right after its event.
const CACHE_BYTES: usize = 8 << 20;
/// A larger engine is slow to restore, so it stays until memory is really short.
const QUICKLY_RESTORED_BYTES: usize = 32 << 10;

pub(super) struct UserTask {
    pub deployed: Arc<Deployed>,
    pub account: Arc<Account>,
    pub tally: Mutex<Tally>,
    /// Whether it sends records to topics.
    pub sends: bool,
    /// The size of its users' states in the store.
    pub stored_bytes: AtomicIsize,
    /// So many tasks share the cache.
    pub neighbours: AtomicUsize,
    budget_bytes: usize,
}

impl UserTask {
    pub fn start(deployed: &Arc<Deployed>, registry: &TaskRegistry) -> Arc<Self> {
        Arc::new(Self {
            deployed: deployed.clone(),
            account: deployed.open_account(&registry.memory),
            tally: Tally::new(&deployed.task).into(),
            sends: deployed.task.sinks().any(Sink::is_log),
            stored_bytes: 0.into(),
            neighbours: 1.into(),
            budget_bytes: registry.node.settings().flow.memory,
        })
    }

    pub fn plan(&self) -> &Arc<Task> {
        &self.deployed.task
    }

    /// Its records past the cut-over are dropped, so its successor must replay those events.
    pub fn has_ended(&self) -> bool {
        self.deployed.end.get().is_some()
    }

    pub fn state(&self) -> StateId {
        self.deployed.origin.state
    }

    /// Whether there is no room to keep an engine of this size. One never makes room for itself, as
    /// it would only be restored for its next event.
    pub fn is_short_of_room_for(&self, bytes: usize) -> bool {
        let all = match bytes <= QUICKLY_RESTORED_BYTES {
            true => CACHE_BYTES.min(self.budget_bytes / 8),
            false => self.budget_bytes / 4,
        };
        self.account.used().saturating_sub(bytes) > all / self.neighbours.load(Relaxed).max(1)
    }

    pub fn held_bytes(&self) -> usize {
        self.account.used() + self.stored_bytes.load(Relaxed).max(0) as usize
    }
}
