//! The nodes of one process. An app may use any one's socket while another serves its request, so
//! they keep the gate's promise together.

use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use roost_failure::Failure;
use roost_model::Place;

use crate::slots::UserActivity;
use crate::{Core, Since};

/// The default is for a node that is alone.
#[derive(Default)]
pub struct Siblings {
    /// Filled from the front as the nodes start, so that requests read it without a lock.
    cores: Box<[OnceLock<Arc<Core>>]>,
    /// Counts the times that any of them refused a silent write, or discarded writes unshipped.
    pub(crate) losses: AtomicU64,
    /// Is odd while the store of one of them begins or ends a stall.
    pub(crate) stall_changes: AtomicU64,
    pub(crate) changing_stall: Mutex<()>,
    pub(crate) stale_requests: Arc<AtomicUsize>,
}

impl Siblings {
    pub fn new(nodes: usize) -> Self {
        Self { cores: (0..nodes).map(|_| OnceLock::new()).collect(), ..Self::default() }
    }

    pub fn add(&self, core: &Arc<Core>) {
        let is_added = self.cores.iter().any(|place| place.set(core.clone()).is_ok());
        debug_assert!(is_added, "the process has more nodes than it said");
    }
}

impl Core {
    /// Lists the nodes of the process, this one first.
    pub(crate) fn with_siblings(&self) -> impl Iterator<Item = &Self> {
        let all = self.options.siblings.cores.iter().map_while(OnceLock::get).map(Arc::as_ref);
        std::iter::once(self).chain(all.filter(move |core| !std::ptr::eq(*core, self)))
    }

    /// The node of this process on which the user has a request in flight, a stale one first.
    pub fn node_in_request(&self, place: Place) -> Option<&Self> {
        let activities = self.with_siblings().map(|core| (core.slots.activity(place), core));
        let in_request = activities.filter(|(activity, _)| *activity != UserActivity::Idle);
        let is_stale =
            |(activity, _): &(UserActivity, _)| *activity == UserActivity::InStaleRequest;
        in_request.max_by_key(is_stale).map(|(_, core)| core)
    }

    /// As [`pass`](Self::pass), for the writes of every node of the process.
    pub async fn pass_together(&self, since: Since) -> Result<(), Failure> {
        match self.waits_at_gate() {
            true => self.sync_some(since, |core| !core.has_been_stalled(since)).await,
            false => self.check_no_loss(since),
        }
    }

    /// As [`sync`](Self::sync), for the writes of every node of the process.
    pub async fn sync_together(&self, since: Since) -> Result<(), Failure> {
        self.sync_some(since, |_| true).await
    }

    async fn sync_some(&self, since: Since, pick: impl Fn(&Self) -> bool) -> Result<(), Failure> {
        let is_behind =
            |core: &&Self| core.store.shipped() < core.store.gated_generation() && pick(core);
        let waits = Vec::from_iter(self.with_siblings().filter(is_behind).map(|it| it.sync(since)));
        if !waits.is_empty() {
            try_join_all(waits).await?;
        }
        self.check_no_loss(since)
    }
}
