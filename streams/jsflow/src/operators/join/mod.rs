//! Joins: an index of one side by key, and two ways to pair the other side with it.

mod joiner;
mod probe;
mod skew;

use foldhash::HashMap;

pub(crate) use self::joiner::Joiner;
pub(crate) use self::probe::RowSink;
pub(crate) use self::skew::{HotKeyCounter, HotKeys};
use super::{Ordered, Work};
use crate::eval::Frame;
use crate::fault::Fault;
use crate::plan::{Joining, SiteId};
use crate::row::{Changes, Derived, Order, Row};
use crate::value::{NULL, Value};

const LEFT: usize = 0;
const RIGHT: usize = 1;

struct IndexedRow {
    row: Row,
    matches: u32,
    /// It is in the result without a match.
    is_unmatched: bool,
}

impl AsRef<Order> for IndexedRow {
    fn as_ref(&self) -> &Order {
        &self.row.order
    }
}

impl Joining {
    /// Returns a row's key, or `None` if it fails. A null part makes it null, which joins nothing.
    #[inline]
    fn key(&self, side: usize, row: &Row, site: SiteId, work: &mut Work) -> Option<Value> {
        let key = match self.keys[side].as_slice() {
            [only] => only.of(&row.record),
            several => {
                let parts: Result<Vec<_>, _> =
                    several.iter().map(|it| it.of(&row.record)).collect();
                let has_null = parts.iter().flatten().any(Value::is_null);
                parts.map(|parts| if has_null { Value::Null } else { Value::Array(parts.into()) })
            }
        };
        match key.and_then(Value::within_limits) {
            Ok(key) => Some(key),
            Err(fault) => work.unless_failed(site, &unmatched_row(side, row), Err(fault)),
        }
    }

    /// Returns `None` if the two do not match, and else their joined row unless that fails.
    #[inline]
    fn pair(&self, [left, right]: [&Row; 2], site: SiteId, work: &mut Work) -> Option<Option<Row>> {
        let frame = Frame::of_pair(&left.record, &right.record);
        let holds = self.conditions.iter().try_fold(true, |all, it| Ok(all && it.holds(&frame)?));
        if matches!(holds, Ok(false)) {
            return None;
        }
        let order = Derived::Pair(left.order.clone(), Some(right.order.clone())).into();
        let place = Row { order, latest: left.latest.max(right.latest), record: Value::Null };
        let is_match = holds.is_ok();
        let record = holds.and_then(|_| self.row.value(&frame));
        Some(finish(place, &left.record, record, site, work)).filter(|_| is_match)
    }

    fn unmatched(&self, side: usize, row: &Row, site: SiteId, work: &mut Work) -> Option<Row> {
        let mut sides = [&NULL; 2];
        sides[side] = &row.record;
        let record = self.row.value(&Frame::of_pair(sides[LEFT], sides[RIGHT]));
        finish(unmatched_row(side, row), &row.record, record, site, work)
    }
}

fn unmatched_row(side: usize, row: &Row) -> Row {
    let order = row.order.clone();
    let order = if side == LEFT { Derived::Pair(order, None) } else { Derived::Unmatched(order) };
    Row { order: order.into(), latest: row.latest, record: row.record.clone() }
}

#[inline]
fn finish(
    place: Row,
    blamed: &Value,
    record: Result<Value, Fault>,
    site: SiteId,
    work: &mut Work,
) -> Option<Row> {
    match record.and_then(Value::within_limits) {
        Ok(record) => {
            work.meters[site].give(&record);
            Some(Row { record, ..place })
        }
        Err(fault) => {
            work.unless_failed(site, &Row { record: blamed.clone(), ..place }, Err(fault))
        }
    }
}

#[derive(Default)]
pub(crate) struct Index(HashMap<Value, Ordered<IndexedRow>>);

impl Index {
    fn rows_of(&self, key: &Value) -> impl DoubleEndedIterator<Item = &Row> {
        self.0.get(key).into_iter().flat_map(Ordered::iter).map(|kept| &kept.row)
    }

    fn count_of(&self, key: &Value) -> usize {
        self.0.get(key).map_or(0, Ordered::len)
    }

    fn insert(&mut self, key: Value, row: Row, matches: u32) {
        self.0.entry(key).or_default().insert(IndexedRow { row, matches, is_unmatched: false });
    }

    fn remove(&mut self, key: &Value, order: &Order) -> Option<IndexedRow> {
        let rows = self.0.get_mut(key)?;
        let kept = rows.remove(order);
        if rows.is_empty() {
            self.0.remove(key);
        }
        kept
    }

    /// Keeps the index of a right side that is not preserved.
    pub fn update(
        &mut self,
        joining: &Joining,
        site: SiteId,
        changes: Changes,
        [undone, done]: [&mut Work; 2],
    ) {
        for row in changes.removed {
            joining.key(RIGHT, &row, site, undone).and_then(|key| self.remove(&key, &row.order));
        }
        for row in changes.added {
            if let Some(key) = joining.key(RIGHT, &row, site, done).filter(|key| !key.is_null()) {
                self.insert(key, row, 0);
            }
        }
    }
}
