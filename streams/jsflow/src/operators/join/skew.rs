//! Keeps one user from making a join's work grow with the square of their events.
//!
//! A key with many rows on both sides is *hot*, and gives no rows. That depends only on what
//! the sides hold, so stream, batch and a replay agree.

use foldhash::{HashMap, HashSet};

use super::{Index, LEFT, RIGHT, unmatched_row};
use crate::fault::Fault;
use crate::operators::{Failure, Work};
use crate::plan::{Joining, SiteId};
use crate::row::{Changes, Row};
use crate::value::Value;

const MANY_ROWS: usize = 100;
const MAX_PAIRS: usize = 100_000;

pub(crate) type HotKeys = HashSet<Value>;

fn is_hot([left, right]: [usize; 2]) -> bool {
    left.min(right) > MANY_ROWS && left.saturating_mul(right) > MAX_PAIRS
}

/// A key's last left row stands for all that it would have made.
fn failure(site: SiteId, last: &Row) -> Failure {
    let cause = format!("one user's records would make over {MAX_PAIRS} pairs for one key");
    Failure { site, fault: Fault::new(cause), row: unmatched_row(LEFT, last) }
}

/// Counts a probing join's left rows, for the keys that have many right ones.
pub(crate) struct HotKeyCounter<'c> {
    right: &'c Index,
    joining: &'c Joining,
    site: SiteId,
    /// Each key's number of left rows, and the last of them.
    left: HashMap<Value, (usize, Row)>,
}

impl<'c> HotKeyCounter<'c> {
    /// Returns `None` if no key can be hot.
    pub fn of(right: &'c Index, joining: &'c Joining, site: SiteId) -> Option<Self> {
        let is_needed = joining.is_per_user && right.0.values().any(|it| it.len() > MANY_ROWS);
        is_needed.then(|| Self { right, joining, site, left: HashMap::default() })
    }

    /// The rows come in order. They fail again as they are paired, so `work` is to be thrown away.
    pub fn count(&mut self, rows: &[Row], work: &mut Work) {
        for row in rows {
            let key = self.joining.key(LEFT, row, self.site, work);
            if let Some(key) = key.filter(|key| self.right.count_of(key) > MANY_ROWS) {
                let count = self.left.get(&key).map_or(0, |(count, _)| *count);
                self.left.insert(key, (count + 1, row.clone()));
            }
        }
    }

    pub fn finish(mut self, work: &mut Work) -> HotKeys {
        self.left.retain(|key, (count, _)| is_hot([*count, self.right.count_of(key)]));
        work.failures.extend(self.left.values().map(|(_, last)| failure(self.site, last)));
        self.left.into_keys().collect()
    }
}

/// A row with its key.
pub(super) type Keyed = (Value, Row);

/// Holds the rows of the hot keys of a join that keeps both sides.
#[derive(Default)]
pub(super) struct HotRows([Index; 2]);

impl HotRows {
    /// Leaves in `changes` what the join, which holds `joined`, must do. All rows of a key go as it
    /// becomes hot, and come back as that ends.
    pub fn divert(
        &mut self,
        changes: &mut [Changes<Keyed>; 2],
        joined: &[Index; 2],
        site: SiteId,
        [undone, done]: [&mut Work; 2],
    ) {
        for (key, after) in self.affected_keys(changes, joined) {
            undone.failures.extend(self.failure_of(&key, site));
            for (side, Changes { removed, added }) in changes.iter_mut().enumerate() {
                let held = &mut self.0[side];
                let gone = Vec::from_iter(removed.extract_if(.., |it| it.0 == key));
                for row in joined[side].rows_of(&key) {
                    held.insert(key.clone(), row.clone(), 0);
                    removed.push((key.clone(), row.clone()));
                }
                gone.iter().for_each(|(_, row)| drop(held.remove(&key, &row.order)));
                added.extract_if(.., |it| it.0 == key).for_each(|it| held.insert(it.0, it.1, 0));
                if !is_hot(after) {
                    added.extend(held.rows_of(&key).map(|row| (key.clone(), row.clone())));
                    held.0.remove(&key);
                }
            }
            done.failures.extend(self.failure_of(&key, site));
        }
    }

    /// Returns the changed keys that are or become hot, with each side's number of rows afterwards.
    fn affected_keys(
        &self,
        changes: &[Changes<Keyed>; 2],
        joined: &[Index; 2],
    ) -> Vec<(Value, [usize; 2])> {
        let count =
            |key: &Value, side: usize| joined[side].count_of(key) + self.0[side].count_of(key);
        let mut after = HashMap::<&Value, [usize; 2]>::default();
        for (side, Changes { removed, added }) in changes.iter().enumerate() {
            for (rows, step) in [(added, 1), (removed, -1)] {
                for (key, _) in rows.iter().filter(|(key, _)| !key.is_null()) {
                    let counts =
                        after.entry(key).or_insert_with(|| [LEFT, RIGHT].map(|it| count(key, it)));
                    counts[side] = counts[side].saturating_add_signed(step);
                }
            }
        }
        after.retain(|key, after| is_hot(*after) || self.0[LEFT].count_of(key) > 0);
        after.into_iter().map(|(key, after)| (key.clone(), after)).collect()
    }

    fn failure_of(&self, key: &Value, site: SiteId) -> Option<Failure> {
        Some(failure(site, self.0[LEFT].rows_of(key).next_back()?))
    }
}
