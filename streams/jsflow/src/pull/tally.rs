//! One group's aggregates, kept up to date as rows come and as the oldest go.

use std::collections::VecDeque;

use crate::operators::{Ordered, Partial, Work};
use crate::plan::{Extent, Grouping, SiteId};
use crate::row::Row;
use crate::stream::RetractableAggregates;
use crate::value::Value;

/// Aggregates that cannot be undone are made again from at most this many rows.
pub(super) const MOST_ROWS_REDONE: usize = 16;

pub(super) struct Tally {
    total: Total,
    /// When the oldest member leaves. It spares most answers a look at the members.
    due: i64,
    /// The members, oldest first. Those of `range forever` are not kept.
    rows: VecDeque<Row>,
    /// With `precision`, the members are summaries.
    tiles: VecDeque<Partial>,
}

enum Total {
    Summary(Partial),
    /// A large group that has lost a row, with its rows in the flow's order.
    Retractable(Box<(RetractableAggregates, Ordered<Row>)>),
}

impl Tally {
    /// `first` is still to be added.
    pub fn new(grouping: &Grouping, first: &Row) -> Self {
        let total = Total::Summary(Partial::empty(grouping, first));
        Self { total, due: i64::MAX, rows: VecDeque::new(), tiles: VecDeque::new() }
    }

    /// `inputs` are what the row gives each aggregate.
    #[inline]
    pub fn add(&mut self, grouping: &Grouping, extent: Extent, row: Row, inputs: &[Value]) {
        if !self.expire(grouping, extent, row.latest) {
            *self = Self::new(grouping, &row);
        }
        match &mut self.total {
            Total::Summary(total) => total.add(grouping, &row, inputs),
            Total::Retractable(large) => {
                large.0.change(&alone(grouping, &row), 1);
                large.1.insert(row.clone());
            }
        }
        let Some(leaves) = extent.leaves(row.latest) else { return };
        self.due = self.due.min(leaves);
        if !extent.is_tiled() {
            // Most groups have few rows.
            self.rows.reserve_exact(usize::from(self.rows.capacity() == 0));
            return self.rows.push_back(row);
        }
        match self.tiles.back_mut().filter(|it| extent.leaves(it.first.latest) == Some(leaves)) {
            Some(tile) => tile.add(grouping, &row, inputs),
            None => self.tiles.push_back(alone(grouping, &row)),
        }
    }

    /// Drops what has left by `now`. If that is all, it returns false and is of no further use.
    #[inline]
    pub fn expire(&mut self, grouping: &Grouping, extent: Extent, now: i64) -> bool {
        self.due > now || self.drop_oldest(grouping, extent, now)
    }

    fn drop_oldest(&mut self, grouping: &Grouping, extent: Extent, now: i64) -> bool {
        let leaves = |row: &Row| extent.leaves(row.latest).unwrap_or(i64::MAX);
        let newest = self.rows.back().or(self.tiles.back().map(|tile| &tile.first));
        if newest.is_none_or(|newest| leaves(newest) <= now) {
            return false;
        }
        let is_large = !grouping.is_invertible && self.rows.len() > MOST_ROWS_REDONE;
        if is_large && matches!(self.total, Total::Summary(_)) {
            let mut large = (RetractableAggregates::new(grouping), Ordered::default());
            for row in &self.rows {
                large.0.change(&alone(grouping, row), 1);
                large.1.insert(row.clone());
            }
            self.total = Total::Retractable(Box::new(large));
        }
        while let Some(gone) = self.rows.pop_front_if(|row| leaves(row) <= now) {
            match (&mut self.total, self.rows.front()) {
                (Total::Summary(total), Some(next)) if grouping.is_invertible => {
                    total.retract(grouping, &gone, next);
                }
                (Total::Retractable(large), _) => {
                    large.0.change(&alone(grouping, &gone), -1);
                    large.1.remove(&gone.order);
                }
                _ => {}
            }
        }
        while let Some(gone) = self.tiles.pop_front_if(|tile| leaves(&tile.first) <= now) {
            if let (Total::Summary(total), Some(next)) = (&mut self.total, self.tiles.front())
                && grouping.is_invertible
            {
                let pairs = total.accumulators.iter_mut().zip(&gone.accumulators);
                pairs.for_each(|(own, gone)| own.change(gone, -1));
                total.first = Row { latest: total.first.latest, ..next.first.clone() };
            }
        }
        let Some(oldest) = self.rows.front().or(self.tiles.front().map(|tile| &tile.first)) else {
            return false;
        };
        self.due = leaves(oldest);
        if let (Total::Summary(total), false) = (&mut self.total, grouping.is_invertible) {
            *total = Partial::empty(grouping, oldest);
            self.rows.iter().for_each(|row| total.add_row(grouping, row));
            self.tiles.iter().for_each(|tile| total.merge(grouping, tile));
        }
        true
    }

    #[inline]
    pub fn row(&self, grouping: &Grouping, site: SiteId, work: &mut Work) -> Option<Row> {
        match &self.total {
            Total::Summary(total) => total.row(grouping, site, work),
            Total::Retractable(large) => {
                let (aggregates, rows) = &**large;
                let first = Row { latest: aggregates.latest(), ..rows.iter().next()?.clone() };
                grouping.row(&first, aggregates.results(grouping, work.now), site, work)
            }
        }
    }
}

fn alone(grouping: &Grouping, row: &Row) -> Partial {
    let mut partial = Partial::empty(grouping, row);
    partial.add_row(grouping, row);
    partial
}
