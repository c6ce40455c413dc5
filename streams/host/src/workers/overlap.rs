//! A query that starts again goes back a little, as an event may have reached the log after the runs
//! that it belonged to. This drops the rows that the worker has had already.

use std::collections::{HashSet, VecDeque};

use roost_model::UserHash;
use roost_streams_model::workers::QueryRow;

/// This is longer than a node may take to append an event before it loses its lease.
pub(super) const OVERLAP_MS: i64 = 5000;
/// One run can give this many rows. Beyond that, rows repeat.
const MAX_REMEMBERED: usize = 1_000_000;

#[derive(Default)]
pub(super) struct Overlap {
    ids: HashSet<u64>,
    oldest_first: VecDeque<(i64, u64)>,
}

impl Overlap {
    pub fn is_new(&mut self, row: &QueryRow) -> bool {
        let id = UserHash::of(row.id.as_bytes()).0;
        let is_new = self.ids.insert(id);
        if is_new {
            self.oldest_first.push_back((row.time_ms, id));
        }
        is_new
    }

    /// No row of this time or earlier can come again.
    pub fn forget_through(&mut self, time_ms: i64) {
        while let Some((_, id)) =
            self.oldest_first.pop_front_if(|it| it.0 <= time_ms || self.ids.len() > MAX_REMEMBERED)
        {
            self.ids.remove(&id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_new_once_until_its_time_has_passed() {
        let row = |time_ms, id: &str| QueryRow { time_ms, id: id.into(), json: "{}".into() };
        let mut overlap = Overlap::default();
        let first = [row(1, "a"), row(2, "b"), row(2, "a")].map(|it| overlap.is_new(&it));
        assert_eq!(first, [true, true, false]);
        overlap.forget_through(1);
        assert_eq!([row(1, "a"), row(2, "b")].map(|it| overlap.is_new(&it)), [true, false]);
    }
}
