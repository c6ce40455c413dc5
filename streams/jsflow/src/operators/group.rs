//! A group's key and row, and the partial aggregates over some of its records.

use std::borrow::Borrow;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Work;
use crate::codec::{Reader, Writer};
use crate::eval::{Accumulator, Formula, Frame, ReadAt, checked_input, needs_no_check};
use crate::fault::Fault;
use crate::plan::{Grouping, Identity, SiteId};
use crate::row::Row;
use crate::value::{Evaluated, Value};

pub(crate) type Inputs = SmallVec<[Value; 4]>;

impl Grouping {
    /// A record's key, unless it fails there or in an aggregate. Then it counts in none.
    pub fn key_of(&self, record: &Value) -> Evaluated {
        self.take(record, &mut Inputs::new())
    }

    /// Returns a record's key, and adds to `inputs` what the record gives each aggregate.
    #[inline]
    pub fn take(&self, record: &Value, inputs: &mut Inputs) -> Evaluated {
        let key = self.key_alone(record)?;
        self.add_inputs(record, inputs).map(|()| key)
    }

    #[inline]
    pub fn key_alone(&self, record: &Value) -> Evaluated {
        let key = |(formula, identity): &(Formula, Identity)| {
            let value = formula.of(record)?.within_limits()?;
            let name = match identity {
                Identity::Value => None,
                Identity::User => value.user_name(),
                Identity::Entry => value.entry_name(),
            };
            Ok(name.map_or(value, Value::Text))
        };
        match self.keys.as_slice() {
            [] => Ok(Value::Null),
            [only] => key(only),
            several => several.iter().map(key).collect(),
        }
    }

