//! Reads and writes users' keys, and waits for writes to reach the queue.

use std::collections::{BTreeSet, HashSet};

use parking_lot::Mutex;
use roost_core::Since;
use roost_failure::Failure;
use roost_model::wire::KeyValue;
use roost_model::{Epoch, Place, UserHash, UserId};
use roost_store::{Blocked, Writer};

use crate::NodeHandle;

/// The users whose keys an import leaves out. It is locked during each write.
pub type Skipped = Mutex<HashSet<UserHash>>;

impl NodeHandle {
    /// Runs `operation` with the time, and again after waiting out whatever has blocked it.
    pub async fn operate<R>(
        &self,
        place: Place,
        operation: impl FnMut(u64) -> Result<R, Blocked>,
    ) -> Result<R, Failure> {
        self.core.operate(Some(place), operation).await
    }

    pub async fn load_user(&self, place: Place) -> Result<(), Failure> {
        self.operate(place, |_| self.core.store.admit(place)).await
    }

    /// Says, without waiting, whether the user's last known state is here. If not, it starts a load.
    pub fn has_user(&self, place: Place) -> Result<bool, Failure> {
        match self.core.store.admit_bid(place) {
            Ok(()) => Ok(true),
            Err(Blocked::NotLoaded(_)) => {
                let core = self.core.clone();
                tokio::spawn(async move { core.load_if_idle(place).await });
                Ok(false)
            }
            Err(_) if self.core.slots.lock(place.slot).is_vacant() => Err(self.not_serving()),
            Err(_) => Ok(true),
        }
    }

    /// Reads a value from memory, also while its slot is being handed over.
    pub fn peek<R>(
        &self,
        key: &str,
        place: Place,
        now_ms: u64,
        read: impl FnOnce(&[u8]) -> Option<R>,
    ) -> Option<R> {
        self.core.store.peek(key.as_bytes(), place, now_ms, |item| read(item?.value))
    }

    /// Reads a key of any kind, if a node of this process can from memory.
    pub fn peek_key<R>(
        &self,
        key: &str,
        now_ms: u64,
        read: impl FnOnce(&[u8]) -> R,
    ) -> Result<Option<R>, Blocked> {
        let position = self.core.store.locate(key.as_bytes());
        let owner =
            position.place.and_then(|place| self.core.node_of(place.slot)).unwrap_or(&self.core);
        owner.store.read_at(key.as_bytes(), position, now_ms, |item| Some(read(item?.value)))
    }

    /// Reads one of this node's keys, which it loads if need be.
    pub async fn load_key(&self, key: &str) -> Result<Option<Vec<u8>>, Failure> {
        let (store, key) = (&self.core.store, key.as_bytes());
        let position = store.locate(key);
        let read = |now_ms| store.read_at(key, position, now_ms, |item| Some(item?.value.to_vec()));
        self.core.operate(position.place, read).await
    }

    /// Gives a key's value, and the revision to [`replace`](Self::replace) it by.
    pub fn read(
        &self,
        key: &str,
        place: (Place, Writer),
        now_ms: u64,
    ) -> Result<(u64, Option<Vec<u8>>), Blocked> {
        self.core.store.read_revision(key.as_bytes(), place, now_ms)
    }

    /// Sets a value and its expiry if the key is still at `revision`, and says whether it was.
    pub fn replace(
        &self,
        key: &str,
        place: (Place, Writer),
        revision: u64,
        value: (&[u8], u64),
        now_ms: u64,
    ) -> Result<bool, Blocked> {
        let replaced = self.core.store.replace(key.as_bytes(), place, revision, value, now_ms);
        self.core.note_write();
        replaced
    }

    /// Sets or removes features, each a key, its place, a value and an expiry. No reply waits for
    /// them, and those of a slot that has gone are dropped, as its next owner makes them anew.
    pub fn put_features(
        &self,
        epoch: Epoch,
        features: impl Iterator<Item = (String, Place, Option<String>, u64)>,
    ) {
        let (store, now_ms) = (&self.core.store, self.clock().wall_ms());
        for (key, place, value, expires_at) in features {
            let value = value.as_deref().map(str::as_bytes);
            let _ = store.put_feature(key.as_bytes(), place, epoch, value, expires_at, now_ms);
        }
        self.core.note_write();
    }

    /// Returns once the keys are in the queue. Setting a key twice is harmless, so a batch cut short
    /// by a move may be sent again whole.
    pub async fn import(&self, keys: &[KeyValue], skipped: &Skipped) -> Result<(), Failure> {
        let (core, since, mut shards) = (&self.core, self.since(), BTreeSet::new());
        for (index, pair) in keys.iter().enumerate() {
            let user = core.layout().user_of_key(&pair.key);
            let put = |now_ms| {
                let skipped = skipped.lock();
                match user.is_some_and(|user| skipped.contains(&user)) {
                    true => Ok(()),
                    false => core.store.put(pair, now_ms),
                }
            };
            let place = core.layout().place_of_key(&pair.key);
            let put = core.operate(place, put).await;
            shards.insert(core.shard_of(place));
            core.note_write();
            put.map_err(|failure| if index > 0 { failure.after_an_effect() } else { failure })?;
            tokio::task::consume_budget().await;
        }
        core.sync(since, &shards).await
    }

    pub async fn erase_keys(&self, user: UserId) -> Result<(), Failure> {
        self.load_user(self.layout().place(user.hash())).await?;
        let erased = self.core.offload(move |store, now_ms| store.erase(&user, now_ms)).await?;
        self.core.note_write();
        erased.map_err(|_| self.not_serving())
    }

    pub fn since(&self) -> Since {
        self.core.since()
    }

    /// Waits until the user's keys and features are in the queue, and no write made after `since`
    /// was lost.
    pub async fn sync(&self, since: Since, user: &UserId) -> Result<(), Failure> {
        self.sync_slot(since, self.layout().slot_of(user)).await
    }
}
