//! The state of one aggregate. States merge in any order to the same result.

use foldhash::HashSet;

use super::sketch::{Histogram, Registers};
use super::statistics::{Decayed, LARGEST_INPUT, Moments};
use super::sum::ExactSum;
use crate::codec::{Reader, Writer};
use crate::fault::Fault;
use crate::row::Order;
use crate::syntax::Aggregate;
use crate::value::number::Num;
use crate::value::{Evaluated, Ranked, Value};

/// What one aggregate keeps of the values that it has seen.
#[derive(Clone)]
pub(crate) enum Accumulator {
    Count(i64),
    Sum(ExactSum),
    Extreme(Option<Ranked>),
    /// All values for `collect`; one for `first` and `last`.
    InOrder(Vec<(Order, Value)>),
    Distinct(HashSet<Value>),
    Moments(Box<Moments>),
    Registers(Registers),
    Histogram(Histogram),
    Decayed(Decayed),
}

/// The moment at which an aggregate is read. Only a decayed sum depends on it.
#[derive(Clone, Copy, Default)]
pub(crate) struct ReadAt {
    /// The time of the group's last event.
    pub latest: i64,
    pub now: i64,
}

impl Accumulator {
    pub fn new(function: Aggregate) -> Self {
        match function {
            Aggregate::Count => Self::Count(0),
            Aggregate::Sum | Aggregate::Avg => Self::Sum(ExactSum::default()),
            Aggregate::Min | Aggregate::Max => Self::Extreme(None),
            Aggregate::First | Aggregate::Last | Aggregate::Collect => Self::InOrder(Vec::new()),
            Aggregate::DistinctCount => Self::Distinct(HashSet::default()),
            Aggregate::Stddev => Self::Moments(Box::default()),
            Aggregate::ApproxDistinct => Self::Registers(Registers::default()),
            Aggregate::ApproxQuantile { .. } => Self::Histogram(Histogram::default()),
            Aggregate::DecayedSum { .. } => Self::Decayed(Decayed::default()),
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
            Self::Moments(moments) => Num::of(value).into_iter().for_each(|it| moments.add(it)),
            Self::Registers(registers) => registers.add(value),
            Self::Histogram(all) => value.as_f64().into_iter().for_each(|it| all.add(it, 1)),
            Self::Decayed(sum) => {
                if let (Some(number), Some(half_life)) = (Num::of(value), function.half_life_ms()) {
                    sum.add(number, order.event().time, half_life);
                }
            }
        }
    }

    pub fn merge(&mut self, function: Aggregate, other: &Self) {
        match (self, other) {
            (Self::Distinct(values), Self::Distinct(more)) => values.extend(more.iter().cloned()),
            (Self::Registers(registers), Self::Registers(more)) => registers.merge(more),
            (own, Self::Extreme(Some(best))) => own.add(function, &Order::of_index(0), &best.0),
            (own, Self::InOrder(more)) => {
                more.iter().for_each(|(order, value)| own.add(function, order, value));
            }
            (own, other) => own.change(other, 1),
        }
    }

    /// Adds the other's values or, with a `sign` of -1, takes them out. Only for an
    /// [invertible](Aggregate::is_invertible) aggregate.
    pub fn change(&mut self, other: &Self, sign: i64) {
        match (self, other) {
            (Self::Count(count), Self::Count(more)) => *count += more * sign,
            (Self::Sum(sum), Self::Sum(more)) => sum.merge(more, sign),
            (Self::Moments(moments), Self::Moments(more)) => moments.merge(more, sign),
            (Self::Histogram(all), Self::Histogram(more)) => all.merge(more, sign),
            (Self::Decayed(sum), Self::Decayed(more)) => sum.merge(more, sign),
            _ => {}
        }
    }

    /// The number of items that a copy or a merge goes through.
    pub fn weight(&self) -> usize {
        match self {
            Self::InOrder(values) => values.len(),
            Self::Distinct(values) => values.len(),
            Self::Registers(registers) => registers.0.len(),
            Self::Histogram(all) => all.0.len(),
            _ => 0,
        }
    }

    pub fn result(&self, function: Aggregate, at: ReadAt) -> Evaluated {
        Ok(match (self, function) {
            (Self::Count(count), _) => (*count).into(),
            (Self::Sum(sum), _) => return sum.result(function),
            (Self::Extreme(best), _) => best.as_ref().map(|best| best.0.clone()).into(),
            (Self::Distinct(values), _) => values.len().into(),
            (Self::InOrder(values), Aggregate::Collect) => {
                let mut sorted = Vec::from_iter(values);
                sorted.sort_unstable_by_key(|(order, _)| order);
                sorted.into_iter().map(|(_, value)| value.clone()).collect()
            }
            (Self::InOrder(values), _) => values.first().map(|(_, value)| value.clone()).into(),
            (Self::Moments(moments), _) => return moments.deviation(),
            (Self::Registers(registers), _) => registers.estimate(),
            (Self::Histogram(all), Aggregate::ApproxQuantile { millionths }) => {
                all.quantile(millionths)
            }
            (Self::Decayed(sum), Aggregate::DecayedSum { half_life_ms }) => {
                return sum.total(half_life_ms, at.latest, at.now);
            }
            (Self::Histogram(_) | Self::Decayed(_), _) => Value::Null,
        })
    }

