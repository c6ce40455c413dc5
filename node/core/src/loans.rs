//! Which nodes hold copies of our keys. No IO, and no clock.
//!
//! A loan ends when its holder confirms the recall, returns the copy, or lets its lease lapse. Every
//! reply that extends a lease carries all recalls made until then. So no copy outlives its loan.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Bound, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;

use roost_model::copies::{HolderId, KeyCopy, Notices, Poll};
use roost_model::{Place, Slot};
use roost_store::Store;
use tokio::sync::Notify;

use crate::doorkeeper::Doorkeeper;

/// A key is lent anew only this long after it last was, so few writes of a busy key wait for a recall.
const LEND_EVERY: Duration = Duration::from_millis(100);
/// What a key's entry takes beside the key, with a few loans.
const OVERHEAD_BYTES: usize = 200;
const MAX_OFFERS: usize = 1024;
/// A reply takes no further copy once it has this much.
const REPLY_BYTES: usize = 256 << 10;

struct Holder {
    /// The first poll of its run.
    first: u64,
    /// It uses no copy after this.
    until: Duration,
    /// The keys to copy for its next reply.
    offers: BTreeSet<Box<[u8]>>,
    recalls_to_send: Vec<Place>,
    /// Its next poll confirms these.
    recalls_sent: Vec<Place>,
    news: Arc<Notify>,
}

struct Loan {
    holder: HolderId,
    /// The poll whose reply had the copy.
    poll: u64,
    is_recalled: bool,
}

/// Of two keys with one place, only one is lent at a time.
struct LentKey {
    key: Box<[u8]>,
    loans: Vec<Loan>,
    /// The writers who have recalled it, and have yet to write.
    writers: usize,
    first_lent: Duration,
}

pub(crate) struct Loans {
    holders: BTreeMap<HolderId, Holder>,
    keys: BTreeMap<Place, LentKey>,
    /// Keys whose loans have ended, each with the time from which it may be forgotten.
    resting: VecDeque<(Duration, Place)>,
    /// Slots that are being flushed, once for each flush.
    withheld: Vec<Slot>,
    doorkeeper: Doorkeeper,
    bytes: usize,
    max_bytes: usize,
    /// The key after which the next are recalled to make room.
    hand: Option<Place>,
    pub recalls: u64,
}

impl Loans {
    pub fn new(max_bytes: usize) -> Self {
        let (holders, keys, resting, withheld, doorkeeper, bytes, hand, recalls) =
            Default::default();
        Self { holders, keys, resting, withheld, doorkeeper, bytes, max_bytes, hand, recalls }
    }

    /// Another node has had a key read here. The second time, it is offered a copy.
    pub fn note_read(&mut self, holder: HolderId, key: &[u8], place: Place) {
        let Some(holder) = self.holders.get_mut(&holder) else { return };
        if self.doorkeeper.admits(place) && holder.offers.len() < MAX_OFFERS {
            holder.offers.insert(key.into());
            holder.news.notify_one();
        }
    }

    /// Another node is about to have a key written here, and may have dropped its copy for that.
    pub fn note_write(&mut self, store: &Store, holder: HolderId, place: Place, poll: Option<u64>) {
        self.doorkeeper.forget(place);
        // A copy that was sent since must still be recalled, and one that is will be confirmed.
        self.end_loans(store, place, |loan| {
            (loan.holder, Some(loan.poll), loan.is_recalled) == (holder, poll, false)
        });
    }

