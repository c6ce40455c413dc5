//! One slot's keys, or a share of the shared keys.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use foldhash::fast::FixedState;
use parking_lot::Mutex;
use roost_model::{Epoch, Place};

use crate::Blocked;
use crate::handover::Changes;
use crate::memory::Memory;
use crate::residency::Residency;
use crate::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    Shared,
    NotHeld,
    /// It is being loaded while another node holds it under this epoch.
    Arriving(Epoch),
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
    /// Set while another node loads the slot, to take it over.
    pub changes: Option<Box<Mutex<Changes>>>,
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
            changes: None,
        }
    }

    /// Returns the slot's epoch, or `None` for shared keys and for a slot that is not held.
    pub fn epoch(&self) -> Option<Epoch> {
        match self.ownership {
            Ownership::Open(epoch) | Ownership::Frozen(epoch) => Some(epoch),
            Ownership::Shared | Ownership::NotHeld | Ownership::Arriving(_) => None,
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
