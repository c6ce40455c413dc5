//! Aggregates over some of a group's records. Parts merge in any order to the same result.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::{ExactSum, Work};
use crate::eval::{Evaluated, Frame};
use crate::fault::Fault;
use crate::plan::{Grouping, Identity, SiteId};
use crate::row::{Order, Row};
use crate::syntax::Aggregate;
use crate::value::number::Num;
use crate::value::{Ranked, Value};

/// What one aggregate keeps of the values that it has seen.
pub(crate) enum Summary {
    Count(i64),
    Sum(ExactSum),
    Extreme(Option<Ranked>),
    /// All values for `collect`; one for `first` and `last`.
    Placed(Vec<(Order, Value)>),
    Distinct(HashSet<Value>),
}

impl Summary {
    fn new(function: Aggregate) -> Self {
        match function {
            Aggregate::Count => Self::Count(0),
            Aggregate::Sum | Aggregate::Avg => Self::Sum(ExactSum::default()),
            Aggregate::Min | Aggregate::Max => Self::Extreme(None),
            Aggregate::First | Aggregate::Last | Aggregate::Collect => Self::Placed(Vec::new()),
            Aggregate::DistinctCount => Self::Distinct(HashSet::default()),
        }
    }

    /// `value` has passed [`checked`].
    #[inline]
    fn add(&mut self, function: Aggregate, order: &Order, value: &Value) {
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
            Self::Placed(values) => match values.first_mut() {
                _ if function == Aggregate::Collect => values.push((order.clone(), value.clone())),
                Some(kept) if (*order < kept.0) != (function == Aggregate::First) => {}
                Some(kept) => *kept = (order.clone(), value.clone()),
                None => *values = vec![(order.clone(), value.clone())],
            },
            Self::Distinct(values) => drop(values.insert(value.clone())),
        }
    }

    fn merge(&mut self, function: Aggregate, other: &Self) {
        match (self, other) {
            (Self::Count(count), Self::Count(more)) => *count += more,
            (Self::Sum(sum), Self::Sum(more)) => sum.merge(more, 1),
            (Self::Distinct(values), Self::Distinct(more)) => values.extend(more.iter().cloned()),
            (own, Self::Extreme(Some(best))) => own.add(function, &Order::of_index(0), &best.0),
            (own, Self::Placed(more)) => {
                more.iter().for_each(|(order, value)| own.add(function, order, value));
            }
            _ => {}
        }
    }

    fn result(&self, function: Aggregate) -> Evaluated {
        Ok(match self {
            Self::Count(count) => (*count).into(),
            Self::Sum(sum) => return sum.result(function),
            Self::Extreme(best) => best.as_ref().map(|best| best.0.clone()).into(),
            Self::Distinct(values) => values.len().into(),
            Self::Placed(values) if function == Aggregate::Collect => {
                let mut sorted = Vec::from_iter(values);
                sorted.sort_unstable_by_key(|(order, _)| order);
                sorted.into_iter().map(|(_, value)| value.clone()).collect()
            }
            Self::Placed(values) => values.first().map(|(_, value)| value.clone()).into(),
        })
    }
}

#[inline]
fn checked(function: Aggregate, value: Value) -> Evaluated {
    match (function, &value) {
        (_, Value::Null | Value::Int(_) | Value::Big(_) | Value::Float(_))
        | (Aggregate::Count, _) => Ok(value),
        (Aggregate::Sum | Aggregate::Avg, _) => {
            Err(Fault::wrong_type("`sum` and `avg` need numbers", &value))
        }
        (Aggregate::Min | Aggregate::Max, Value::Array(_) | Value::Object(_)) => {
            Err(Fault::wrong_type("`min` and `max` need numbers, strings or booleans", &value))
        }
        _ => value.within_limits(),
    }
}

/// An aggregate outside a group.
pub(crate) fn aggregate_items(function: Aggregate, list: &Value) -> Evaluated {
    let items = match list {
        Value::Null => return Ok(Value::Null),
        Value::Array(items) => items,
        _ => return Err(Fault::wrong_type("outside a group, an aggregate needs an array", list)),
    };
    let mut summary = Summary::new(function);
    for (index, item) in items.iter().enumerate() {
        summary.add(function, &Order::of_index(index), &checked(function, item.clone())?);
    }
    summary.result(function)
}

type Inputs = SmallVec<[Value; 4]>;

impl Grouping {
    /// A record's key, unless it fails there or in an aggregate. Then it counts in none.
    pub fn key_of(&self, record: &Value) -> Evaluated {
        self.take(record, &mut Inputs::new())
    }

