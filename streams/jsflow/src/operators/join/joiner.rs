//! A join that keeps both sides, and gives only the rows that a change to them changes.

use roost_memory::must_stop;

use super::skew::{HotRows, Keyed};
use super::{Index, LEFT, RIGHT};
use crate::operators::{Ordered, Work};
use crate::plan::{Joining, SiteId};
use crate::row::{Changes, Row};

#[derive(Default)]
pub(crate) struct Joiner {
    sides: [Index; 2],
    hot_rows: HotRows,
    left_rows: usize,
    result_rows: usize,
}

impl Joiner {
    pub fn apply(
        &mut self,
        joining: &Joining,
        site: SiteId,
        changes: [Changes; 2],
        [undone, done]: [&mut Work; 2],
    ) -> Changes {
        self.left_rows = self.left_rows + changes[LEFT].added.len() - changes[LEFT].removed.len();
        let keyed = |side, rows: Vec<Row>, work: &mut Work| -> Vec<Keyed> {
            let with_key = |row| Some((joining.key(side, &row, site, work)?, row));
            rows.into_iter().filter_map(with_key).collect()
        };
        let [left, right] = changes;
        let mut changes = [(LEFT, left), (RIGHT, right)].map(|(side, own)| Changes {
            removed: keyed(side, own.removed, undone),
            added: keyed(side, own.added, done),
        });
        if joining.is_per_user {
            self.hot_rows.divert(&mut changes, &self.sides, site, [undone, done]);
        }
        let mut result = Changes::default();
        // Preserved rows that may have gained their first match or lost their last.
        let mut to_recheck = Vec::new();
        // With all removals first, no row is both made and taken back.
        for (is_added, side) in [(false, LEFT), (false, RIGHT), (true, LEFT), (true, RIGHT)] {
            let room = joining.max_rows.saturating_sub(self.result_rows - result.removed.len());
            let (rows, work, given) = match is_added {
                true => (&mut changes[side].added, &mut *done, &mut result.added),
                false => (&mut changes[side].removed, &mut *undone, &mut result.removed),
            };
            for (key, row) in rows.drain(..) {
                let others = self.sides[1 - side].0.get_mut(&key).filter(|_| !key.is_null());
                let mut matches = 0;
                for other in others.into_iter().flat_map(Ordered::iter_mut) {
                    if must_stop() {
                        return Changes::default();
                    }
                    let pair = if side == LEFT { [&row, &other.row] } else { [&other.row, &row] };
                    let Some(paired) = joining.pair(pair, site, work) else { continue };
                    given.extend(paired);
                    matches += 1;
                    other.matches = if is_added { other.matches + 1 } else { other.matches - 1 };
                    if joining.preserves[1 - side] && other.matches == u32::from(is_added) {
                        to_recheck.push((1 - side, key.clone(), other.row.order.clone()));
                    }
                }
                if is_added && given.len() > room {
                    work.overflow = Some((site, joining.max_rows));
                    return Changes::default();
                }
                if is_added {
                    to_recheck.extend(
                        joining.preserves[side].then(|| (side, key.clone(), row.order.clone())),
                    );
                    self.sides[side].insert(key, row, matches);
                } else if self.sides[side]
                    .remove(&key, &row.order)
                    .is_some_and(|kept| kept.is_unmatched)
                {
                    given.extend(joining.unmatched(side, &row, site, work));
                }
            }
        }
        for (side, key, order) in to_recheck {
            let kept = self.sides[side].0.get_mut(&key).and_then(|rows| rows.get_mut(&order));
            let Some(kept) = kept.filter(|kept| kept.is_unmatched != (kept.matches == 0)) else {
                continue;
            };
            kept.is_unmatched = !kept.is_unmatched;
            match kept.is_unmatched {
                true => result.added.extend(joining.unmatched(side, &kept.row, site, done)),
                false => result.removed.extend(joining.unmatched(side, &kept.row, site, undone)),
            }
        }
        self.result_rows = self.result_rows + result.added.len() - result.removed.len();
        done.meters[site].set(self.left_rows, self.result_rows);
        result
    }
}
