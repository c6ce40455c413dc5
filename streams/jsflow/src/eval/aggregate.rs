//! The state of one aggregate. States merge in any order to the same result.

use foldhash::HashSet;

use super::sum::ExactSum;
use crate::row::Order;
use crate::syntax::Aggregate;
use crate::value::number::Num;
use crate::value::{Evaluated, Ranked, Value};

/// What one aggregate keeps of the values that it has seen.
pub(crate) enum Accumulator {
    Count(i64),
    Sum(ExactSum),
    Extreme(Option<Ranked>),
    /// All values for `collect`; one for `first` and `last`.
    InOrder(Vec<(Order, Value)>),
    Distinct(HashSet<Value>),
}

impl Accumulator {
    pub fn new(function: Aggregate) -> Self {
        match function {
            Aggregate::Count => Self::Count(0),
            Aggregate::Sum | Aggregate::Avg => Self::Sum(ExactSum::default()),
            Aggregate::Min | Aggregate::Max => Self::Extreme(None),
            Aggregate::First | Aggregate::Last | Aggregate::Collect => Self::InOrder(Vec::new()),
            Aggregate::DistinctCount => Self::Distinct(HashSet::default()),
        }
    }

    /// Adds a value that has passed [`checked_input`].
    #[inline]
    pub fn add(&mut self, function: Aggregate, order: &Order, value: &Value) {
        match self {
            _ if value.is_null() => {}
            Self::Count(count) => *count += 1,
            Self::Sum(sum) => Num::of(value).into_iter().for_each(|number| sum.add(number)),
            Self::Extreme(best) => {
                let value = Ranked::new(value.clone());
                if best.as_ref().is_none_or(|best| (value < *best) == (function == Aggregate::Min))
                {
                    *best = Some(value);
                }
            }
            Self::InOrder(values) => match values.first_mut() {
                _ if function == Aggregate::Collect => values.push((order.clone(), value.clone())),
                Some(kept) if (*order < kept.0) != (function == Aggregate::First) => {}
                Some(kept) => *kept = (order.clone(), value.clone()),
                None => *values = vec![(order.clone(), value.clone())],
            },
            Self::Distinct(values) => drop(values.insert(value.clone())),
        }
    }

    pub fn merge(&mut self, function: Aggregate, other: &Self) {
        match (self, other) {
            (Self::Count(count), Self::Count(more)) => *count += more,
            (Self::Sum(sum), Self::Sum(more)) => sum.merge(more, 1),
            (Self::Distinct(values), Self::Distinct(more)) => values.extend(more.iter().cloned()),
            (own, Self::Extreme(Some(best))) => own.add(function, &Order::of_index(0), &best.0),
            (own, Self::InOrder(more)) => {
                more.iter().for_each(|(order, value)| own.add(function, order, value));
            }
            _ => {}
        }
    }

    pub fn result(&self, function: Aggregate) -> Evaluated {
        Ok(match self {
            Self::Count(count) => (*count).into(),
            Self::Sum(sum) => return sum.result(function),
            Self::Extreme(best) => best.as_ref().map(|best| best.0.clone()).into(),
            Self::Distinct(values) => values.len().into(),
            Self::InOrder(values) if function == Aggregate::Collect => {
                let mut sorted = Vec::from_iter(values);
                sorted.sort_unstable_by_key(|(order, _)| order);
                sorted.into_iter().map(|(_, value)| value.clone()).collect()
            }
            Self::InOrder(values) => values.first().map(|(_, value)| value.clone()).into(),
        })
    }
}

#[inline]
pub(crate) fn checked_input(function: Aggregate, value: Value) -> Evaluated {
    match (function, &value) {
        (_, Value::Null | Value::Int(_) | Value::Big(_) | Value::Float(_))
        | (Aggregate::Count, _) => Ok(value),
        (Aggregate::Sum | Aggregate::Avg, _) => {
            Err(value.wrong_type("`sum` and `avg` need numbers"))
        }
        (Aggregate::Min | Aggregate::Max, Value::Array(_) | Value::Object(_)) => {
            Err(value.wrong_type("`min` and `max` need numbers, strings or booleans"))
        }
        _ => value.within_limits(),
    }
}

/// Aggregates the items of an array, outside a group.
pub(super) fn aggregate_items(function: Aggregate, list: &Value) -> Evaluated {
    let items = match list {
        Value::Null => return Ok(Value::Null),
        Value::Array(items) => items,
        _ => return Err(list.wrong_type("outside a group, an aggregate needs an array")),
    };
    let mut accumulator = Accumulator::new(function);
    for (index, item) in items.iter().enumerate() {
        accumulator.add(function, &Order::of_index(index), &checked_input(function, item.clone())?);
    }
    accumulator.result(function)
}