    /// Takes what a poll confirms, and returns what tells of news for it. `None` refuses it, after
    /// which its holder drops all copies. A new holder is kept `until` then.
    pub fn begin_poll(
        &mut self,
        store: &Store,
        poll: Poll,
        until: Duration,
    ) -> Option<Arc<Notify>> {
        let known = self.holders.get(&poll.holder).map(|holder| holder.first);
        if poll.is_last || known.is_some_and(|first| first < poll.first) {
            self.forget(store, poll.holder);
        }
        if poll.number == poll.first && !poll.is_last {
            self.holders.entry(poll.holder).or_insert_with(|| {
                let (offers, recalls_to_send, recalls_sent, news) = Default::default();
                Holder { first: poll.first, until, offers, recalls_to_send, recalls_sent, news }
            });
        }
        let holder = self.holders.get_mut(&poll.holder).filter(|it| it.first == poll.first)?;
        let news = holder.news.clone();
        for place in std::mem::take(&mut holder.recalls_sent) {
            self.end_loans(store, place, |loan| loan.holder == poll.holder);
        }
        Some(news)
    }

    /// Makes the reply to a poll, which lets its holder use its copies `until` then.
    pub fn end_poll(
        &mut self,
        store: &Store,
        poll: Poll,
        (now, now_ms): (Duration, u64),
        until: Duration,
    ) -> Option<Notices> {
        let holder = self.holders.get_mut(&poll.holder).filter(|it| it.first == poll.first)?;
        holder.until = holder.until.max(until);
        holder.recalls_sent = std::mem::take(&mut holder.recalls_to_send);
        let recalled = holder.recalls_sent.iter().filter_map(|place| self.keys.get(place));
        let recalls = recalled.map(|lent| lent.key.to_vec().into()).collect();
        let (mut offers, mut copies, mut bytes) =
            (std::mem::take(&mut holder.offers), Vec::new(), 0);
        if !poll.has_room || until <= now {
            offers.clear();
        }
        while bytes < REPLY_BYTES
            && let Some(key) = offers.pop_first()
        {
            let Some(copy) = self.lend(store, key, poll, (now, now_ms)) else { continue };
            bytes +=
                size_of_val(&copy) + copy.key.len() + copy.value.as_ref().map_or(0, |it| it.len());
            copies.push(copy);
        }
        let holder = self.holders.get_mut(&poll.holder)?;
        holder.offers = offers;
        if !holder.offers.is_empty() {
            holder.news.notify_one();
        }
        Some(Notices { recalls, copies, valid_for_us: 0 })
    }

    fn lend(
        &mut self,
        store: &Store,
        key: Box<[u8]>,
        poll: Poll,
        (now, now_ms): (Duration, u64),
    ) -> Option<KeyCopy> {
        let place = store.locate(&key).lendable().filter(|it| !self.withheld.contains(&it.slot))?;
        let was_lent = match self.keys.get(&place) {
            None if self.bytes >= self.max_bytes => return None,
            None => false,
            Some(lent) if lent.key != key || lent.writers > 0 => return None,
            Some(lent) if lent.loans.iter().any(|loan| loan.is_recalled) => return None,
            Some(lent) if lent.loans.is_empty() && now < lent.first_lent + LEND_EVERY => {
                return None;
            }
            Some(lent) => !lent.loans.is_empty(),
        };
        // The mark comes first, so that no write follows the reading.
        store.set_lent(place, true);
        let Some(copy) = store.copy_of(&key, now_ms) else {
            store.set_lent(place, was_lent);
            return None;
        };
        let lent = self.keys.entry(place).or_insert_with(|| {
            self.bytes += key.len() + OVERHEAD_BYTES;
            LentKey { key, loans: Vec::new(), writers: 0, first_lent: now }
        });
        if !was_lent {
            lent.first_lent = now;
        }
        lent.loans.retain(|loan| loan.holder != poll.holder);
        lent.loans.push(Loan { holder: poll.holder, poll: poll.number, is_recalled: false });
        Some(copy)
    }

    /// Recalls a key, and lends it no more until [`end_write`](Self::end_write). False if it has
    /// been forgotten, and that must not be called.
    pub fn begin_write(&mut self, place: Place) -> bool {
        self.recall(place);
        self.keys.get_mut(&place).map(|lent| lent.writers += 1).is_some()
    }

    pub fn end_write(&mut self, place: Place) {
        let Some(lent) = self.keys.get_mut(&place) else { return };
        lent.writers -= 1;
        self.resting.push_back((lent.first_lent + LEND_EVERY, place));
    }

