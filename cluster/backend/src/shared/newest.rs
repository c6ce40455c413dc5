//! Reduces the entries of one call to those that count.

use roost_model::Entry;

/// In address order. Of equal versions the first stays.
pub fn newest_of_each<'e>(entries: impl IntoIterator<Item = &'e Entry>) -> Vec<&'e Entry> {
    let mut entries: Vec<&Entry> = entries.into_iter().collect();
    entries
        .sort_by(|a, b| a.address().cmp(b.address()).then_with(|| b.version().cmp(&a.version())));
    entries.dedup_by(|later, first| later.address() == first.address());
    entries
}
