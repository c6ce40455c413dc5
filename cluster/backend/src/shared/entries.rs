//! The entries of one call: the claims that they are sent under, and the versions that count.

use roost_model::{Claim, Entry, Epoch};

use crate::Batch;

/// A replicated key is sent under no claim.
pub fn claim_of((entry, epoch): &(Entry, Epoch)) -> Option<Claim> {
    entry.address().place().map(|place| Claim { slot: place.slot, epoch: *epoch })
}

/// Returns the batch's claims in order, each once.
pub fn claims_in(batch: &Batch) -> Vec<Claim> {
    let mut claims: Vec<Claim> = batch.entries.iter().filter_map(claim_of).collect();
    claims.sort_unstable();
    claims.dedup();
    claims
}

/// Returns each address's newest entry, in address order. Of equal versions the first stays.
pub fn newest_of_each<'e>(entries: impl IntoIterator<Item = &'e Entry>) -> Vec<&'e Entry> {
    let mut entries: Vec<&Entry> = entries.into_iter().collect();
    entries
        .sort_by(|a, b| a.address().cmp(b.address()).then_with(|| b.version().cmp(&a.version())));
    entries.dedup_by(|later, first| later.address() == first.address());
    entries
}
