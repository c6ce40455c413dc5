//! The claims under which a batch's entries are sent.

use std::collections::BTreeSet;

use roost_model::{Claim, Entry, Epoch};

use crate::Batch;

/// `None` for a shared key.
pub fn claim_of((entry, epoch): &(Entry, Epoch)) -> Option<Claim> {
    entry.address().place().map(|place| Claim { slot: place.slot, epoch: *epoch })
}

/// Sorted, and each named once.
pub fn claims_in(batch: &Batch) -> Vec<Claim> {
    Vec::from_iter(batch.entries.iter().filter_map(claim_of).collect::<BTreeSet<_>>())
}