    /// Also adds to `inputs` what the record gives each aggregate.
    #[inline]
    fn take(&self, record: &Value, inputs: &mut Inputs) -> Evaluated {
        let key = |(formula, identity): &(crate::eval::Formula, Identity)| {
            let value = formula.of(record)?.within_limits()?;
            let name = match identity {
                Identity::Value => None,
                Identity::User => value.user_name(),
                Identity::Entry => value.entry_name(),
            };
            Ok(name.map_or(value, Value::Text))
        };
        let key = match self.keys.as_slice() {
            [] => Value::Null,
            [only] => key(only)?,
            several => several.iter().map(key).collect::<Evaluated>()?,
        };
        self.add_inputs(record, inputs).map(|()| key)
    }

    #[inline]
    fn add_inputs(&self, record: &Value, inputs: &mut Inputs) -> Result<(), Fault> {
        for column in &self.aggregates {
            inputs.push(checked(column.function, column.input.of(record)?)?);
        }
        Ok(())
    }

    /// The group's row. `first` is its earliest record.
    pub fn row(
        &self,
        first: &Row,
        aggregates: impl Iterator<Item = Evaluated>,
        site: SiteId,
        work: &mut Work,
    ) -> Option<Row> {
        let keys = self.keys.iter().map(|(key, _)| Ok(key.of(&first.record)?.canonical()));
        let columns = SmallVec::<[_; 8]>::from_iter(keys.chain(aggregates));
        let record = self.row.value(&Frame { columns: &columns, ..Frame::of(&first.record) });
        let record = work.unless_failed(site, first, record.and_then(Value::within_limits))?;
        work.meters[site].sample(&record);
        Some(first.holding(record))
    }
}

/// Some of a group's records, aggregated.
pub(crate) struct Partial {
    /// The earliest of them, with the time of the latest.
    pub first: Row,
    pub records: u64,
    pub summaries: Box<[Summary]>,
}

impl Partial {
    /// With no record in it yet. `first` will be one of them.
    pub fn empty(grouping: &Grouping, first: &Row) -> Self {
        let summaries = grouping.aggregates.iter().map(|column| Summary::new(column.function));
        Self { first: first.clone(), records: 0, summaries: summaries.collect() }
    }

    /// For a record that [`Grouping::key_of`] has accepted.
    pub fn add_row(&mut self, grouping: &Grouping, row: &Row) {
        let mut inputs = Inputs::new();
        if grouping.add_inputs(&row.record, &mut inputs).is_ok() {
            self.add(grouping, row, &inputs);
        }
    }

    #[inline]
    fn add(&mut self, grouping: &Grouping, row: &Row, inputs: &[Value]) {
        for ((summary, column), value) in
            self.summaries.iter_mut().zip(&grouping.aggregates).zip(inputs)
        {
            summary.add(column.function, &row.order, value);
        }
        self.cover(row, 1);
    }

    pub fn merge(&mut self, grouping: &Grouping, other: &Self) {
        let pairs = self.summaries.iter_mut().zip(&other.summaries);
        for ((own, more), column) in pairs.zip(&grouping.aggregates) {
            own.merge(column.function, more);
        }
        self.cover(&other.first, other.records);
    }

    #[inline]
    fn cover(&mut self, row: &Row, records: u64) {
        let latest = self.first.latest.max(row.latest);
        if row.order < self.first.order {
            self.first = row.clone();
        }
        self.first.latest = latest;
        self.records += records;
    }

    pub fn row(&self, grouping: &Grouping, site: SiteId, work: &mut Work) -> Option<Row> {
        let summaries = self.summaries.iter().zip(&grouping.aggregates);
        grouping.row(
            &self.first,
            summaries.map(|(it, column)| it.result(column.function)),
            site,
            work,
        )
    }
}

/// By key.
#[derive(Default)]
pub(crate) struct Partials(pub HashMap<Value, Partial>);

impl Partials {
    #[inline]
    pub fn add(&mut self, grouping: &Grouping, row: &Row, site: SiteId, work: &mut Work) {
        let mut inputs = Inputs::new();
        if let Some(key) = work.unless_failed(site, row, grouping.take(&row.record, &mut inputs)) {
            let partial = self.0.entry(key).or_insert_with(|| Partial::empty(grouping, row));
            partial.add(grouping, row, &inputs);
        }
    }

    pub fn merged(mut self, grouping: &Grouping, mut other: Self) -> Self {
        if self.0.len() < other.0.len() {
            std::mem::swap(&mut self, &mut other);
        }
        for (key, partial) in other.0 {
            match self.0.get_mut(&key) {
                Some(own) => own.merge(grouping, &partial),
                None => drop(self.0.insert(key, partial)),
            }
        }
        self
    }
}
