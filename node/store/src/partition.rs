//! One slot's keys, or a share of the replicated keys.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use foldhash::fast::FixedState;
use parking_lot::Mutex;
use roost_model::{Epoch, KeyKind, Place};

use crate::copies::Copies;
use crate::handover::Changes;
use crate::memory::Memory;
use crate::residency::{Residency, Tags};
use crate::table::{Contents, Table};
use crate::{Blocked, Position};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    Replicated,
    NotHeld,
    /// It is being loaded while another node holds it under this epoch.
    Arriving(Epoch),
    Open(Epoch),
    Frozen(Epoch),
}

/// One slot's keys, or a share of the replicated keys, behind a read-write lock. Operations on keys share
/// the lock; a change of ownership or residency takes it alone.
///
/// The fields keep their order, as a user's key needs only the first few.
#[repr(C, align(64))]
pub(crate) struct Partition {
    pub ownership: Ownership,
    /// The queue shard that takes its writes.
    pub shard: u16,
    /// Set while another node loads the slot, to take it over.
    pub changes: Option<Box<Mutex<Changes>>>,
    pub residency: Residency,
    pub table: Table,
    /// The second part of its keys' versions. It outlives the slot's epochs, so never falls.
    pub writes: AtomicU64,
    /// Counts the flushes of its keys.
    pub flushes: AtomicU64,
    /// The tags of the keys that other nodes may hold copies of. They too outlive the epochs.
    pub lent: Tags,
    /// No resident key whose item was dropped died later than this.
    pub forgotten_at: AtomicU64,
    pub cache: Table,
    /// Our copies of the keys, while another node holds the slot.
    pub copies: Option<Copies>,
}

impl Partition {
    pub fn new(
        ownership: Ownership,
        shard: u16,
        hasher: &FixedState,
        memory: &Arc<Memory>,
    ) -> Self {
        Self {
            ownership,
            residency: Residency::new(Arc::clone(memory)),
            table: Table::new(Contents::Stored, hasher.clone(), Arc::clone(memory)),
            cache: Table::new(Contents::Cache, hasher.clone(), Arc::clone(memory)),
            lent: Tags::default(),
            forgotten_at: AtomicU64::new(0),
            copies: None,
            writes: AtomicU64::new(0),
            flushes: AtomicU64::new(0),
            shard,
            changes: None,
        }
    }

    /// Returns the slot's epoch, or `None` for replicated keys and for a slot that is not held.
    pub fn epoch(&self) -> Option<Epoch> {
        match self.ownership {
            Ownership::Open(epoch) | Ownership::Frozen(epoch) => Some(epoch),
            Ownership::Replicated | Ownership::NotHeld | Ownership::Arriving(_) => None,
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.ownership, Ownership::Open(_))
    }

    /// Whether memory alone can answer for a key at `place`.
    #[inline]
    pub fn admit(&self, place: Option<Place>) -> Result<(), Blocked> {
        match place {
            Some(place) if !self.is_open() => Err(Blocked::NotHeld(place.slot)),
            Some(place) if !self.residency.is_resident(place.tag) => Err(Blocked::NotLoaded(place)),
            _ => Ok(()),
        }
    }

    /// Returns the key's table, if memory alone can answer for it.
    #[inline]
    pub fn table_for(&self, position: Position) -> Result<&Table, Blocked> {
        match (position.kind, position.place) {
            (KeyKind::Cache, Some(_)) if self.is_open() => Ok(&self.cache),
            (_, place) => self.admit(place).map(|()| &self.table),
        }
    }

    /// As [`admit`](Self::admit), but a bid goes on while its slot is handed over.
    #[inline]
    pub fn admit_bid(&self, place: Place) -> Result<(), Blocked> {
        match self.admit(Some(place)) {
            Err(Blocked::NotHeld(_)) if self.takes_late_bids() => {
                self.residency.is_resident(place.tag).then_some(()).ok_or(Blocked::NotLoaded(place))
            }
            admitted => admitted,
        }
    }
}
