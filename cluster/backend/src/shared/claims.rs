//! The claims under which a batch's entries are sent.

use roost_model::{Claim, Entry, Epoch};

use crate::Batch;

/// `None` for a shared key.
pub fn claim_of((entry, epoch): &(Entry, Epoch)) -> Option<Claim> {
    entry.address().place().map(|place| Claim { slot: place.slot, epoch: *epoch })
}

/// Sorted, and each named once.
pub fn claims_in(batch: &Batch) -> Vec<Claim> {
    let mut claims: Vec<Claim> = batch.entries.iter().filter_map(claim_of).collect();
    claims.sort_unstable();
    claims.dedup();
    claims
}
