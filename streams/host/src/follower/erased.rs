//! Keeps erased users out of an engine's results, until a new engine has started without them.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use roost_backend::{Backend, Result};
use roost_jsflow::Value;
use roost_model::{Slot, UserHash};
use roost_plugin::NodeHandle;

use crate::erasures;
use crate::key_writes::KeyWrites;

/// An engine runs for this many times as long as its replay took, so erasures cannot starve its task.
const RUNS_PER_REPLAY: u32 = 10;
/// With more erased users than this, an engine starts again at once.
const MAX_USERS: usize = 100_000;

pub(super) struct ErasedUsers {
    /// How far it has read the erasures of each of the engine's slots.
    seen: BTreeMap<Slot, u64>,
    /// The engine holds nothing of the users whose erasures go through these.
    purged: BTreeMap<Slot, u64>,
    users: HashSet<UserHash>,
    started: Duration,
    may_restart_at: Option<Duration>,
}

impl ErasedUsers {
    pub fn new(now: Duration) -> Self {
        let (seen, purged, users, may_restart_at) = Default::default();
        Self { seen, purged, users, started: now, may_restart_at }
    }

    /// Call it before the engine first reads the log, which hides all who were erased until then.
    pub async fn update(
        &mut self,
        backend: &dyn Backend,
        slots: &[Slot],
        heads: &[u64],
    ) -> Result<()> {
        for &slot in slots {
            let head = heads[slot.index()];
            let seen = self.seen.entry(slot).or_insert(head);
            self.purged.entry(slot).or_insert(head);
            while *seen < head && self.users.len() < MAX_USERS {
                self.users.extend(erasures::read_on(backend, slot, seen, head).await?);
            }
        }
        Ok(())
    }

    /// The engine was restored without the users erased through these offsets.
    pub fn start_at(&mut self, offsets: Vec<(Slot, u64)>) {
        self.seen = offsets.into_iter().collect();
        self.purged = self.seen.clone();
    }

    pub fn purged(&self, slot: Slot) -> u64 {
        self.purged.get(&slot).copied().unwrap_or(0)
    }

    pub fn add(&mut self, users: impl Iterator<Item = UserHash>) {
        self.users.extend(users);
    }

    /// How far it has read the slot's erasures.
    pub fn seen(&self, slot: Slot) -> Option<u64> {
        self.seen.get(&slot).copied()
    }

    pub fn note_caught_up(&mut self, now: Duration) {
        self.may_restart_at.get_or_insert(self.started + (now - self.started) * RUNS_PER_REPLAY);
    }

    pub fn wants_restart(&self, now: Duration) -> bool {
        self.users.len() >= MAX_USERS
            || !self.is_empty() && self.may_restart_at.is_some_and(|at| at <= now)
    }

    pub fn is_empty(&self) -> bool {
        self.users.is_empty()
    }

    pub fn has_user_of(&self, record: &Value) -> bool {
        !self.is_empty()
            && record.field("user").as_user().is_some_and(|user| self.users.contains(&user.hash()))
    }

    /// Turns the erased users' features into removals.
    pub fn remove_from(&self, node: &NodeHandle, writes: &mut KeyWrites) {
        for (key, write) in writes.0.iter_mut().filter(|_| !self.is_empty()) {
            let user = node.layout().user_of_key(key.as_bytes());
            write.json.take_if(|_| user.is_some_and(|user| self.users.contains(&user)));
        }
    }
}
