//! One group's share of a window, as a row of segments in the order of time.
//!
//! Each segment has a summary of its rows. In an exact window it also keeps the rows, to let them
//! leave one by one. With `precision` or `range forever` it is a tile, which leaves whole.

use std::collections::VecDeque;
use std::sync::Arc;

use super::packed::PackedRows;
use crate::codec::{Reader, Writer};
use crate::eval::Decayed;
use crate::operators::Partial;
use crate::plan::{Extent, Grouping};
use crate::row::{Order, Row};
use crate::value::Value;

/// A summary that cannot retract a row is made again from at most twice this many.
const ROWS_PER_SEGMENT: usize = 32;
/// A snapshot leaves out the summary of fewer rows than this.
const FEWEST_SUMMED_ROWS: usize = 8;
/// Each change copies a summary, so a tile with more items than this grows by further segments.
const HEAVY: usize = 64;

/// What the series of one window have in common.
#[derive(Clone, Copy)]
pub(crate) struct Shape<'s> {
    pub extent: Extent,
    pub grouping: &'s Grouping,
}

struct Segment {
    rows: Option<PackedRows>,
    /// `None` until it is made again from the rows.
    summary: Option<Arc<Partial>>,
    /// The group's operator has the summary.
    is_shown: bool,
}

#[derive(Default)]
pub(crate) struct Series {
    segments: VecDeque<Segment>,
    shown: usize,
    /// The summaries that the operator has, and that no longer hold.
    pub(super) withdrawn: Vec<Arc<Partial>>,
}

fn place_of(row: &Row) -> (i64, &Order) {
    (row.latest, &row.order)
}

impl Segment {
    fn of_rows(rows: PackedRows) -> Self {
        Self { rows: Some(rows), summary: None, is_shown: false }
    }

    fn of_tile(summary: Partial) -> Self {
        Self { rows: None, summary: Some(Arc::new(summary)), is_shown: false }
    }

    /// A tile's rows are gone, so its summary stands for both its oldest and its newest.
    fn ends(&self) -> Option<[&Row; 2]> {
        let of_rows = self.rows.as_ref().map(|rows| [&rows.first, &rows.last]);
        of_rows.or_else(|| self.summary.as_ref().map(|it| [&it.first; 2]))
    }

    fn oldest_time(&self) -> i64 {
        self.ends().map_or(0, |[first, _]| first.latest)
    }

    fn weight(&self) -> usize {
        self.summary.as_ref().map_or(0, |summary| summary.weight())
    }

    fn summary(&mut self, grouping: &Grouping) -> Option<&Arc<Partial>> {
        if let (None, Some(rows)) = (&self.summary, &self.rows) {
            let mut summary = Partial::empty(grouping, &rows.first);
            rows.iter().for_each(|row| summary.add_row(grouping, &row));
            self.summary = Some(Arc::new(summary));
        }
        self.summary.as_ref()
    }
}

impl Series {
    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    /// Returns a record of the group, from which its key follows.
    pub fn record(&self) -> Option<&Value> {
        self.segments.front()?.ends().map(|[first, _]| &first.record)
    }

    /// Call it before a segment changes.
    fn withdraw(&mut self, at: usize) -> &mut Segment {
        let segment = &mut self.segments[at];
        if std::mem::take(&mut segment.is_shown) {
            self.shown -= 1;
            self.withdrawn.extend(segment.summary.clone());
        }
        segment
    }

    fn insert(&mut self, at: usize, segment: Segment) {
        // Most groups never have a second segment.
        if self.segments.is_empty() {
            self.segments.reserve_exact(1);
        }
        self.segments.insert(at, segment);
    }

    /// `inputs` are what the row gives each aggregate.
    pub fn add(&mut self, shape: Shape, row: &Row, inputs: &[Value]) {
        match shape.extent.is_tiled() {
            true => self.add_to_tile(shape, row, inputs),
            false => self.add_exactly(shape.grouping, row, inputs),
        }
    }

    fn add_exactly(&mut self, grouping: &Grouping, row: &Row, inputs: &[Value]) {
        let starts_before = |segment: &Segment| {
            segment.rows.as_ref().is_some_and(|rows| place_of(&rows.first) < place_of(row))
        };
        let at = self.segments.partition_point(starts_before).saturating_sub(1);
        let is_last = at + 1 >= self.segments.len();
        let rows = self.segments.get_mut(at).and_then(|segment| segment.rows.as_mut());
        let is_after = rows.as_ref().is_none_or(|rows| place_of(&rows.last) < place_of(row));
        if is_after && is_last && rows.as_ref().is_none_or(|it| it.count >= ROWS_PER_SEGMENT) {
            rows.into_iter().for_each(PackedRows::shrink);
            return self.insert(self.segments.len(), Segment::of_rows(PackedRows::of(row)));
        }
        let Segment { rows: Some(rows), summary, .. } = self.withdraw(at) else { return };
        summary.iter_mut().for_each(|it| Arc::make_mut(it).add(grouping, row, inputs));
        if is_after && rows.count < 2 * ROWS_PER_SEGMENT {
            return rows.push(row);
        }
        let mut all = Vec::from_iter(rows.iter());
        all.insert(all.partition_point(|own| place_of(own) < place_of(row)), row.clone());
        let is_split = all.len() > 2 * ROWS_PER_SEGMENT;
        let (own, rest) = all.split_at(if is_split { ROWS_PER_SEGMENT } else { all.len() });
        PackedRows::of_all(own).into_iter().for_each(|own| *rows = own);
        if let Some(rest) = PackedRows::of_all(rest) {
            *summary = None;
            self.insert(at + 1, Segment::of_rows(rest));
        }
    }