    pub fn recall_slot(&mut self, slot: Slot) {
        let places = Vec::from_iter(self.keys.range(places_in(slot)).map(|(&place, _)| place));
        places.into_iter().for_each(|place| self.recall(place));
    }

    /// Recalls a slot's keys, and lends none until [`release_slot`](Self::release_slot).
    pub fn withhold_slot(&mut self, slot: Slot) {
        self.withheld.push(slot);
        self.recall_slot(slot);
    }

    pub fn release_slot(&mut self, slot: Slot) {
        if let Some(at) = self.withheld.iter().position(|&it| it == slot) {
            self.withheld.swap_remove(at);
        }
    }

    fn recall(&mut self, place: Place) {
        let loans = self.keys.get_mut(&place).into_iter().flat_map(|lent| &mut lent.loans);
        for loan in loans.filter(|loan| !loan.is_recalled) {
            loan.is_recalled = true;
            self.recalls += 1;
            if let Some(holder) = self.holders.get_mut(&loan.holder) {
                holder.recalls_to_send.push(place);
                holder.news.notify_one();
            }
        }
    }

    /// When the first of those who hold copies of these keys loses them, unless it polls. `None` if
    /// there is nobody.
    pub fn lent_until(&self, places: RangeInclusive<Place>) -> Option<Duration> {
        let loan = self.keys.range(places).find_map(|(_, lent)| lent.loans.first())?;
        Some(self.holders.get(&loan.holder)?.until)
    }

    /// Has every open poll answered.
    pub fn wake_holders(&self) {
        self.holders.values().for_each(|holder| holder.news.notify_one());
    }

    pub fn forget_lapsed(&mut self, store: &Store, now: Duration) {
        while let Some((&id, _)) = self.holders.iter().find(|(_, holder)| holder.until <= now) {
            self.forget(store, id);
        }
    }

    fn forget(&mut self, store: &Store, id: HolderId) {
        self.holders.remove(&id);
        let is_theirs = |loan: &Loan| loan.holder == id;
        let theirs = self.keys.iter().filter(|(_, lent)| lent.loans.iter().any(is_theirs));
        for place in Vec::from_iter(theirs.map(|(&place, _)| place)) {
            self.end_loans(store, place, is_theirs);
        }
    }

    fn end_loans(&mut self, store: &Store, place: Place, has_ended: impl Fn(&Loan) -> bool) {
        let Some(lent) = self.keys.get_mut(&place).filter(|it| !it.loans.is_empty()) else {
            return;
        };
        lent.loans.retain(|loan| !has_ended(loan));
        if lent.loans.is_empty() {
            store.set_lent(place, false);
            self.resting.push_back((lent.first_lent + LEND_EVERY, place));
        }
    }

    /// Forgets the keys that have rested. Holders drop copies without saying so, so when room is
    /// short it also recalls the next few keys in turn.
    pub fn tidy(&mut self, now: Duration) {
        while let Some((_, place)) = self.resting.pop_front_if(|(from, _)| *from <= now) {
            let is_idle = |it: &LentKey| {
                it.loans.is_empty() && it.writers == 0 && it.first_lent + LEND_EVERY <= now
            };
            if self.keys.get(&place).is_some_and(is_idle) {
                self.bytes -=
                    self.keys.remove(&place).map_or(0, |it| it.key.len() + OVERHEAD_BYTES);
            }
        }
        if self.bytes >= self.max_bytes {
            let after = self.hand.map_or(Bound::Unbounded, Bound::Excluded);
            let next = self.keys.range((after, Bound::Unbounded)).map(|(&place, _)| place);
            let next = Vec::from_iter(next.take(self.keys.len().div_ceil(100)));
            self.hand = next.last().copied();
            next.into_iter().for_each(|place| self.recall(place));
        }
    }
}

pub(crate) fn places_in(slot: Slot) -> RangeInclusive<Place> {
    Place { slot, tag: 0 }..=Place { slot, tag: u32::MAX }
}
