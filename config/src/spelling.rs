//! Finds the spelling that was probably meant.

use roost_text::edit_distance;

/// The candidate nearest to `text`, if at most a third of it differs.
pub(crate) fn nearest<'a>(
    text: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let scored = candidates.into_iter().filter_map(|known| Some((distance(text, known)?, known)));
    scored.min_by_key(|&(distance, _)| distance).map(|(_, known)| known)
}

/// The key that `unknown` was meant to be: misspelt, in the wrong section, or cut short.
pub(crate) fn nearest_key<'k>(
    unknown: &str,
    keys: impl Iterator<Item = &'k str>,
) -> Option<&'k str> {
    let unknown = plain(unknown);
    // A variable does not show where its section ends, so each word may start the name.
    let tails: Vec<&str> = unknown.match_indices('_').map(|(at, _)| &unknown[at + 1..]).collect();
    let score = |key: &str| {
        let (whole, name) = (plain(key), key.rsplit('.').next().unwrap_or(key));
        let moved =
            tails.iter().copied().chain([unknown.as_str()]).filter_map(|tail| {
                Some((2 * distance(tail, name)? + 3, unknown.len() - tail.len()))
            });
        let partial = whole.starts_with(&unknown) || unknown.starts_with(&whole);
        let misspelt = distance(&unknown, &whole).map(|edits| (2 * edits, 0));
        // A whole key with a word added beats that word alone: `redis_url` is not `flink.url`.
        let added = unknown.strip_prefix(&whole).filter(|rest| rest.starts_with('_'));
        let misspelt = misspelt.into_iter().chain(added.map(|rest| (2, rest.len())));
        moved.chain(misspelt).chain(partial.then(|| (5, whole.len().abs_diff(unknown.len())))).min()
    };
    // A tie goes to the key that is defined first: `memory` before `flow.memory`.
    let scored = keys.filter_map(|key| Some((score(key)?, key)));
    scored.min_by_key(|&(score, _)| score).map(|(_, key)| key)
}

fn distance(text: &str, known: &str) -> Option<usize> {
    let edits = edit_distance(text, known);
    (edits <= known.len().div_ceil(3)).then_some(edits)
}

fn plain(key: &str) -> String {
    key.to_ascii_lowercase().replace(['.', '-', ' '], "_")
}
