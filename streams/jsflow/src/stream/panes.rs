//! Windows whose events enter and leave a pane at a time. Panes go by where they start.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::snapshot::{Erased, keeps};
use crate::codec::{Reader, Writer};
use crate::operators::{Partial, Partials};
use crate::plan::Grouping;
use crate::row::{Changes, Row, sort_rows};
use crate::value::Value;

#[derive(Default)]
pub(super) struct PaneRows {
    /// The panes that have yet to enter the window, and the late events of those that have.
    pending: BTreeMap<i64, Vec<Row>>,
    /// The panes in the window, each with its rows in order.
    pub entered: BTreeMap<i64, Vec<Row>>,
    /// Its reader goes through `entered`, and wants no changes.
    pub is_listed: bool,
}

impl PaneRows {
    #[inline]
    pub fn pending(&mut self, pane: i64) -> &mut Vec<Row> {
        self.pending.entry(pane).or_default()
    }

    pub fn advance_window(&mut self, range: &Range<i64>, changes: &mut Changes) {
        for rows in take_before(&mut self.entered, range.start).into_values() {
            if !self.is_listed {
                changes.removed.extend(rows);
            }
        }
        for (pane, mut rows) in take_range(&mut self.pending, range) {
            if !self.is_listed {
                changes.added.extend_from_slice(&rows);
            }
            rows.extend(self.entered.remove(&pane).unwrap_or_default());
            sort_rows(&mut rows);
            rows.shrink_to_fit();
            self.entered.insert(pane, rows);
        }
    }

    pub fn write(&self, out: &mut Writer) {
        for panes in [&self.pending, &self.entered] {
            out.list(panes, |out, (start, rows)| {
                out.int(*start);
                out.rows(rows);
            });
        }
    }

    pub fn read(&mut self, from: &mut Reader, erased: Erased) -> Option<()> {
        for panes in [&mut self.pending, &mut self.entered] {
            *panes = from.list(|from| Some((from.int()?, from.list(Reader::row)?)))?;
            for rows in panes.values_mut() {
                rows.retain(|row| keeps(erased, row.order.event().user));
            }
        }
        Some(())
    }
}

pub(super) type KeyedPartial = (Value, Arc<Partial>);

/// The panes of a `group by`, which hold each group's aggregates and not the records.
#[derive(Default)]
pub(super) struct PaneGroups {
    pending: BTreeMap<i64, Partials>,
    entered: BTreeMap<i64, Vec<KeyedPartial>>,
    pub changes: Changes<KeyedPartial>,
}

impl PaneGroups {
    #[inline]
    pub fn pending(&mut self, pane: i64) -> &mut Partials {
        self.pending.entry(pane).or_default()
    }

    pub fn advance_window(&mut self, range: &Range<i64>) {
        self.changes
            .removed
            .extend(take_before(&mut self.entered, range.start).into_values().flatten());
        for (pane, partials) in take_range(&mut self.pending, range) {
            let shared =
                Vec::from_iter(partials.0.into_iter().map(|(key, it)| (key, Arc::new(it))));
            self.changes.added.extend_from_slice(&shared);
            self.entered.entry(pane).or_default().extend(shared);
        }
    }

    /// Makes the changes those from an empty window.
    pub fn show_all(&mut self) {
        let added = self.entered.values().flatten().cloned().collect();
        self.changes = Changes { removed: Vec::new(), added };
    }

    pub fn write(&self, out: &mut Writer) {
        out.list(&self.pending, |out, (start, partials)| {
            out.int(*start);
            out.list(partials.0.values(), |out, partial| partial.write(out));
        });
        out.list(&self.entered, |out, (start, partials)| {
            out.int(*start);
            out.list(partials, |out, (_, partial)| partial.write(out));
        });
    }

    pub fn read(&mut self, grouping: &Grouping, from: &mut Reader, erased: Erased) -> Option<()> {
        let pane = |from: &mut Reader| {
            let start = from.int()?;
            let mut partials: Vec<_> = from.list(|from| {
                let partial = Partial::read(grouping, from)?;
                Some((grouping.key_alone(&partial.first.record).ok()?, partial))
            })?;
            partials.retain_mut(|(_, it)| erased.is_none_or(|erased| it.forget(grouping, erased)));
            Some((start, partials.into_iter()))
        };
        self.pending = from.list(|from| pane(from).map(|(at, it)| (at, Partials(it.collect()))))?;
        self.entered = from.list(|from| {
            let (start, partials) = pane(from)?;
            Some((start, partials.map(|(key, partial)| (key, Arc::new(partial))).collect()))
        })?;
        Some(())
    }
}

fn take_before<T>(panes: &mut BTreeMap<i64, T>, end: i64) -> BTreeMap<i64, T> {
    if panes.first_key_value().is_none_or(|(first, _)| *first >= end) {
        return BTreeMap::new();
    }
    let rest = panes.split_off(&end);
    std::mem::replace(panes, rest)
}

/// Takes the panes in the range, and drops those before it.
fn take_range<T>(panes: &mut BTreeMap<i64, T>, range: &Range<i64>) -> BTreeMap<i64, T> {
    take_before(panes, range.end).split_off(&range.start)
}
