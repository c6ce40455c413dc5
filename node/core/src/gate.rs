//! Admits requests, and holds their replies until what they could reveal is in the queue.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use roost_failure::{Failure, Kind};
use roost_model::{Claim, Place, Slot};
use tokio::time::timeout;

use crate::slots::NotAdmitted;
use crate::{Core, Sabotage, Siblings};

const BULK_BACKLOG_BYTES: usize = 512 << 10;
const USER_TOO_BUSY: &str = "this user has too many requests in flight";
const MAX_BULK_PAUSE: Duration = Duration::from_millis(500);

/// The moment before some writes were made, from which a loss among them can be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Since {
    pub losses: u64,
    /// This is unknown for a moment that another process chose.
    stall_changes: Option<u64>,
}

impl Since {
    pub fn of_losses(losses: u64) -> Self {
        Self { losses, stall_changes: None }
    }
}

/// A request in flight. Its slot is not released while it lives, up to a limit.
pub struct Ticket {
    core: Arc<Core>,
    claim: Claim,
    number: u64,
    since: Since,
}

impl Ticket {
    pub fn claim(&self) -> Claim {
        self.claim
    }

    /// The gate. On `Ok`, a successful reply may be sent.
    pub async fn pass(&self) -> Result<(), Failure> {
        self.core.pass(self.since).await?;
        self.check_valid()
    }

    /// The gate for an app's request, which may have used the socket of any node of the process.
    pub async fn pass_together(&self) -> Result<(), Failure> {
        self.core.pass_together(self.since).await?;
        self.check_valid()
    }

    fn check_valid(&self) -> Result<(), Failure> {
        match self.core.slots.is_request_valid(self.claim.slot, self.number) {
            true => Ok(()),
            false => Err(unconfirmed("a write was refused, or the user moved, during the request")),
        }
    }

    /// Ends when the slot admits no more requests under this one's epoch.
    pub async fn slot_closing(&self) {
        loop {
            let changed = self.core.slot_closed.notified();
            if !self.core.slots.is_serving(self.claim) {
                return;
            }
            changed.await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.core.slots.end_request(self.claim.slot, self.number);
    }
}

fn unconfirmed(message: &'static str) -> Failure {
    Failure::unknown(Kind::Unavailable, message)
}

impl Core {
    pub fn admit(self: &Arc<Self>, place: Place) -> Result<Ticket, Failure> {
        self.issue_ticket(place.slot, Some(place.tag))
    }

    /// Admits work on a slot that belongs to no one user.
    pub fn admit_to_slot(self: &Arc<Self>, slot: Slot) -> Result<Ticket, Failure> {
        if slot.0 >= self.layout().slots {
            return Err(Failure::bad_request(format_args!("there is no slot {slot}")));
        }
        self.issue_ticket(slot, None)
    }

    fn issue_ticket(self: &Arc<Self>, slot: Slot, tag: Option<u32>) -> Result<Ticket, Failure> {
        let since = self.since();
        self.check_lease()?;
        let admitted = self.slots.admit(slot, tag, self.settings.limits.requests_per_user);
        let (number, epoch) = admitted.map_err(|refusal| match refusal {
            NotAdmitted::NotServing => self.not_serving(),
            NotAdmitted::UserTooBusy => Failure::unavailable(USER_TOO_BUSY),
        })?;
        Ok(Ticket { core: self.clone(), claim: Claim { slot, epoch }, number, since })
    }

    /// The caller's table may be ahead of ours, so this also has ours read again.
    pub fn not_serving(&self) -> Failure {
        self.slots_changed.notify_one();
        Failure::misdirected("the user's slot is changing owner")
    }

    #[inline]
    pub fn since(&self) -> Since {
        let Siblings { losses, stall_changes, .. } = &*self.options.siblings;
        let stall_changes = Some(stall_changes.load(Ordering::SeqCst));
        Since { losses: losses.load(Ordering::SeqCst), stall_changes }
    }

