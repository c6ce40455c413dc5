//! The nodes of one process. An app may use any one's socket while another serves its request, so
//! they keep the gate's promise together.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use futures_util::future::try_join_all;
use roost_failure::Failure;
use roost_model::{Place, Slot};

use crate::slots::UserActivity;
use crate::{Core, Since};

/// The default is for a node that is alone.
#[derive(Default)]
pub struct Siblings {
    /// Filled from the front as the nodes start, so that requests read it without a lock.
    cores: Box<[OnceLock<Arc<Core>>]>,
    /// Counts the times that any of them refused a silent write, or discarded writes unshipped.
    pub(crate) losses: AtomicU64,
    /// Counts the requests that were passed to the app, and the gates that are left of them.
    pub(crate) app_requests: AtomicU64,
    pub(crate) app_gates: AtomicUsize,
    /// A request up to this number may have sent a command that no owner answered.
    pub(crate) unanswered_through: AtomicU64,
    /// Their stores hash alike, so a key is located once for them all.
    pub(crate) hash_seed: OnceLock<u64>,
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

    /// The node of this process that seems to have the slot open.
    #[inline]
    pub fn node_of(&self, slot: Slot) -> Option<&Self> {
        if self.store.is_open(slot) {
            return Some(self);
        }
        let mut all = self.options.siblings.cores.iter().map_while(OnceLock::get);
        all.find(|core| core.store.is_open(slot)).map(Arc::as_ref)
    }

    /// The node of this process on which the user has a request in flight, a stale one first.
    pub fn node_in_request(&self, place: Place) -> Option<&Self> {
        let activities = self.with_siblings().map(|core| (core.slots.activity(place), core));
        let in_request = activities.filter(|(activity, _)| *activity != UserActivity::Idle);
        let is_stale =
            |(activity, _): &(UserActivity, _)| *activity == UserActivity::InStaleRequest;
        in_request.max_by_key(is_stale).map(|(_, core)| core)
    }

    /// Holds a bulk writer to the pace of every node of the process.
    pub async fn pace_bulk_writer_together(&self) {
        for core in Vec::from_iter(self.with_siblings()) {
            core.pace_bulk_writer().await;
        }
    }

    /// As [`sync`](Self::sync), for the writes of every node of the process.
    pub async fn sync_together(&self, since: Since, shards: &BTreeSet<u16>) -> Result<(), Failure> {
        let syncs = Vec::from_iter(self.with_siblings().map(|core| core.sync(since, shards)));
        try_join_all(syncs).await?;
        self.check_no_loss(since)
    }
}
