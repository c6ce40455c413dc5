//! A large group's aggregates, in forms from which a member can be retracted.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::eval::{Accumulator, ExactSum};
use crate::operators::Partial;
use crate::plan::Grouping;
use crate::row::{NO_TIME, Order};
use crate::syntax::Aggregate;
use crate::value::{Evaluated, Ranked, Value};

struct Multiset<T>(BTreeMap<T, i64>);

impl<T: Ord> Multiset<T> {
    fn change(&mut self, item: T, sign: i64) {
        match self.0.entry(item) {
            Entry::Occupied(times) if times.get() + sign == 0 => drop(times.remove()),
            entry => *entry.or_default() += sign,
        }
    }
}

enum Retractable {
    Count(i64),
    Sum(ExactSum),
    Extremes(Multiset<Ranked>),
    InOrder(BTreeMap<Order, Value>),
    Distinct(Multiset<Value>),
}

pub(super) struct RetractableAggregates {
    columns: Box<[Retractable]>,
    times: Multiset<i64>,
}

impl RetractableAggregates {
    pub fn new(grouping: &Grouping) -> Self {
        let columns = grouping.aggregates.iter().map(|column| match column.function {
            Aggregate::Count => Retractable::Count(0),
            Aggregate::Sum | Aggregate::Avg => Retractable::Sum(ExactSum::default()),
            Aggregate::Min | Aggregate::Max => Retractable::Extremes(Multiset(BTreeMap::new())),
            Aggregate::First | Aggregate::Last | Aggregate::Collect => {
                Retractable::InOrder(BTreeMap::new())
            }
            Aggregate::DistinctCount => Retractable::Distinct(Multiset(BTreeMap::new())),
        });
        Self { columns: columns.collect(), times: Multiset(BTreeMap::new()) }
    }

    /// `sign` is 1 for a member that comes and -1 for one that goes.
    pub fn change(&mut self, member: &Partial, sign: i64) {
        self.times.change(member.first.latest, sign);
        for pair in self.columns.iter_mut().zip(&member.accumulators) {
            match pair {
                (Retractable::Count(count), Accumulator::Count(own)) => *count += own * sign,
                (Retractable::Sum(sum), Accumulator::Sum(own)) => sum.merge(own, sign),
                (Retractable::Extremes(set), Accumulator::Extreme(Some(own))) => {
                    set.change(own.clone(), sign)
                }
                (Retractable::InOrder(values), Accumulator::InOrder(own)) if sign > 0 => {
                    values.extend(own.iter().cloned());
                }
                (Retractable::InOrder(values), Accumulator::InOrder(own)) => {
                    own.iter().for_each(|(order, _)| drop(values.remove(order)));
                }
                (Retractable::Distinct(set), Accumulator::Distinct(own)) => {
                    own.iter().for_each(|value| set.change(value.clone(), sign));
                }
                _ => {}
            }
        }
    }

    pub fn latest(&self) -> i64 {
        self.times.0.keys().next_back().copied().unwrap_or(NO_TIME)
    }

    pub fn results(&self, grouping: &Grouping) -> impl Iterator<Item = Evaluated> {
        self.columns.iter().zip(&grouping.aggregates).map(|(state, column)| {
            let value = match (state, column.function) {
                (Retractable::Count(count), _) => return Ok((*count).into()),
                (Retractable::Sum(sum), function) => return sum.result(function),
                (Retractable::Distinct(set), _) => return Ok(set.0.len().into()),
                (Retractable::InOrder(values), Aggregate::Collect) => {
                    return Ok(values.values().cloned().collect());
                }
                (Retractable::InOrder(values), Aggregate::First) => values.values().next(),
                (Retractable::InOrder(values), _) => values.values().next_back(),
                (Retractable::Extremes(set), Aggregate::Min) => set.0.keys().next().map(|it| &it.0),
                (Retractable::Extremes(set), _) => set.0.keys().next_back().map(|it| &it.0),
            };
            Ok(value.cloned().into())
        })
    }
}
