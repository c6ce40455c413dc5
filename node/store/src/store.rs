//! The store's parts, and how a key is located and read.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use foldhash::fast::FixedState;
use parking_lot::RwLock;
use roost_model::{Area, KeyKind, Layout, Place, Record, Slot, UserHash, UserId, feature_alias};

use crate::Blocked;
use crate::dirty::{Dependency, Dirty, Listing};
use crate::index::{HashedKey, Scan};
use crate::item::{Header, Item, PackedItem, bits, seconds};
use crate::memory::{Memory, Usage};
use crate::partition::{Ownership, Partition};
use crate::table::Table;

const REPLICATED_PARTITIONS: usize = 256;

#[derive(Clone, Debug)]
pub struct StoreOptions {
    pub layout: Layout,
    /// Breaks ties between nodes' writes to a replicated key.
    pub node_id: u32,
    /// Decides the first `cas` token.
    pub seed: u64,
    /// Stores with the same one take each other's positions.
    pub hash_seed: u64,
    pub max_unshipped_bytes: usize,
    pub memory_cap: Option<usize>,
}

/// Where a key is kept. Only [`Store::locate`] makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// `None` for a replicated key.
    pub place: Option<Place>,
    pub kind: KeyKind,
    /// The hash of the key that the item is stored under.
    pub(crate) hash: u64,
    /// The item is stored under the key's [`feature_alias`].
    pub(crate) is_alias: bool,
}

impl Position {
    /// The place of the user whom the key names.
    #[inline]
    pub fn user(self) -> Option<Place> {
        self.place.filter(|_| self.kind == KeyKind::User)
    }

    /// The key's place, if it is of a kind that other nodes may hold copies of.
    #[inline]
    pub fn lendable(self) -> Option<Place> {
        self.place.filter(|_| self.kind != KeyKind::User)
    }

    /// Returns the key that the item is stored under. `key` is the one that was located.
    #[inline]
    pub(crate) fn stored_key(self, key: &[u8]) -> Cow<'_, [u8]> {
        self.is_alias.then(|| feature_alias(key)).flatten().map_or(key.into(), Cow::Owned)
    }
}

/// Whether a read counts as a use of the item.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Bump,
    NoBump,
}

/// Every write changes these, so they keep off the cache lines that reads need.
#[repr(align(128))]
pub(crate) struct Sequences {
    cas: AtomicU64,
    /// The highest first part of any replicated key's version that was made or seen here.
    pub hybrid_clock: AtomicU64,
}

pub struct Store {
    pub(crate) options: StoreOptions,
    hasher: FixedState,
    /// The slots' partitions, then the replicated ones.
    pub(crate) partitions: Box<[RwLock<Partition>]>,
    /// Says without a lock which slots are open.
    pub(crate) open_slots: Box<[AtomicBool]>,
    /// Indexed by queue shard.
    pub(crate) dirty: Box<[Dirty]>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) sequences: Sequences,
    /// The second of the last eviction. It stands in for the time when a user is loaded.
    pub(crate) last_eviction: AtomicU32,
}