    /// Drops the values that came from these users' events, or that are their ids. A total stays.
    pub fn forget(&mut self, is_erased: &dyn Fn(u64) -> bool) {
        let is_id = |value: &Value| value.as_user().is_some_and(|it| is_erased(it.hash().0));
        match self {
            Self::InOrder(values) => values.retain(|(order, _)| !is_erased(order.event().user)),
            Self::Distinct(values) => values.retain(|value| !is_id(value)),
            Self::Extreme(best) => drop(best.take_if(|best| is_id(&best.0))),
            _ => {}
        }
    }

    pub fn write(&self, out: &mut Writer) {
        match self {
            Self::Count(count) => out.int(*count),
            Self::Sum(sum) => sum.write(out),
            Self::Extreme(best) => out.value(&best.as_ref().map(|it| it.0.clone()).into()),
            Self::InOrder(values) => out.list(values, |out, (order, value)| {
                out.order(order);
                out.value(value);
            }),
            Self::Distinct(values) => out.list(values, Writer::value),
            Self::Moments(own) => [&own.values, &own.squares].iter().for_each(|it| it.write(out)),
            Self::Registers(registers) => {
                let mut last = 0;
                out.list(&registers.0, |out, own| {
                    out.unsigned((own - std::mem::replace(&mut last, *own)).into());
                });
            }
            Self::Histogram(all) => {
                let mut last = 0;
                out.list(&all.0, |out, (bucket, count)| {
                    out.int((bucket - std::mem::replace(&mut last, *bucket)).into());
                    out.int(*count);
                });
            }
            Self::Decayed(eras) => out.list(&eras.0, |out, (era, sum)| {
                out.int(*era);
                sum.write(out);
            }),
        }
    }

    pub fn read(function: Aggregate, from: &mut Reader) -> Option<Self> {
        let mut own = Self::new(function);
        match &mut own {
            Self::Count(count) => *count = from.int()?,
            Self::Sum(sum) => *sum = ExactSum::read(from)?,
            Self::Extreme(best) => {
                *best = Some(from.value()?).filter(|it| !it.is_null()).map(Ranked::new);
            }
            Self::InOrder(values) => *values = from.list(|it| Some((it.order()?, it.value()?)))?,
            Self::Distinct(values) => *values = from.list(Reader::value)?,
            Self::Moments(own) => {
                (own.values, own.squares) = (ExactSum::read(from)?, ExactSum::read(from)?);
            }
            Self::Registers(registers) => {
                let mut last = 0_u32;
                registers.0 = from.list(|from| {
                    last = last.checked_add(from.unsigned()?.try_into().ok()?)?;
                    Some(last)
                })?;
            }
            Self::Histogram(all) => {
                let mut last = 0_i32;
                all.0 = from.list(|from| {
                    last = last.checked_add(from.int()?.try_into().ok()?)?;
                    Some((last, from.int()?))
                })?;
            }
            Self::Decayed(eras) => {
                eras.0 = from.list(|from| Some((from.int()?, ExactSum::read(from)?)))?;
            }
        }
        Some(own)
    }
}

/// These pass every check, and spare most records a call.
#[inline]
pub(crate) fn needs_no_check(function: Aggregate, value: &Value) -> bool {
    matches!((function, value), (Aggregate::Count, _) | (_, Value::Int(_)))
}

#[inline]
pub(crate) fn checked_input(function: Aggregate, value: Value) -> Evaluated {
    if needs_no_check(function, &value) { Ok(value) } else { checked_in_full(function, value) }
}

fn checked_in_full(function: Aggregate, value: Value) -> Evaluated {
    use Aggregate::{ApproxQuantile, Avg, DecayedSum, Max, Min, Stddev, Sum};
    match (function, &value) {
        (Stddev | DecayedSum { .. }, Value::Float(float)) if float.abs() > LARGEST_INPUT => {
            Err(Fault::new(format!("`{}` takes numbers up to {LARGEST_INPUT:e}", function.name())))
        }
        (_, Value::Null | Value::Big(_) | Value::Float(_)) => Ok(value),
        (Sum | Avg, _) => Err(value.wrong_type("`sum` and `avg` need numbers")),
        (Stddev | ApproxQuantile { .. } | DecayedSum { .. }, _) => {
            Err(value.wrong_type(&format!("`{}` needs numbers", function.name())))
        }
        (Min | Max, Value::Array(_) | Value::Object(_)) => {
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
    accumulator.result(function, ReadAt::default())
}
