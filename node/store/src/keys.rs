//! Operations on keys for the node's own use: the counter, bids, features, import and the console.

use std::collections::BTreeSet;

use roost_model::wire::{KeyValue, Keys};
use roost_model::{Epoch, Place, Slot, StateKey, UserId};

use crate::item::{Item, has_expired};
use crate::locked_key::{LockedKey, Origin};
use crate::partition::{Ownership, Partition};
use crate::store::Access;
use crate::{Blocked, Position, Store, number};

/// Who changes a key by its revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// It cannot wait, so it goes on while its slot is handed over.
    Bid,
    /// It may wait for its write to be shipped, which only an open slot does.
    Request,
}

impl Writer {
    fn admit(self, partition: &Partition, place: Place) -> Result<(), Blocked> {
        match self {
            Self::Bid => partition.admit_bid(place),
            Self::Request => partition.admit(Some(place)),
        }
    }
}

impl Store {
    /// Whether memory alone can answer a bid for the user.
    pub fn admit_bid(&self, place: Place) -> Result<(), Blocked> {
        self.slot(place.slot).read().admit_bid(place)
    }

    /// Reads a user's key. `with` runs under the key's lock, and must not call the store.
    #[inline]
    pub fn read<R>(
        &self,
        key: &[u8],
        place: Place,
        now_ms: u64,
        with: impl FnOnce(Option<Item<'_>>) -> R,
    ) -> Result<R, Blocked> {
        self.read_at(key, self.position(key, place), now_ms, with)
    }

    /// As [`read`](Self::read), for a key of any kind. A copy does not count.
    #[inline]
    pub fn read_at<R>(
        &self,
        key: &[u8],
        position: Position,
        now_ms: u64,
        with: impl FnOnce(Option<Item<'_>>) -> R,
    ) -> Result<R, Blocked> {
        let with = |item: Option<Item<'_>>| (with(item), Access::Bump);
        Ok(self.lookup(key, position, now_ms, with)?.0)
    }

    /// As [`read`](Self::read), from whatever is in memory: the slot may be frozen, and the user
    /// need not be loaded.
    #[inline]
    pub fn peek<R>(
        &self,
        key: &[u8],
        place: Place,
        now_ms: u64,
        with: impl FnOnce(Option<Item<'_>>) -> R,
    ) -> R {
        let (partition, key) = (&*self.slot(place.slot).read(), self.hashed(key));
        self.lookup_in((partition, &partition.table), key, now_ms, |_, item| {
            (with(item), Access::Bump)
        })
    }

    /// Adds to a decimal counter, which starts at 0, and gives it a new expiry. `None` if the key
    /// holds something else.
    pub fn add(
        &self,
        key: &[u8],
        place: Place,
        amount: u64,
        expires_at: u64,
        now_ms: u64,
    ) -> Result<Option<u64>, Blocked> {
        self.update(key, self.position(key, place), false, now_ms, |locked| {
            let Item { value, flags, .. } =
                locked.live().unwrap_or(Item { value: b"0", ..Item::default() });
            let Some(count) = number::unsigned(value).map(|count| count.wrapping_add(amount))
            else {
                return Ok(None);
            };
            let mut digits = itoa::Buffer::new();
            let value = digits.format(count).as_bytes();
            locked.set(Item { value, flags, expires_at, ..Item::default() })?;
            Ok(Some(count))
        })
    }

    /// A gated `set`. The caller has checked the key and value against [`roost_model::limits`].
    pub fn put(&self, pair: &KeyValue, now_ms: u64) -> Result<(), Blocked> {
        let KeyValue { ref key, ref value, flags, expires_at } = *pair;
        self.update(key, self.locate(key), true, now_ms, |locked| {
            locked.set(Item { value, flags, expires_at, ..Item::default() }).map(drop)
        })
    }

    /// The key's live value, and a revision that each write changes, a delete too.
    pub fn read_revision(
        &self,
        key: &[u8],
        (place, writer): (Place, Writer),
        now_ms: u64,
    ) -> Result<(u64, Option<Vec<u8>>), Blocked> {
        let partition = self.slot(place.slot).read();
        writer.admit(&partition, place)?;
        Ok(partition.table.index.lookup(self.hashed(key), |held| {
            let value = held.and_then(|item| item.live(now_ms)).map(|item| item.value.to_vec());
            (held.map_or(0, |item| item.header().cas), value)
        }))
    }

    /// Sets the key, unless it was written since [`read_revision`](Self::read_revision) gave
    /// `revision`. An expiry in the past deletes it. No gate waits for the write.
    pub fn replace(
        &self,
        key: &[u8],
        (place, writer): (Place, Writer),
        revision: u64,
        (value, expires_at): (&[u8], u64),
        now_ms: u64,
    ) -> Result<bool, Blocked> {
        let partition = &*self.slot(place.slot).read();
        writer.admit(partition, place)?;
        partition.table.modify(self.hashed(key), |held| {
            if held.as_ref().map_or(0, |item| item.header().cas) != revision {
                return Ok(false);
            }
            let mut locked = LockedKey::new(self, partition, key, held, Origin::Bid, now_ms);
            locked.set(Item { value, expires_at, ..Item::default() }).map(|_| true)
        })
    }

    /// Sets a feature, or deletes it for `None`, if its slot is open under `epoch`.
    ///
    /// No gate waits for the write, it needs no loaded user, and a full store takes it too.
    pub fn put_feature(
        &self,
        key: &[u8],
        place: Place,
        epoch: Epoch,
        value: Option<&[u8]>,
        expires_at: u64,
        now_ms: u64,
    ) -> Result<(), Blocked> {
        let partition = &*self.slot(place.slot).read();
        if partition.ownership != Ownership::Open(epoch) {
            return Err(Blocked::NotHeld(place.slot));
        }
        let value = value.filter(|_| !has_expired(expires_at, now_ms));
        partition.table.modify(self.hashed(key), |held| {
            // Otherwise the backend may hold a version that differs from what is in memory.
            let is_newest = partition.residency.is_resident(place.tag)
                || held.as_ref().is_some_and(|item| item.header().version.major == epoch);
            let mut locked = LockedKey::new(self, partition, key, held, Origin::Feature, now_ms);
            let current = locked.live().map(|item| (item.value, item.expires_at));
            match value {
                _ if is_newest && current == value.map(|value| (value, expires_at)) => Ok(()),
                Some(value) => locked.set(Item { value, expires_at, ..Item::default() }).map(drop),
                None => locked.delete().map(drop),
            }
        })
    }

    /// Deletes all the user's keys, however full the store is. It reads the whole slot, which takes
    /// too long for a serving thread.
    pub fn erase(&self, user: &UserId, now_ms: u64) -> Result<(), Blocked> {
        let (place, mut key) = (self.layout().place(user.hash()), Vec::new());
        self.scan(place.slot.index(), |partition, scan| {
            partition.admit(Some(place))?;
            let mut outcome = Ok(());
            partition.table.update_each(scan, |held| {
                // An expired value is deleted too, as the master may still have it.
                let Some(item) = held.as_ref().filter(|item| self.is_key_of(user, item.key()))
                else {
                    return;
                };
                item.key().clone_into(&mut key);
                let mut locked = LockedKey::new(self, partition, &key, held, Origin::Flush, now_ms);
                outcome = outcome.and(locked.delete().map(drop));
            });
            outcome
        })
    }

    /// The user's live keys in order, as far as keys and values fit in `max_bytes`. It reads the
    /// whole slot, which takes too long for a serving thread.
    pub fn keys_of(&self, user: &UserId, now_ms: u64, max_bytes: usize) -> Result<Keys, Blocked> {
        let place = self.layout().place(user.hash());
        let (mut names, mut name_bytes, mut truncated) = (BTreeSet::new(), 0, false);
        self.scan(place.slot.index(), |partition, scan| {
            partition.admit(Some(place))?;
            partition.table.index.visit(scan, |item| {
                let is_theirs =
                    self.is_key_of(user, item.key()) && StateKey::parse(item.key()).is_none();
                if is_theirs && item.live(now_ms).is_some() && names.insert(item.key().to_vec()) {
                    name_bytes += item.key().len();
                }
            });
            // The first name past the limit stays, so that the list below ends at it.
            while names.last().is_some_and(|last| name_bytes - last.len() > max_bytes) {
                name_bytes -= names.pop_last().map_or(0, |last| last.len());
                truncated = true;
            }
            Ok(())
        })?;

        let (mut keys, mut bytes) = (Vec::new(), 0);
        for key in names {
            let copy = |item: Option<Item<'_>>| {
                let pair = item.map(|Item { value, flags, expires_at, .. }| KeyValue {
                    key: key.clone(),
                    value: value.to_vec(),
                    flags,
                    expires_at,
                });
                (pair, Access::NoBump)
            };
            let position = self.position(&key, place);
            let (Some(pair), _) = self.lookup(&key, position, now_ms, copy)? else { continue };
            bytes += pair.key.len() + pair.value.len();
            if bytes > max_bytes {
                return Ok(Keys { keys, truncated: true });
            }
            keys.push(pair);
        }
        Ok(Keys { keys, truncated })
    }

    /// Shows each live key of a slot, with its value and expiry. `visit` must not call the store.
    pub fn visit_slot(&self, slot: Slot, now_ms: u64, mut visit: impl FnMut(&[u8], (&[u8], u64))) {
        let Ok(()) = self.scan(slot.index(), |partition, scan| {
            partition.table.index.visit(scan, |held| {
                if let Some(item) = held.live(now_ms) {
                    visit(held.key(), (item.value, item.expires_at));
                }
            });
            Ok::<_, std::convert::Infallible>(())
        });
    }

    pub fn has_all_users(&self, slot: Slot) -> bool {
        let residency = &self.slot(slot).read().residency;
        !residency.is_warming() && !residency.has_evicted()
    }

    pub(crate) fn is_key_of(&self, user: &UserId, key: &[u8]) -> bool {
        self.layout().user_in(key).is_some_and(|id| user.is_spelt(id))
    }
}
