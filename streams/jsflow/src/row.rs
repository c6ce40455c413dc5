//! A record on its way through a task, and its place among the others.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::value::Value;

/// An event's place: by its time, then by its arrival.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub time: i64,
    pub received: i64,
    /// Its offset and its partition, which make it unique.
    pub place: u64,
    /// The hash of its user, or 0, by which an erasure finds its rows.
    pub user: u64,
}

/// Orders a flow's rows and tells them apart, in the same way in both engines.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Order {
    Event(Position),
    Derived(Arc<Derived>),
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Derived {
    Item(Order, usize),
    /// A join's left row, and its match if it has one.
    Pair(Order, Option<Order>),
    /// A join's right row, alone.
    Unmatched(Order),
    Sorted(Box<[SortValue]>, Order),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct SortValue {
    pub value: Value,
    pub is_descending: bool,
}

/// Null is last in both directions.
impl Ord for SortValue {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_value = self.value.cmp(&other.value);
        let by_value = if self.is_descending { by_value.reverse() } else { by_value };
        self.value.is_null().cmp(&other.value.is_null()).then(by_value)
    }
}

impl PartialOrd for SortValue {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl From<Derived> for Order {
    fn from(derived: Derived) -> Self {
        Self::Derived(Arc::new(derived))
    }
}

impl Position {
    pub fn place_of(partition: u16, offset: u64) -> u64 {
        offset << u16::BITS | u64::from(partition)
    }

    pub fn partition(self) -> u16 {
        self.place as u16
    }

    pub fn offset(self) -> u64 {
        self.place >> u16::BITS
    }

    pub fn identify(self, identity: &mut blake3::Hasher) {
        for part in [self.time as u64, self.received as u64, self.place] {
            identity.update(&part.to_be_bytes());
        }
    }
}

impl Order {
    /// The place of a file's record, or an array's item. It is before every event.
    pub fn of_index(index: usize) -> Self {
        Self::Event(Position { time: NO_TIME, received: 0, place: index as u64, user: 0 })
    }

    /// The event that it derives from, or for a pair, the left one.
    #[inline]
    pub fn event(&self) -> Position {
        let mut order = self;
        loop {
            order = match order {
                Self::Event(position) => return *position,
                Self::Derived(derived) => match &**derived {
                    Derived::Item(inner, _)
                    | Derived::Pair(inner, _)
                    | Derived::Unmatched(inner)
                    | Derived::Sorted(_, inner) => inner,
                },
            };
        }
    }

    /// Stored record ids are made of this. A sort changes a row's place, not what it stands for.
    pub fn identify(&self, identity: &mut blake3::Hasher) {
        match self {
            Self::Event(position) => position.identify(identity.update(b"e")),
            Self::Derived(derived) => match &**derived {
                Derived::Item(row, index) => {
                    row.identify(identity.update(b"i").update(&(*index as u64).to_be_bytes()));
                }
                Derived::Pair(left, right) => {
                    left.identify(identity.update(b"p"));
                    right.iter().for_each(|right| right.identify(identity));
                    identity.update(b".");
                }
                Derived::Unmatched(row) => row.identify(identity.update(b"u")),
                Derived::Sorted(_, row) => row.identify(identity),
            },
        }
    }
}

/// The time of a row that rests on no event. An `Option` would add 8 bytes to every [`Row`].
pub(crate) const NO_TIME: i64 = i64::MIN;

#[derive(Clone, Debug)]
pub struct Row {
    pub(crate) order: Order,
    /// The time of the latest event behind it.
    pub(crate) latest: i64,
    pub(crate) record: Value,
}

impl Row {
    pub fn record(&self) -> &Value {
        &self.record
    }

    pub(crate) fn of_event(position: Position, record: Value) -> Self {
        Self { order: Order::Event(position), latest: position.time, record }
    }

    pub(crate) fn of_stored(index: usize, record: Value) -> Self {
        Self { order: Order::of_index(index), latest: NO_TIME, record }
    }

    /// Brings it into the processor's cache.
    #[inline]
    pub(crate) fn touch(&self) {
        std::hint::black_box(matches!(self.order, Order::Event(_)));
        self.record.touch();
    }

    pub(crate) fn holding(&self, record: Value) -> Self {
        Self { order: self.order.clone(), latest: self.latest, record }
    }
}

impl AsRef<Order> for Row {
    fn as_ref(&self) -> &Order {
        &self.order
    }
}

pub(crate) fn sort_rows(rows: &mut [Row]) {
    rows.sort_unstable_by(|a, b| a.order.cmp(&b.order));
}

/// How a flow's rows differ from before. The removed ones go first; a changed row is in both.
#[derive(Debug)]
pub(crate) struct Changes<T = Row> {
    pub removed: Vec<T>,
    pub added: Vec<T>,
}

impl<T> Default for Changes<T> {
    fn default() -> Self {
        Self { removed: Vec::new(), added: Vec::new() }
    }
}