    /// The count changes on both sides of the store's flag, so no moment falls between the two.
    pub(crate) fn set_stalled(&self, is_stalled: bool) {
        if self.store.is_stalled() != is_stalled {
            let _alone = self.options.siblings.changing_stall.lock();
            self.options.siblings.stall_changes.fetch_add(1, Ordering::SeqCst);
            self.store.set_stalled(is_stalled);
            self.options.siblings.stall_changes.fetch_add(1, Ordering::SeqCst);
        }
    }

    /// Whether the store was stalled throughout, so no client wrote or read what is unshipped.
    pub(crate) fn has_been_stalled(&self, since: Since) -> bool {
        let is_settled = |changes: u64| changes.is_multiple_of(2);
        self.store.is_stalled()
            && since.stall_changes.is_some_and(is_settled)
            && since.stall_changes == self.since().stall_changes
    }

    pub(crate) fn note_lost_writes(&self) {
        self.shipping.losses.fetch_add(1, Ordering::Relaxed);
        self.options.siblings.losses.fetch_add(1, Ordering::SeqCst);
    }

    pub fn write_losses(&self) -> u64 {
        self.shipping.losses.load(Ordering::Relaxed)
    }

    /// A `noreply` or quiet write was refused, and its app may not know. For a user in a request,
    /// only that user's requests fail. Any other key may belong to any request.
    pub fn note_silent_refusal(&self, place: Option<Place>) {
        match place.filter(|&place| self.node_in_request(place).is_some()) {
            Some(place) => self.with_siblings().for_each(|node| node.slots.fail_requests(place)),
            None => self.note_lost_writes(),
        }
    }

    pub(crate) fn waits_at_gate(&self) -> bool {
        self.is_queued() && self.options.sabotage != Some(Sabotage::Gate)
    }

    /// As [`sync`](Self::sync), unless the durability is local.
    pub async fn pass(&self, since: Since) -> Result<(), Failure> {
        match self.waits_at_gate() && !self.has_been_stalled(since) {
            true => self.sync(since).await,
            false => self.check_no_loss(since),
        }
    }

    /// Waits until all writes but features are in the queue, and none made after `since` was lost.
    pub async fn sync(&self, since: Since) -> Result<(), Failure> {
        self.sync_up_to(self.store.gated_generation(), since).await
    }

    /// As [`sync`](Self::sync), with the features.
    pub async fn sync_everything(&self, since: Since) -> Result<(), Failure> {
        self.sync_up_to(self.store.written_generation(), since).await
    }

    async fn sync_up_to(&self, generation: u64, since: Since) -> Result<(), Failure> {
        if self.store.shipped() < generation {
            timeout(self.settings.timeouts.gate, self.shipped(generation))
                .await
                .map_err(|_| unconfirmed("the backend has not confirmed the writes in time"))?;
        }
        self.check_no_loss(since)
    }

    pub(crate) fn check_no_loss(&self, since: Since) -> Result<(), Failure> {
        match self.since().losses == since.losses {
            true => Ok(()),
            false => Err(unconfirmed("a write was refused, or lost with its slot")),
        }
    }

    /// Holds a bulk writer to the pace of a healthy backend. Every gate waits for what is
    /// unshipped, so that must stay far below its cap.
    pub async fn pace_bulk_writer(&self) {
        let advanced = self.shipping.advanced.notified();
        if self.store.unshipped_bytes() > BULK_BACKLOG_BYTES && !self.shipping_fails() {
            self.shipping.hurry(self.store.written_generation());
            let _ = timeout(MAX_BULK_PAUSE, advanced).await;
        }
    }

    /// Waits until `generation` is in the queue. Callers set their own timeout.
    pub(crate) async fn shipped(&self, generation: u64) {
        self.shipping.hurry(generation);
        loop {
            let advanced = self.shipping.advanced.notified();
            if self.store.shipped() >= generation {
                return;
            }
            advanced.await;
        }
    }
}
