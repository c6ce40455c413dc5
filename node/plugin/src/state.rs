//! What a plugin needs to keep state of its own among its users' keys.

use roost_backend::Backend;
use roost_core::{Pages, Since};
use roost_failure::Failure;
use roost_model::{Area, Entry, Epoch, Place, Slot, Span};
use roost_store::Blocked;

use crate::NodeHandle;

/// A key's value, and when it expires or else 0.
pub type Expiring<'v> = (&'v [u8], u64);

/// Goes through all that the backend holds of one slot.
pub struct StoredKeys(Pages);

impl StoredKeys {
    pub fn of(slot: Slot) -> Self {
        Self(Pages::of(Span::Area(Area::Slot(slot))))
    }

    pub async fn next(&mut self, backend: &dyn Backend) -> Result<Option<Vec<Entry>>, Failure> {
        Ok(self.0.next(backend).await?)
    }
}

impl NodeHandle {
    /// Copies a value that only the plugin writes. One that is in memory is then the newest, so its
    /// user need not be loaded.
    pub fn read_own(
        &self,
        key: &str,
        place: Place,
        now_ms: u64,
    ) -> Result<Option<Vec<u8>>, Blocked> {
        match self.peek(key, place, now_ms, |value| Some(value.to_vec())) {
            None => {
                self.core.store.read(key.as_bytes(), place, now_ms, |it| Some(it?.value.into()))
            }
            found => Ok(found),
        }
    }

    /// Sets or deletes a key, if its slot is open under `epoch`. No reply waits for it.
    pub fn write_own(
        &self,
        epoch: Epoch,
        (key, place): (&str, Place),
        value: Option<Expiring>,
        now_ms: u64,
    ) -> Result<(), Blocked> {
        let (value, expires_at) = (value.map(|it| it.0), value.map_or(0, |it| it.1));
        self.core.store.put_feature(key.as_bytes(), place, epoch, value, expires_at, now_ms)?;
        self.core.note_write();
        Ok(())
    }

    /// Call it after a turn of writes, so that they reach the backend in short batches.
    pub fn ship_gathered(&self) {
        self.core.ship_gathered();
    }

    /// Shows each key of a slot that is in memory. `visit` must not call the node.
    pub fn visit_slot(&self, slot: Slot, visit: impl FnMut(&[u8], Expiring)) {
        self.core.store.visit_slot(slot, self.clock().wall_ms(), visit);
    }

    /// Grows with each `flush_all`, which spares only the slot's state keys.
    pub fn flushes(&self, slot: Slot) -> u64 {
        self.core.store.flushes(slot)
    }

    pub fn is_warming(&self, slot: Slot) -> bool {
        self.core.slots.lock(slot).is_warming
    }

    /// Whether memory holds all of the slot's users.
    pub fn has_all_users(&self, slot: Slot) -> bool {
        self.core.store.has_all_users(slot)
    }

    /// Whether work that can wait should, so that the app's writes are not refused.
    pub fn is_short_of_room(&self) -> bool {
        let store = &self.core.store;
        store.is_overfull() || store.unshipped_bytes() > self.settings().limits.unshipped_bytes / 4
    }

    /// Waits until all that was written to a slot's shard is in the queue, and no write made after
    /// `since` was lost.
    pub async fn sync_slot(&self, since: Since, slot: Slot) -> Result<(), Failure> {
        self.core.confirm(since, &[self.core.store.all_writes(self.core.shard_of_slot(slot))]).await
    }

    /// `refresh` gets the [state keys](roost_model::StateKey) of each user who is loaded on demand,
    /// before anything can read that user's keys. Only the first call counts.
    pub fn on_user_loaded(&self, refresh: impl Fn(Place, &[Vec<u8>]) + Send + Sync + 'static) {
        self.core.on_user_loaded(Box::new(refresh));
    }
}
