//! A large group's aggregates, in forms from which a member can be retracted.

use std::collections::BTreeMap;

use crate::eval::{Accumulator, ReadAt, RegisterUnion, change_count};
use crate::operators::Partial;
use crate::plan::Grouping;
use crate::row::{NO_TIME, Order};
use crate::syntax::Aggregate;
use crate::value::{Evaluated, Ranked, Value};

/// How often each item is held.
type Multiset<T> = BTreeMap<T, i64>;

enum Retractable {
    Invertible(Accumulator),
    Extremes(Multiset<Ranked>),
    InOrder(BTreeMap<Order, Value>),
    Distinct(Multiset<Value>),
    Registers(Box<RegisterUnion>),
}

pub(crate) struct RetractableAggregates {
    columns: Box<[Retractable]>,
    times: Multiset<i64>,
}

impl RetractableAggregates {
    pub fn new(grouping: &Grouping) -> Self {
        let columns = grouping.aggregates.iter().map(|it| match Accumulator::new(it.function) {
            Accumulator::Extreme(_) => Retractable::Extremes(Multiset::new()),
            Accumulator::InOrder(_) => Retractable::InOrder(BTreeMap::new()),
            Accumulator::Distinct(_) => Retractable::Distinct(Multiset::new()),
            Accumulator::Registers(_) => Retractable::Registers(Box::default()),
            other => Retractable::Invertible(other),
        });
        Self { columns: columns.collect(), times: Multiset::new() }
    }

    /// `sign` is 1 for a member that comes and -1 for one that goes.
    pub fn change(&mut self, member: &Partial, sign: i64) {
        change_count(&mut self.times, member.first.latest, sign);
        for pair in self.columns.iter_mut().zip(&member.accumulators) {
            match pair {
                (Retractable::Invertible(all), own) => all.change(own, sign),
                (Retractable::Extremes(set), Accumulator::Extreme(Some(own))) => {
                    change_count(set, own.clone(), sign)
                }
                (Retractable::InOrder(values), Accumulator::InOrder(own)) if sign > 0 => {
                    values.extend(own.iter().cloned());
                }
                (Retractable::InOrder(values), Accumulator::InOrder(own)) => {
                    own.iter().for_each(|(order, _)| drop(values.remove(order)));
                }
                (Retractable::Distinct(set), Accumulator::Distinct(own)) => {
                    own.iter().for_each(|value| change_count(set, value.clone(), sign));
                }
                (Retractable::Registers(all), Accumulator::Registers(own)) => all.change(own, sign),
                _ => {}
            }
        }
    }

    pub fn latest(&self) -> i64 {
        self.times.keys().next_back().copied().unwrap_or(NO_TIME)
    }

    pub fn results(&self, grouping: &Grouping, now: i64) -> impl Iterator<Item = Evaluated> {
        let at = ReadAt { latest: self.latest(), now };
        self.columns.iter().zip(&grouping.aggregates).map(move |(state, column)| {
            let value = match (state, column.function) {
                (Retractable::Invertible(all), function) => return all.result(function, at),
                (Retractable::Distinct(set), _) => return Ok(set.len().into()),
                (Retractable::Registers(all), _) => return Ok(all.estimate()),
                (Retractable::InOrder(values), Aggregate::Collect) => {
                    return Ok(values.values().cloned().collect());
                }
                (Retractable::InOrder(values), Aggregate::First) => values.values().next(),
                (Retractable::InOrder(values), _) => values.values().next_back(),
                (Retractable::Extremes(set), Aggregate::Min) => set.keys().next().map(|it| &it.0),
                (Retractable::Extremes(set), _) => set.keys().next_back().map(|it| &it.0),
            };
            Ok(value.cloned().into())
        })
    }
}
