//! The gate for an app's replies.
//!
//! Nothing says which request a store command belongs to. So a reply waits for all that commands
//! wrote, or read unshipped, while its request was with the app, on any node of the process.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::try_join_all;
use roost_config::Gate;
use roost_failure::{Failure, Kind};
use roost_model::{Layout, Place};
use roost_store::Dependency;

use crate::{Core, Since};

/// Under `gate = "user"`, two users share an [`Access`] with one chance in about this many.
const USER_ACCESSES: usize = 1 << 16;

/// The last time that a command depended on one of some keys, all of them in one queue shard.
#[derive(Default)]
struct Access {
    /// The number of the process's latest request at that time.
    latest_request: AtomicU64,
    generation: AtomicU64,
}

/// Has an access for each shard, and under `gate = "user"` one for each user instead, which leaves
/// the shards' to the keys that name no user.
pub(crate) struct Accesses {
    by_shard: Box<[Access]>,
    by_user: Box<[Access]>,
    users_per_slot: usize,
}

impl Accesses {
    pub fn new(gate: Gate, layout: &Layout) -> Self {
        let many = |count| (0..count).map(|_| Access::default()).collect();
        let slots = usize::from(layout.slots);
        let users_per_slot = if gate == Gate::User { USER_ACCESSES.div_ceil(slots) } else { 0 };
        let (by_shard, by_user) = (many(layout.queue_shards.into()), many(slots * users_per_slot));
        Self { by_shard, by_user, users_per_slot }
    }

    fn of_user(&self, Place { slot, tag }: Place) -> Option<&Access> {
        let within_slot = (tag as usize).checked_rem(self.users_per_slot)?;
        Some(&self.by_user[slot.index() * self.users_per_slot + within_slot])
    }
}

/// Lives for as long as an app may send something for one request.
pub struct AppGate {
    core: Arc<Core>,
    place: Place,
    number: u64,
    since: Since,
}

impl Core {
    /// Call this before the app gets the user's request.
    pub fn app_gate(self: &Arc<Self>, place: Place) -> AppGate {
        let siblings = &self.options.siblings;
        siblings.app_gates.fetch_add(1, SeqCst);
        let number = siblings.app_requests.fetch_add(1, SeqCst) + 1;
        AppGate { core: self.clone(), place, number, since: self.since() }
    }

    /// A command that has arrived belongs to no request with a higher number than this.
    pub fn latest_app_request(&self) -> u64 {
        self.options.siblings.app_requests.load(SeqCst)
    }

    /// A command on a plain key has failed for want of its owner, or its app has given up on it. Stock
    /// clients take that for a miss or ignore it, and would end a session or lose its write with a 200.
    pub fn note_unanswered(&self, latest_request: u64) {
        self.options.siblings.unanswered_through.fetch_max(latest_request, SeqCst);
    }

    /// Call this for a command from a store socket, before its reply is sent. Its write ships at
    /// once, and so travels while the app works on.
    #[inline]
    pub fn note_access(&self, user: Option<Place>, dependency: Dependency) {
        let siblings = &self.options.siblings;
        if siblings.app_gates.load(SeqCst) == 0 || !self.waits_at_gate() {
            return;
        }
        let own = user.and_then(|place| self.accesses.of_user(place));
        let access = own.unwrap_or(&self.accesses.by_shard[usize::from(dependency.shard)]);
        // In this order, so that a gate which sees the request's number sees the generation too.
        access.generation.fetch_max(dependency.generation, SeqCst);
        access.latest_request.fetch_max(siblings.app_requests.load(SeqCst), SeqCst);
        self.shipping.hurry(dependency);
    }
}

impl AppGate {
    /// Call this once all that the app has sent to the store has run. On `Ok`, what it has sent for
    /// the request so far may be passed on.
    pub async fn pass(&self) -> Result<(), Failure> {
        let mut behind = self.core.with_siblings().filter_map(|core| {
            let dependencies = self.dependencies_on(core);
            (!dependencies.is_empty())
                .then_some(async move { core.confirm(self.since, &dependencies).await })
        });
        match (behind.next(), behind.next()) {
            (Some(only), None) => only.await,
            (None, _) => self.core.check_no_loss(self.since),
            (first, second) => {
                let all = Vec::from_iter(first.into_iter().chain(second).chain(behind));
                Box::pin(try_join_all(all)).await.map(drop)
            }
        }
    }

    /// Counts the process's requests to the app.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Ask this after [`pass`](Self::pass).
    pub fn check_answered(&self) -> Result<(), Failure> {
        match self.core.options.siblings.unanswered_through.load(SeqCst) < self.number {
            true => Ok(()),
            false => Err(Failure::unknown(Kind::Unavailable, "the owner of a key did not answer")),
        }
    }

    fn dependencies_on(&self, core: &Core) -> Vec<Dependency> {
        let own = core.accesses.of_user(self.place).map(|it| (core.shard_of(Some(self.place)), it));
        let accesses = core.shards().zip(&core.accesses.by_shard).chain(own);
        let recent = accesses.filter(|(_, it)| it.latest_request.load(SeqCst) >= self.number);
        recent
            .map(|(shard, it)| Dependency { shard, generation: it.generation.load(SeqCst) })
            .filter(|&dependency| !core.store.is_shipped(dependency))
            .collect()
    }
}

impl Clone for AppGate {
    fn clone(&self) -> Self {
        self.core.options.siblings.app_gates.fetch_add(1, SeqCst);
        Self { core: self.core.clone(), ..*self }
    }
}

impl Drop for AppGate {
    fn drop(&mut self) {
        self.core.options.siblings.app_gates.fetch_sub(1, SeqCst);
    }
}
