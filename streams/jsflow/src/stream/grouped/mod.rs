//! An `every event` window that feeds a `group by`. It keeps its rows by group, compactly, and
//! gives the operator summaries in their place.

mod packed;
mod series;

use std::collections::BTreeSet;

use foldhash::HashMap;

pub(crate) use self::series::{Series, Shape};
use super::arrivals::Arrival;
use super::panes::KeyedPartial;
use crate::codec::{Reader, Writer};
use crate::operators::{Inputs, Work};
use crate::plan::{Grouping, SiteId};
use crate::row::Changes;
use crate::value::Value;

#[derive(Default)]
struct Group {
    series: Series,
    due: Option<i64>,
    is_touched: bool,
}

#[derive(Default)]
pub(crate) struct GroupedWindow {
    groups: HashMap<Value, Group>,
    due: BTreeSet<(i64, Value)>,
    /// These groups have changed since the operator last ran.
    touched: Vec<Value>,
}

impl GroupedWindow {
    /// Returns false if the event has left the window already.
    pub(super) fn admit(
        &mut self,
        (shape, site): (Shape, SiteId),
        arrival: Arrival,
        now: i64,
        work: &mut Work,
    ) -> bool {
        if shape.extent.leaves(arrival.position.time).is_some_and(|at| at <= now) {
            return false;
        }
        for row in &arrival.rows {
            let mut inputs = Inputs::new();
            let key = shape.grouping.take(&row.record, &mut inputs);
            if let Some(key) = work.unless_failed(site, row, key) {
                self.change(shape, key, now, |series| series.add(shape, row, &inputs));
            }
        }
        true
    }

    fn change(&mut self, shape: Shape, key: Value, now: i64, change: impl FnOnce(&mut Series)) {
        let group = self.groups.entry(key.clone()).or_default();
        change(&mut group.series);
        let due = group.series.next_due(shape, now);
        if due != group.due {
            std::mem::replace(&mut group.due, due).map(|old| self.due.remove(&(old, key.clone())));
            self.due.extend(due.map(|due| (due, key.clone())));
        }
        if !std::mem::replace(&mut group.is_touched, true) {
            self.touched.push(key);
        }
    }

    pub(super) fn next_due(&self) -> Option<i64> {
        self.due.first().map(|(due, _)| *due)
    }

    /// Says whether any group has changed.
    pub(super) fn expire(&mut self, shape: Shape, now: i64) -> bool {
        let mut was_any = false;
        while let Some((_, key)) = self.due.first().filter(|(due, _)| *due <= now).cloned() {
            self.change(shape, key, now, |series| series.expire(shape, now));
            was_any = true;
        }
        was_any
    }

    /// How the groups' summaries have changed since the last call.
    pub(super) fn take_changes(&mut self, grouping: &Grouping) -> Changes<KeyedPartial> {
        let mut changes = Changes::default();
        for key in std::mem::take(&mut self.touched) {
            let Some(Group { series, is_touched, .. }) = self.groups.get_mut(&key) else {
                continue;
            };
            *is_touched = false;
            let withdrawn = std::mem::take(&mut series.withdrawn).into_iter();
            changes.removed.extend(withdrawn.map(|summary| (key.clone(), summary)));
            series.show(grouping, |summary| changes.added.push((key.clone(), summary)));
            if series.is_empty() {
                self.groups.remove(&key);
            }
        }
        changes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.groups.values().all(|group| group.series.is_empty())
    }

    pub(super) fn write(&self, out: &mut Writer) {
        out.list(self.groups.values(), |out, group| group.series.write(out));
    }

    /// Leaves out the rows of the users for whom `is_erased` holds, if it is given.
    pub(super) fn read(
        shape: Shape,
        from: &mut Reader,
        now: i64,
        is_erased: Option<&dyn Fn(u64) -> bool>,
    ) -> Option<Self> {
        let mut window = Self::default();
        for _ in 0..from.count()? {
            let mut stored = Series::read(shape, from)?;
            is_erased.into_iter().for_each(|is_erased| stored.forget(shape.grouping, is_erased));
            if let Some(record) = stored.record() {
                let key = shape.grouping.key_alone(record).ok()?;
                window.change(shape, key, now, |series| *series = stored);
            }
        }
        Some(window)
    }
}