    fn add_to_tile(&mut self, Shape { extent, grouping }: Shape, row: &Row, inputs: &[Value]) {
        let tile_of = |segment: &Segment| extent.leaves(segment.oldest_time());
        let tile = extent.leaves(row.latest);
        let after = self.segments.partition_point(|segment| tile_of(segment) <= tile);
        let in_tile = |own: &Self, at: usize| {
            at.checked_sub(1).filter(|before| tile_of(&own.segments[*before]) == tile)
        };
        let mut at = match in_tile(self, after).filter(|at| self.segments[*at].weight() < HEAVY) {
            Some(at) => at,
            None => {
                self.insert(after, Segment::of_tile(Partial::empty(grouping, row)));
                after
            }
        };
        let summary = &mut self.withdraw(at).summary;
        summary.iter_mut().for_each(|it| Arc::make_mut(it).add(grouping, row, inputs));
        // Each segment stays over twice the next, so a tile has few, and an item is seldom copied.
        while let Some(before) = in_tile(self, at)
            && self.segments[at].weight() >= HEAVY.max(self.segments[before].weight() / 2)
            && let Some(Segment { summary: Some(newer), .. }) = self.segments.remove(at)
        {
            let summary = &mut self.withdraw(before).summary;
            summary.iter_mut().for_each(|it| Arc::make_mut(it).merge(grouping, &newer));
            at = before;
        }
    }

    /// Drops what has left the window by `now`.
    pub fn expire(&mut self, Shape { extent, grouping }: Shape, now: i64) {
        let has_left = |row: &Row| extent.leaves(row.latest).is_some_and(|at| at <= now);
        while let Some([oldest, newest]) = self.segments.front().and_then(Segment::ends)
            && has_left(oldest)
        {
            let is_all_gone = has_left(newest);
            if let Segment { rows: Some(rows), summary, .. } = self.withdraw(0)
                && !is_all_gone
                && let Some(gone) = rows.pop()
            {
                match summary.as_mut().filter(|_| grouping.is_invertible) {
                    Some(own) => Arc::make_mut(own).retract(grouping, &gone, &rows.first),
                    None => *summary = None,
                }
            } else {
                self.segments.pop_front();
            }
        }
        // A decayed sum changes with time alone.
        if grouping.half_lives().next().is_some() && !self.is_empty() {
            self.withdraw(self.segments.len() - 1);
        }
    }

    /// When the group's row next changes, if no event comes.
    pub fn next_due(&self, Shape { extent, grouping }: Shape, now: i64) -> Option<i64> {
        let latest = || {
            let newest =
                self.segments.iter().rev().filter_map(Segment::ends).map(|[_, it]| it.latest);
            let mut newest = newest.peekable();
            let tile = newest.peek().map(|time| extent.leaves(*time));
            newest.take_while(|time| Some(extent.leaves(*time)) == tile).max()
        };
        let decays =
            grouping.half_lives().filter_map(|it| Decayed::next_change(it, latest()?, now));
        decays.chain(extent.leaves(self.segments.front()?.oldest_time())).min()
    }

    /// Gives the summaries that the operator lacks.
    pub(super) fn show(&mut self, grouping: &Grouping, mut give: impl FnMut(Arc<Partial>)) {
        let count = self.segments.len();
        // Changes are nearly always at the ends.
        for step in 0..count {
            if self.shown == count {
                return;
            }
            let at = if step % 2 == 0 { count - 1 - step / 2 } else { step / 2 };
            if !std::mem::replace(&mut self.segments[at].is_shown, true) {
                self.shown += 1;
                self.segments[at].summary(grouping).cloned().into_iter().for_each(&mut give);
            }
        }
    }

    /// Drops these users' rows. The operator must not have any summary yet.
    pub fn forget(&mut self, grouping: &Grouping, is_erased: &dyn Fn(u64) -> bool) {
        self.segments.retain_mut(|segment| match &segment.rows {
            Some(rows) => {
                let kept = rows.iter().filter(|row| !is_erased(row.order.event().user));
                let kept = PackedRows::of_all(&Vec::from_iter(kept));
                kept.map(|kept| *segment = Segment::of_rows(kept)).is_some()
            }
            None => segment
                .summary
                .as_mut()
                .is_some_and(|summary| Arc::make_mut(summary).forget(grouping, is_erased)),
        });
    }

    pub fn write(&self, out: &mut Writer) {
        out.list(&self.segments, |out, Segment { rows, summary, .. }| {
            let is_worthwhile = rows.as_ref().is_none_or(|it| it.count >= FEWEST_SUMMED_ROWS);
            let summary = summary.as_ref().filter(|_| is_worthwhile);
            if let Some(rows) = rows {
                rows.write(out);
                out.byte(summary.is_some().into());
            }
            summary.inspect(|summary| summary.write(out));
        });
    }

    pub fn read(Shape { extent, grouping }: Shape, from: &mut Reader) -> Option<Self> {
        let segments = from.list(|from| {
            if extent.is_tiled() {
                return Partial::read(grouping, from).map(Segment::of_tile);
            }
            let mut segment = Segment::of_rows(PackedRows::read(from)?);
            if from.byte()? != 0 {
                segment.summary = Some(Arc::new(Partial::read(grouping, from)?));
            }
            Some(segment)
        })?;
        Some(Self { segments, ..Self::default() })
    }
}
