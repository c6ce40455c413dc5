//! The owner's side of copies: it answers holders' polls, and recalls a key before it changes.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use roost_config::Settings;
use roost_failure::Failure;
use roost_model::copies::{HolderId, Notices, Poll};
use roost_model::{Place, Slot};
use roost_store::Position;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use crate::loans::{Loans, places_in};
use crate::{Core, Sabotage};

/// A reply lets a holder use its copies for this share of a lease. A write waits about as long for
/// a holder that has died.
const COPY_LEASES_PER_LEASE: u32 = 2;
/// A poll is answered after this share of a lease, even without news.
const POLLS_PER_LEASE: u32 = 8;
/// The list of lent keys takes at most this much, and under a memory cap this share of it.
const LOAN_BYTES: RangeInclusive<usize> = 64 << 10..=24 << 20;
const SHARE_OF_MEMORY: usize = 32;

pub(crate) struct Lender {
    /// It is taken after a slot's state, and before the store's locks.
    loans: Mutex<Loans>,
    loans_ended: Notify,
}

impl Lender {
    pub fn new(settings: &Settings) -> Self {
        let share = settings.memory.unwrap_or(usize::MAX) / SHARE_OF_MEMORY;
        let loans = Loans::new(share.clamp(*LOAN_BYTES.start(), *LOAN_BYTES.end()));
        Self { loans: Mutex::new(loans), loans_ended: Notify::new() }
    }
}

/// While it lives, a recalled key or slot is not lent again.
pub(crate) struct Recall<'a> {
    core: &'a Core,
    of: Recalled,
}

#[derive(Clone, Copy)]
enum Recalled {
    Key(Place),
    Slot(Slot),
}

impl Recall<'_> {
    /// Waits until no other node can use a copy.
    pub async fn finish_by(&self, deadline: Instant) -> Result<(), Failure> {
        let places = match self.of {
            Recalled::Key(place) => place..=place,
            Recalled::Slot(slot) => places_in(slot),
        };
        let finished = timeout_at(deadline, self.core.loans_end(places)).await;
        finished.map_err(|_| Failure::unavailable("another node has not given up its copy in time"))
    }
}

impl Drop for Recall<'_> {
    fn drop(&mut self) {
        let mut loans = self.core.lender.loans.lock();
        match self.of {
            Recalled::Key(place) => loans.end_write(place),
            Recalled::Slot(slot) => loans.release_slot(slot),
        }
    }
}

impl Core {
    /// The loans that are in force now.
    pub(crate) fn loans(&self) -> MutexGuard<'_, Loans> {
        let mut loans = self.lender.loans.lock();
        loans.forget_lapsed(&self.store, self.clock.elapsed());
        loans
    }

    /// Counts the copies that this node has recalled.
    pub fn recalls(&self) -> u64 {
        self.lender.loans.lock().recalls
    }

    /// Call this once a read that another node has forwarded has run.
    pub(crate) fn note_forwarded_read(&self, holder: HolderId, key: &[u8], position: Position) {
        if let Some(place) = position.lendable() {
            self.lender.loans.lock().note_read(holder, key, place);
        }
    }

    /// Call this before a write that another node has forwarded runs.
    pub(crate) fn note_forwarded_write(
        &self,
        holder: HolderId,
        position: Position,
        returned: Option<u64>,
    ) {
        if let Some(place) = position.lendable() {
            self.lender.loans.lock().note_write(&self.store, holder, place, returned);
            returned.inspect(|_| self.lender.loans_ended.notify_waiters());
        }
    }

    /// Waits for news for a holder, but not for long, as the reply also extends its lease.
    pub async fn answer_holder(&self, poll: Poll) -> Result<Notices, Failure> {
        let refusal = || Failure::conflict("the copies are no longer valid");
        let (arrived, longest) = (self.clock.elapsed(), self.lease_time() / COPY_LEASES_PER_LEASE);
        let is_ours =
            || self.session() == poll.owner && !self.shipping.has_left.load(Ordering::Relaxed);
        is_ours().then_some(()).ok_or_else(refusal)?;
        let news = self.loans().begin_poll(&self.store, poll, arrived + longest);
        self.lender.loans_ended.notify_waiters();
        let news = news.ok_or_else(refusal)?;
        let _ = timeout(self.lease_time() / POLLS_PER_LEASE, news.notified()).await;

        // The holder's lease ends within ours, so before any other node can own the keys.
        let until = self.valid_until().min(self.clock.elapsed() + longest);
        // Asked after that, so the lease is this session's. A holder polls the next one apart.
        is_ours().then_some(()).ok_or_else(refusal)?;
        let (mut loans, now) = (self.loans(), self.clock.elapsed());
        let notices = loans.end_poll(&self.store, poll, (now, self.clock.wall_ms()), until);
        let valid_for_us = until.saturating_sub(arrived).as_micros() as u64;
        let notices = Notices { valid_for_us, ..notices.ok_or_else(refusal)? };
        if self.options.sabotage == Some(Sabotage::Recall) {
            let places = notices.copies.iter().filter_map(|it| self.store.locate(&it.key).place);
            places.for_each(|place| self.store.set_lent(place, false));
        }
        Ok(notices)
    }

    /// `None` if the key's last loan has just ended.
    pub(crate) fn recall_key(&self, place: Place) -> Option<Recall<'_>> {
        self.loans().begin_write(place).then(|| Recall { core: self, of: Recalled::Key(place) })
    }

    pub(crate) fn recall_slot(&self, slot: Slot) -> Recall<'_> {
        self.loans().withhold_slot(slot);
        Recall { core: self, of: Recalled::Slot(slot) }
    }

    pub(crate) fn has_lent(&self, slot: Slot) -> bool {
        self.loans().lent_until(places_in(slot)).is_some()
    }

    /// Waits until nobody holds a copy of these keys, which must have been recalled.
    pub(crate) async fn loans_end(&self, places: RangeInclusive<Place>) {
        loop {
            let ended = self.lender.loans_ended.notified();
            let Some(until) = self.loans().lent_until(places.clone()) else { return };
            let left = until.saturating_sub(self.clock.elapsed());
            let _ = timeout(left.max(Duration::from_millis(1)), ended).await;
        }
    }
}