impl Store {
    pub fn new(options: StoreOptions) -> Self {
        let hasher = FixedState::with_seed(options.hash_seed);
        let memory = Arc::new(Memory { cap: options.memory_cap, ..Memory::default() });
        let layout = &options.layout;
        let partitions = (layout.all_slots().map(|slot| (Ownership::NotHeld, Area::Slot(slot))))
            .chain([(Ownership::Replicated, Area::Replicated); REPLICATED_PARTITIONS])
            .map(|(owned, area)| Partition::new(owned, layout.shard_of(area), &hasher, &memory))
            .map(RwLock::new)
            .collect();
        let open_slots = layout.all_slots().map(|_| AtomicBool::new(false)).collect();
        let dirty = (0..layout.queue_shards).map(Dirty::new).collect();
        // Near seeds give distant tokens. Starting under 2^52 suits clients that hold them as doubles.
        let first_cas = (options.seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 12) + 1;
        Self {
            options,
            hasher,
            partitions,
            open_slots,
            dirty,
            memory,
            sequences: Sequences { cas: first_cas.into(), hybrid_clock: 0.into() },
            last_eviction: 0.into(),
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.options.layout
    }

    pub fn usage(&self) -> Usage {
        self.memory.usage()
    }

    #[inline]
    pub fn locate(&self, key: &[u8]) -> Position {
        match UserId::leading(key) {
            Some(id) => self.position(key, self.layout().place(UserHash::of(id))),
            None => self.locate_any(key),
        }
    }

    fn locate_any(&self, key: &[u8]) -> Position {
        match self.layout().user_in(key) {
            Some(id) if !UserId::is_valid(id) => self.locate_by_digest(key),
            Some(id) => self.position(key, self.layout().place(UserHash::of(id))),
            None => {
                let (kind, place) = self.layout().classify_without_user(key);
                Position { place, kind, hash: self.hashed(key).hash, is_alias: false }
            }
        }
    }

    #[inline(never)]
    fn locate_by_digest(&self, key: &[u8]) -> Position {
        let alias = feature_alias(key);
        let stored = alias.as_deref().unwrap_or(key);
        let (kind, place) = self.layout().classify(stored);
        Position { place, kind, hash: self.hashed(stored).hash, is_alias: alias.is_some() }
    }

    /// The position of a key of the user at `place`.
    #[inline]
    pub(crate) fn position(&self, key: &[u8], place: Place) -> Position {
        let hash = self.hashed(key).hash;
        Position { place: Some(place), kind: KeyKind::User, hash, is_alias: false }
    }

    /// It may be out of date at once, so it only says where an operation is worth trying.
    #[inline]
    pub fn is_open(&self, slot: Slot) -> bool {
        self.open_slots[slot.index()].load(Relaxed)
    }

    /// Whether memory alone can answer for the user.
    pub fn admit(&self, place: Place) -> Result<(), Blocked> {
        self.slot(place.slot).read().admit(Some(place))
    }

    /// Scans a partition. Its lock is released between the steps, because a waiting writer keeps all
    /// later readers waiting too.
    pub(crate) fn scan<E>(
        &self,
        partition: usize,
        mut step: impl FnMut(&Partition, &mut Scan) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut scan = Scan::new();
        while !scan.is_over() {
            step(&self.partitions[partition].read(), &mut scan)?;
        }
        Ok(())
    }

    /// Offers every stored item of a partition to `change`, which removes one by leaving `None`.
    pub(crate) fn update_each(
        &self,
        partition: usize,
        change: impl FnMut(&Partition, &mut Option<PackedItem>),
    ) {
        self.update_table(partition, |partition| Some(&partition.table), change);
    }

    /// As [`update_each`](Self::update_each), for any of the partition's tables, while it has that.
    pub(crate) fn update_table(
        &self,
        partition: usize,
        table_of: fn(&Partition) -> Option<&Table>,
        mut change: impl FnMut(&Partition, &mut Option<PackedItem>),
    ) {
        let _ = self.scan(partition, |partition, scan| {
            let table = table_of(partition).ok_or(())?;
            table.update_each(scan, |held| change(partition, held));
            Ok::<_, ()>(())
        });
    }

    #[inline]
    pub(crate) fn slot(&self, slot: Slot) -> &RwLock<Partition> {
        &self.partitions[..self.layout().slots.into()][slot.index()]
    }

    #[inline]
    pub(crate) fn replicated_partitions(&self) -> Range<usize> {
        self.layout().slots.into()..self.partitions.len()
    }

    #[inline]
    pub(crate) fn hashed<'k>(&self, key: &'k [u8]) -> HashedKey<'k> {
        HashedKey::new(&self.hasher, key)
    }

    #[inline]
    pub(crate) fn partition_of(&self, position: Position) -> &RwLock<Partition> {
        match position.place {
            Some(place) => self.slot(place.slot),
            // Tables use the hash's lowest and highest bits.
            None => {
                &self.partitions[self.replicated_partitions()]
                    [(position.hash >> 32) as usize % REPLICATED_PARTITIONS]
            }
        }
    }

    pub(crate) fn next_cas(&self) -> u64 {
        self.sequences.cas.fetch_add(1, Relaxed)
    }

    #[inline]
    pub(crate) fn dirty_of(&self, partition: &Partition) -> &Dirty {
        &self.dirty[usize::from(partition.shard)]
    }

    /// Returns what `with` does, and what a reply that shows it must wait for.
    #[inline]
    pub(crate) fn lookup<R>(
        &self,
        key: &[u8],
        position: Position,
        now_ms: u64,
        with: impl FnOnce(Option<Item<'_>>) -> (R, Access),
    ) -> Result<(R, Option<Dependency>), Blocked> {
        let key = HashedKey { bytes: &position.stored_key(key), hash: position.hash };
        let partition = &*self.partition_of(position).read();
        self.lookup_in(
            (partition, partition.table_for(position)?),
            key,
            now_ms,
            #[inline(always)]
            |held, item| match self.reveal(partition, held) {
                Ok(dependency) => {
                    let (result, access) = with(item);
                    (Ok((result, dependency)), access)
                }
                Err(blocked) => (Err(blocked), Access::NoBump),
            },
        )
    }

    /// Takes the shard's write lock only for an item's first use in a second, or if it has expired.
    #[inline]
    pub(crate) fn lookup_in<R>(
        &self,
        (partition, table): (&Partition, &Table),
        key: HashedKey<'_>,
        now_ms: u64,
        with: impl FnOnce(Option<&PackedItem>, Option<Item<'_>>) -> (R, Access),
    ) -> R {
        let (outdated, result) = table.index.lookup(key, |held| {
            let item = held.and_then(|held| held.live(now_ms));
            let (result, access) = with(held, item);
            let outdated = match item {
                Some(item) => {
                    access == Access::Bump
                        && (item.accessed < seconds(now_ms) || !item.has(bits::FETCHED))
                }
                None => held.is_some_and(|held| !held.is_tombstone()),
            };
            (outdated, result)
        });
        if outdated {
            self.bump(partition, table, key, now_ms);
        }
        result
    }

    fn bump(&self, partition: &Partition, table: &Table, key: HashedKey<'_>, now_ms: u64) {
        table.modify(key, |held| match held {
            Some(item) if item.live(now_ms).is_some() => item.edit_header(|header| {
                header.accessed = seconds(now_ms);
                header.bits |= bits::FETCHED;
            }),
            Some(item) => self.make_tombstone(partition, item),
            None => {}
        });
    }

    /// Frees an expired item's value. Its version stays, to keep older ones from coming back.
    pub(crate) fn make_tombstone(&self, partition: &Partition, item: &mut PackedItem) {
        let mut header = item.header();
        if !header.has(bits::TOMBSTONE) {
            let before = Listing::of(item);
            header.bits |= bits::TOMBSTONE;
            *item = PackedItem::new(&header, item.key(), b"");
            self.dirty_of(partition).resize(before, item.size());
        }
    }

    /// Takes a record from the backend, unless the held version is as new.
    pub(crate) fn merge(
        &self,
        held: &mut Option<PackedItem>,
        key: &[u8],
        record: &Record<'_>,
        accessed: u32,
    ) {
        if held.as_ref().is_some_and(|item| item.header().version >= record.version) {
            return;
        }
        let header = Header {
            version: record.version,
            cas: self.next_cas(),
            generation: 0,
            expires_at: record.expires_at,
            flags: record.flags,
            accessed,
            bits: match record.value {
                None => bits::TOMBSTONE,
                Some(_) if record.stale => bits::STALE,
                Some(_) => 0,
            },
        };
        *held = Some(PackedItem::new(&header, key, record.value.unwrap_or_default()));
    }
}
