//! Operations on keys for the node's own use: the counter, bids, features, import and the console.

use roost_model::wire::{KeyValue, Keys};
use roost_model::{Epoch, Place, UserId};

use crate::cell::{Cell, Origin};
use crate::item::{Item, Packed, has_expired};
use crate::partition::Tenure;
use crate::store::Access;
use crate::{Blocked, Store, number};

impl Store {
    /// `with` runs under the key's lock, and must not call the store.
    #[inline]
    pub fn read<R>(
        &self,
        key: &[u8],
        place: Option<Place>,
        now_ms: u64,
        with: impl FnOnce(Option<Item<'_>>) -> R,
    ) -> Result<R, Blocked> {
        self.look(key, place, now_ms, |item| (with(item), Access::Noted))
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
        let partition = self.slot(place.slot).read();
        self.look_in(&partition.table, self.hashed(key), now_ms, |item| (with(item), Access::Noted))
    }

    /// Adds one to a decimal counter, which starts at 0. `None` if the key holds something else.
    pub fn add_one(&self, key: &[u8], place: Place, now_ms: u64) -> Result<Option<u64>, Blocked> {
        self.update(key, Some(place), now_ms, |cell| {
            let Item { value, flags, expires_at, .. } =
                cell.live().unwrap_or(Item { value: b"0", ..Item::default() });
            let Some(count) = number::unsigned(value).map(|count| count.wrapping_add(1)) else {
                return Ok(None);
            };
            let mut digits = itoa::Buffer::new();
            let value = digits.format(count).as_bytes();
            cell.set(Item { value, flags, expires_at, ..Item::default() })?;
            Ok(Some(count))
        })
    }

    /// A gated `set`. The caller has checked the key and value against [`roost_model::limits`].
    pub fn put(&self, pair: &KeyValue, now_ms: u64) -> Result<(), Blocked> {
        let KeyValue { ref key, ref value, flags, expires_at } = *pair;
        self.update(key, self.layout().place_of_key(key), now_ms, |cell| {
            cell.set(Item { value, flags, expires_at, ..Item::default() }).map(drop)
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
        if partition.tenure != Tenure::Open(epoch) {
            return Err(Blocked::NotHeld(place.slot));
        }
        let value = value.filter(|_| !has_expired(expires_at, now_ms));
        partition.table.modify(self.hashed(key), |held| {
            // Otherwise the backend may hold a version that differs from what is in memory.
            let is_newest = partition.residency.is_resident(place.tag)
                || held.as_ref().is_some_and(|item| item.header().version.major == epoch);
            let mut cell = Cell::new(self, partition, key, held, Origin::Feature, now_ms);
            let current = cell.live().map(|item| (item.value, item.expires_at));
            match value {
                _ if is_newest && current == value.map(|value| (value, expires_at)) => Ok(()),
                Some(value) => cell.set(Item { value, expires_at, ..Item::default() }).map(drop),
                None => cell.delete().map(drop),
            }
        })
    }

    /// The user's live keys in order, as far as keys and values fit in `max_bytes`.
    pub fn keys_of(&self, user: &UserId, now_ms: u64, max_bytes: usize) -> Result<Keys, Blocked> {
        let place = self.layout().place(user.hash());
        let partition = self.slot(place.slot).read();
        partition.admit(Some(place))?;
        let mut names = Vec::new();
        partition.table.for_each(|item| {
            if self.layout().user_in(item.key()) == Some(user.as_str().as_bytes()) {
                names.push(item.key().to_vec());
            }
        });
        names.sort_unstable();

        let (mut keys, mut bytes) = (Vec::new(), 0);
        for name in names {
            let copy = |held: Option<&Packed>| {
                let Item { value, flags, expires_at, .. } = held?.live(now_ms)?;
                Some(KeyValue { key: name.clone(), value: value.to_vec(), flags, expires_at })
            };
            let Some(pair) = partition.table.look(self.hashed(&name), copy) else { continue };
            bytes += pair.key.len() + pair.value.len();
            if bytes > max_bytes {
                return Ok(Keys { keys, truncated: true });
            }
            keys.push(pair);
        }
        Ok(Keys { keys, truncated: false })
    }
}
