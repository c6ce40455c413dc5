//! One user's state for a [narrow](super::narrow) feature whose events leave one by one, or never.

use std::collections::VecDeque;

use super::tally::{MOST_ROWS_REDONE, Tally};
use crate::eval::{Accumulator, ReadAt};
use crate::plan::{Extent, Grouping};
use crate::row::{Order, Position, Row};
use crate::syntax::Aggregate;
use crate::value::{Evaluated, Value};

pub(super) struct Single {
    total: Accumulator,
    /// The time and input of each row, oldest first. Those of `range forever` are not kept.
    members: VecDeque<(i64, Value)>,
    /// When the oldest leaves.
    due: i64,
    latest: i64,
    added: u64,
}

/// What is left after an expiry.
pub(super) enum Left {
    Nothing,
    Something,
    /// Too many rows to aggregate again at each expiry. None of them has been dropped.
    TooMany,
}

/// Rows of one time go by their numbers, and before any event that is yet to come.
#[inline]
fn position(time: i64, number: u64) -> Position {
    Position { time, received: i64::MIN, place: number, user: 0 }
}

impl Single {
    pub fn new(function: Aggregate) -> Self {
        let (total, members) = (Accumulator::new(function), VecDeque::new());
        Self { total, members, due: i64::MAX, latest: 0, added: 0 }
    }

    #[inline]
    pub fn touch(&self) {
        std::hint::black_box((self.due, std::mem::discriminant(&self.total)));
    }

    #[inline]
    pub fn add(&mut self, function: Aggregate, extent: Extent, time: i64, input: Value) {
        self.total.add(function, &Order::Event(position(time, self.added)), &input);
        (self.latest, self.added) = (time, self.added + 1);
        if let Some(leaves) = extent.leaves(time) {
            self.due = self.due.min(leaves);
            self.members.push_back((time, input));
        }
    }

    #[inline]
    pub fn expire(&mut self, function: Aggregate, extent: Extent, now: i64) -> Left {
        if self.due > now { Left::Something } else { self.drop_oldest(function, extent, now) }
    }

    fn drop_oldest(&mut self, function: Aggregate, extent: Extent, now: i64) -> Left {
        let leaves = |time| extent.leaves(time).unwrap_or(i64::MAX);
        if leaves(self.latest) <= now {
            return Left::Nothing;
        }
        if !function.is_invertible() && self.members.len() > MOST_ROWS_REDONE {
            return Left::TooMany;
        }
        while let Some((time, input)) = self.members.pop_front_if(|it| leaves(it.0) <= now) {
            if function.is_invertible() {
                let mut alone = Accumulator::new(function);
                alone.add(function, &Order::Event(position(time, 0)), &input);
                self.total.change(&alone, -1);
            }
        }
        self.due = self.members.front().map_or(i64::MAX, |(time, _)| leaves(*time));
        if !function.is_invertible() {
            let mut total = Accumulator::new(function);
            self.rows().for_each(|row| total.add(function, &row.order, &row.record));
            self.total = total;
        }
        Left::Something
    }

    #[inline]
    pub fn result(&self, function: Aggregate, now: i64) -> Evaluated {
        self.total.result(function, ReadAt { latest: self.latest, now })
    }

    pub fn to_tally(&self, grouping: &Grouping, extent: Extent) -> Option<Tally> {
        let mut tally = None;
        for row in self.rows() {
            let input = [row.record.clone()];
            tally
                .get_or_insert_with(|| Tally::new(grouping, &row))
                .add(grouping, extent, row, &input);
        }
        tally
    }

    fn rows(&self) -> impl Iterator<Item = Row> {
        let numbered = self.members.iter().zip(self.added - self.members.len() as u64..);
        numbered
            .map(|((time, input), number)| Row::of_event(position(*time, number), input.clone()))
    }
}
