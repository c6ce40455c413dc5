//! Finds the name that a misspelt one was meant to be, for "did you mean" hints.

/// Counts the insertions, deletions, replacements and swaps between two names, ignoring case.
pub fn edit_distance(a: &str, b: &str) -> usize {
    strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase())
}

/// Returns the first name that is closest to `text`, if it is within `max_edits` of its length.
pub fn closest<'n>(
    text: &str,
    names: impl IntoIterator<Item = &'n str>,
    max_edits: fn(usize) -> usize,
) -> Option<&'n str> {
    let name = names.into_iter().min_by_key(|name| edit_distance(text, name))?;
    (edit_distance(text, name) <= max_edits(name.len())).then_some(name)
}