    #[inline]
    fn add_inputs(&self, record: &Value, inputs: &mut Inputs) -> Result<(), Fault> {
        for column in &self.aggregates {
            inputs.push(checked_input(column.function, column.input.of(record)?)?);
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
#[derive(Clone)]
pub(crate) struct Partial {
    /// The earliest of them, with the time of the latest.
    pub first: Row,
    pub records: u64,
    /// They come from the events of several users.
    is_mixed: bool,
    pub accumulators: Box<[Accumulator]>,
}

impl Partial {
    /// Starts a partial with no record in it yet. `first` will be one of them.
    pub fn empty(grouping: &Grouping, first: &Row) -> Self {
        let accumulators =
            grouping.aggregates.iter().map(|column| Accumulator::new(column.function));
        Self {
            first: first.clone(),
            records: 0,
            is_mixed: false,
            accumulators: accumulators.collect(),
        }
    }

    /// Adds a record that [`Grouping::key_of`] has accepted.
    pub fn add_row(&mut self, grouping: &Grouping, row: &Row) {
        let mut inputs = Inputs::new();
        if grouping.add_inputs(&row.record, &mut inputs).is_ok() {
            self.add(grouping, row, &inputs);
        }
    }

    #[inline]
    pub fn add(&mut self, grouping: &Grouping, row: &Row, inputs: &[impl Borrow<Value>]) {
        for ((accumulator, column), value) in
            self.accumulators.iter_mut().zip(&grouping.aggregates).zip(inputs)
        {
            accumulator.add(column.function, &row.order, value.borrow());
        }
        self.cover(row, 1);
    }

    pub fn merge(&mut self, grouping: &Grouping, other: &Self) {
        let pairs = self.accumulators.iter_mut().zip(&other.accumulators);
        for ((own, more), column) in pairs.zip(&grouping.aggregates) {
            own.merge(column.function, more);
        }
        self.is_mixed |= other.is_mixed;
        self.cover(&other.first, other.records);
    }

    /// Takes out its first record, after which `next` is that. The grouping must be invertible.
    pub fn retract(&mut self, grouping: &Grouping, first: &Row, next: &Row) {
        let mut inputs = Inputs::new();
        if grouping.add_inputs(&first.record, &mut inputs).is_ok() {
            let columns = self.accumulators.iter_mut().zip(&grouping.aggregates);
            for ((accumulator, column), value) in columns.zip(&inputs) {
                let mut alone = Accumulator::new(column.function);
                alone.add(column.function, &first.order, value);
                accumulator.change(&alone, -1);
            }
        }
        self.first = Row { latest: self.first.latest, ..next.clone() };
        self.records = self.records.saturating_sub(1);
    }

    /// The number of items that a copy or a merge goes through.
    pub fn weight(&self) -> usize {
        self.accumulators.iter().map(Accumulator::weight).sum()
    }

    /// Drops what can be told to be these users', and says whether anything is left.
    pub fn forget(&mut self, grouping: &Grouping, is_erased: &dyn Fn(u64) -> bool) -> bool {
        let is_first_erased = is_erased(self.first.order.event().user);
        if is_first_erased {
            self.first.record = grouping.key_fields(&self.first.record);
        }
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.forget(is_erased));
        self.is_mixed || !is_first_erased
    }

    pub fn write(&self, out: &mut Writer) {
        out.row(&self.first);
        out.int(self.first.latest.wrapping_sub(self.first.order.event().time));
        out.unsigned(self.records << 1 | u64::from(self.is_mixed));
        self.accumulators.iter().for_each(|accumulator| accumulator.write(out));
    }

    pub fn read(grouping: &Grouping, from: &mut Reader) -> Option<Self> {
        let mut first = from.row()?;
        first.latest = first.latest.wrapping_add(from.int()?);
        let (head, columns) = (from.unsigned()?, grouping.aggregates.iter());
        let accumulators =
            columns.map(|it| Accumulator::read(it.function, from)).collect::<Option<_>>()?;
        Some(Self { first, records: head >> 1, is_mixed: head & 1 == 1, accumulators })
    }

    #[inline]
    fn cover(&mut self, row: &Row, records: u64) {
        let latest = self.first.latest.max(row.latest);
        self.is_mixed |= row.order.event().user != self.first.order.event().user;
        if row.order < self.first.order {
            self.first = row.clone();
        }
        self.first.latest = latest;
        self.records += records;
    }

    pub fn row(&self, grouping: &Grouping, site: SiteId, work: &mut Work) -> Option<Row> {
        let columns = self.accumulators.iter().zip(&grouping.aggregates);
        let at = ReadAt { latest: self.first.latest, now: work.now };
        let results = columns.map(|(accumulator, column)| accumulator.result(column.function, at));
        grouping.row(&self.first, results, site, work)
    }
}

/// Each group's partial, by the group's key.
#[derive(Default)]
pub(crate) struct Partials(pub HashMap<Value, Partial>);

impl Partials {
    #[inline]
    pub fn add(&mut self, grouping: &Grouping, row: &Row, site: SiteId, work: &mut Work) {
        if self.add_in_place(grouping, row).is_some() {
            return;
        }
        let mut inputs = Inputs::new();
        if let Some(key) = work.unless_failed(site, row, grouping.take(&row.record, &mut inputs)) {
            let partial = self.0.entry(key).or_insert_with(|| Partial::empty(grouping, row));
            partial.add(grouping, row, &inputs);
        }
    }

    /// Copies nothing, where the key and the inputs are plain fields and the group is there already.
    /// A key that is found has passed its checks, and is its own name.
    #[inline]
    fn add_in_place(&mut self, grouping: &Grouping, row: &Row) -> Option<()> {
        let [(key, _)] = grouping.keys.as_slice() else { return None };
        let (key, mut inputs) = (key.part_of(&row.record)?, SmallVec::<[&Value; 4]>::new());
        for column in &grouping.aggregates {
            let input = column.input.part_of(&row.record);
            inputs.push(input.filter(|it| needs_no_check(column.function, it))?);
        }
        self.0.get_mut(key).map(|partial| partial.add(grouping, row, &inputs))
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
