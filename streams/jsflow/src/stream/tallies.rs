//! A large group's aggregates, in forms that a member can also leave.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::eval::{ExactSum, Summary};
use crate::operators::Partial;
use crate::plan::Grouping;
use crate::row::{NO_TIME, Order};
use crate::syntax::Aggregate;
use crate::value::{Evaluated, Ranked, Value};

/// How often each thing is there.
struct Bag<T>(BTreeMap<T, i64>);

impl<T: Ord> Bag<T> {
    fn change(&mut self, thing: T, sign: i64) {
        match self.0.entry(thing) {
            Entry::Occupied(times) if times.get() + sign == 0 => drop(times.remove()),
            entry => *entry.or_default() += sign,
        }
    }
}

enum Tally {
    Count(i64),
    Sum(ExactSum),
    Extremes(Bag<Ranked>),
    Placed(BTreeMap<Order, Value>),
    Distinct(Bag<Value>),
}

pub(super) struct Tallies {
    columns: Box<[Tally]>,
    times: Bag<i64>,
}

impl Tallies {
    pub fn new(grouping: &Grouping) -> Self {
        let columns = grouping.aggregates.iter().map(|column| match column.function {
            Aggregate::Count => Tally::Count(0),
            Aggregate::Sum | Aggregate::Avg => Tally::Sum(ExactSum::default()),
            Aggregate::Min | Aggregate::Max => Tally::Extremes(Bag(BTreeMap::new())),
            Aggregate::First | Aggregate::Last | Aggregate::Collect => {
                Tally::Placed(BTreeMap::new())
            }
            Aggregate::DistinctCount => Tally::Distinct(Bag(BTreeMap::new())),
        });
        Self { columns: columns.collect(), times: Bag(BTreeMap::new()) }
    }

    /// `sign` is 1 for a member that comes and -1 for one that goes.
    pub fn change(&mut self, member: &Partial, sign: i64) {
        self.times.change(member.first.latest, sign);
        for pair in self.columns.iter_mut().zip(&member.summaries) {
            match pair {
                (Tally::Count(count), Summary::Count(own)) => *count += own * sign,
                (Tally::Sum(sum), Summary::Sum(own)) => sum.merge(own, sign),
                (Tally::Extremes(bag), Summary::Extreme(Some(own))) => {
                    bag.change(own.clone(), sign)
                }
                (Tally::Placed(values), Summary::Placed(own)) if sign > 0 => {
                    values.extend(own.iter().cloned());
                }
                (Tally::Placed(values), Summary::Placed(own)) => {
                    own.iter().for_each(|(order, _)| drop(values.remove(order)));
                }
                (Tally::Distinct(bag), Summary::Distinct(own)) => {
                    own.iter().for_each(|value| bag.change(value.clone(), sign));
                }
                _ => {}
            }
        }
    }

    pub fn latest(&self) -> i64 {
        self.times.0.keys().next_back().copied().unwrap_or(NO_TIME)
    }

    pub fn results(&self, grouping: &Grouping) -> impl Iterator<Item = Evaluated> {
        self.columns.iter().zip(&grouping.aggregates).map(|(tally, column)| {
            let value = match (tally, column.function) {
                (Tally::Count(count), _) => return Ok((*count).into()),
                (Tally::Sum(sum), function) => return sum.result(function),
                (Tally::Distinct(bag), _) => return Ok(bag.0.len().into()),
                (Tally::Placed(values), Aggregate::Collect) => {
                    return Ok(values.values().cloned().collect());
                }
                (Tally::Placed(values), Aggregate::First) => values.values().next(),
                (Tally::Placed(values), _) => values.values().next_back(),
                (Tally::Extremes(bag), Aggregate::Min) => bag.0.keys().next().map(|it| &it.0),
                (Tally::Extremes(bag), _) => bag.0.keys().next_back().map(|it| &it.0),
            };
            Ok(value.cloned().into())
        })
    }
}
