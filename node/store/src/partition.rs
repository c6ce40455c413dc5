//! One slot's keys, or a share of the shared keys.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use foldhash::fast::FixedState;
use roost_model::{Epoch, Place};

use crate::Blocked;
use crate::memory::Memory;
use crate::residency::Residency;
use crate::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    Shared,
    NotHeld,
    Open(Epoch),
    Frozen(Epoch),
}

/// One slot's keys, or a share of the shared keys, behind a read-write lock. Operations on keys share
/// the lock; a change of ownership or residency takes it alone.
#[repr(align(64))]
pub(crate) struct Partition {
    pub ownership: Ownership,
    pub residency: Residency,
    pub table: Table,
    /// The second part of user keys' versions. It outlives the slot's epochs, so never falls.
    pub writes: AtomicU64,
    /// The queue shard that takes its writes.
    pub shard: u16,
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
            table: Table::new(hasher.clone(), Arc::clone(memory)),
            writes: AtomicU64::new(0),
            shard,
        }
    }

    /// Returns the slot's epoch, or `None` for shared keys and for a slot that is not held.
    pub fn epoch(&self) -> Option<Epoch> {
        match self.ownership {
            Ownership::Open(epoch) | Ownership::Frozen(epoch) => Some(epoch),
            Ownership::Shared | Ownership::NotHeld => None,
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
}
