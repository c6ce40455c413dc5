//! Copies of keys: those that this node lends, and those that it holds of other nodes' keys.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use roost_model::copies::KeyCopy;
use roost_model::{Epoch, Place, Version};

use crate::index::HashedKey;
use crate::item::{Header, Item, PackedItem, bits, seconds};
use crate::memory::Threshold;
use crate::partition::Partition;
use crate::store::Access;
use crate::table::{Contents, Table};
use crate::{Position, Store};

/// Copies may take this much, also where there is no memory cap.
pub(crate) const MAX_COPY_BYTES: i64 = 256 << 20;

const ENDED: u64 = 0;

/// The right to use the copies that came from one owner. Its times are microseconds on any clock
/// that counts suspension.
pub struct CopyLease(AtomicU64);

impl Default for CopyLease {
    /// It has lapsed, and can be extended.
    fn default() -> Self {
        Self(AtomicU64::new(ENDED + 1))
    }
}

impl CopyLease {
    /// Call this only after dropping all that the owner has recalled.
    pub fn extend_to(&self, until_us: u64) {
        let _ = self.0.try_update(AcqRel, Acquire, |it| (it != ENDED).then(|| it.max(until_us)));
    }

    /// No copy under it is used again.
    pub fn end(&self) {
        self.0.store(ENDED, Release);
    }

    pub fn has_ended(&self) -> bool {
        self.0.load(Acquire) == ENDED
    }
}

/// A slot's copies. They all came under one lease, from the owner of one epoch.
pub(crate) struct Copies {
    lease: Arc<CopyLease>,
    epoch: Epoch,
    pub table: Table,
}

impl Partition {
    pub fn take_copies(&mut self) -> Option<Table> {
        Some(self.copies.take()?.table.take())
    }

    pub fn copy_table(&self) -> Option<&Table> {
        Some(&self.copies.as_ref()?.table)
    }
}

impl Store {
    /// While a key is lent, every client's write to it is [`Lent`](crate::Blocked::Lent).
    pub fn set_lent(&self, place: Place, is_lent: bool) {
        let lent = &mut self.slot(place.slot).write().lent;
        if is_lent {
            lent.insert(place.tag);
        } else if lent.remove(&place.tag) && lent.len() < lent.capacity() / 4 {
            lent.shrink_to_fit();
        }
    }

    /// Copies a key that is marked as lent, if it is in memory and its version is in the queue.
    pub fn copy_of(&self, key: &[u8], now_ms: u64) -> Option<KeyCopy> {
        let position = self.locate(key);
        let partition = &*self.slot(position.lendable()?.slot).read();
        let (table, epoch) = (partition.table_for(position).ok()?, partition.epoch()?);
        table.index.lookup(HashedKey { bytes: key, hash: position.hash }, |held| {
            let shipped = self.dirty_of(partition).shipped();
            let item = held.and_then(|held| held.live(now_ms));
            // Readers of a stale item race for the right to refresh it, which only its owner can judge.
            let is_contested = item.is_some_and(|it| it.has(bits::STALE | bits::TOKEN_SENT));
            if is_contested || held.is_some_and(|held| held.header().generation > shipped) {
                return None;
            }
            let Item { flags, expires_at, cas, .. } = item.unwrap_or_default();
            let value = item.map(|item| item.value.to_vec().into());
            Some(KeyCopy { key: key.to_vec().into(), epoch, value, flags, expires_at, cas })
        })
    }

    pub fn has_room_for_copies(&self) -> bool {
        !self.memory.is_over(Threshold::RefuseCacheGrowth)
            && self.memory.copy_bytes.get() < MAX_COPY_BYTES
    }

    /// Keeps a copy that came in reply to the poll of that `number`, unless its slot has moved on.
    pub fn keep_copy(&self, copy: &KeyCopy, lease: &Arc<CopyLease>, number: u64, now_ms: u64) {
        let position = self.locate(&copy.key);
        let Some(Place { slot, .. }) = position.lendable() else { return };
        let header = Header {
            version: Version { major: copy.epoch, minor: number },
            cas: copy.cas,
            generation: 0,
            expires_at: copy.expires_at,
            flags: copy.flags,
            accessed: seconds(now_ms),
            bits: if copy.value.is_some() { 0 } else { bits::TOMBSTONE },
        };
        let item = PackedItem::new(&header, &copy.key, copy.value.as_deref().map_or(&[], |it| it));
        let mut partition = self.slot(slot).write();
        let held = partition.copies.as_ref();
        if partition.epoch().is_some() || held.is_some_and(|it| it.epoch > copy.epoch) {
            return;
        }
        let is_current =
            held.is_some_and(|it| it.epoch == copy.epoch && Arc::ptr_eq(&it.lease, lease));
        let former = if is_current { None } else { partition.take_copies() };
        let Partition { copies, table, .. } = &mut *partition;
        let new = || Copies {
            lease: lease.clone(),
            epoch: copy.epoch,
            table: table.empty(Contents::Copies),
        };
        let key = HashedKey { bytes: &copy.key, hash: position.hash };
        copies.get_or_insert_with(new).table.modify(key, |held| *held = Some(item));
        // They are freed without the lock.
        drop((partition, former));
    }

    /// Returns the number that the copy was kept under, if there was one.
    pub fn drop_copy(&self, key: &[u8], position: Position) -> Option<u64> {
        let partition = self.slot(position.lendable()?.slot).read();
        let copy = partition.copy_table()?.remove(HashedKey { bytes: key, hash: position.hash })?;
        Some(copy.header().version.minor)
    }

    /// As [`lookup`](Self::lookup), in the copies. `None` if there is none that may be used at
    /// `now_us`, which is on the leases' clock and from after the command arrived.
    #[inline]
    pub(crate) fn lookup_copy<R>(
        &self,
        key: &[u8],
        position: Position,
        (now_ms, now_us): (u64, u64),
        with: impl FnOnce(Option<Item<'_>>) -> (R, Access),
    ) -> Option<R> {
        let partition = &*self.partition_of(position).read();
        let copies = partition.copies.as_ref().filter(|it| now_us < it.lease.0.load(Acquire))?;
        self.lookup_in(
            (partition, &copies.table),
            HashedKey { bytes: key, hash: position.hash },
            now_ms,
            #[inline(always)]
            |held, item| match held {
                Some(_) => {
                    let (result, access) = with(item);
                    (Some(result), access)
                }
                None => (None, Access::NoBump),
            },
        )
    }

    /// Frees a partition's copies if their lease has ended.
    pub(crate) fn sweep_copies(&self, partition: usize) {
        let has_ended = |it: &Partition| it.copies.as_ref().is_some_and(|it| it.lease.has_ended());
        let lock = &self.partitions[partition];
        if has_ended(&lock.read()) {
            let mut partition = lock.write();
            let former = if has_ended(&partition) { partition.take_copies() } else { None };
            drop((partition, former));
        }
    }
}
