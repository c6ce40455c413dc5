//! The bytes of a snapshot. Each row is written as its difference from the one before, as a
//! window's rows are mostly alike.
//!
//! A reader gives `None` for bytes that are damaged.

use roost_model::limits::MAX_JSON_DEPTH;

use crate::row::{Derived, Order, Position, Row, SortValue};
use crate::value::{Text, Value};

/// A group's key, and an order that many operators have derived, nest deeper than a record.
const MAX_DEPTH: usize = MAX_JSON_DEPTH + 256;

mod tag {
    pub const NULL: u8 = 0;
    pub const FALSE: u8 = 1;
    pub const TRUE: u8 = 2;
    pub const INT: u8 = 3;
    pub const BIG: u8 = 4;
    pub const FLOAT: u8 = 5;
    pub const TEXT: u8 = 6;
    pub const ARRAY: u8 = 7;
    pub const OBJECT: u8 = 8;
    pub const SAME: u8 = 9;
    /// An object with the names of the one before.
    pub const SAME_NAMES: u8 = 10;
}

mod flag {
    pub const NEW_USER: u8 = 1;
    pub const NEW_PARTITION: u8 = 2;
    /// Its arrival counts from its own time, and not from the last arrival.
    pub const PROMPT: u8 = 4;
    pub const DERIVED: u8 = 8;
}

#[derive(Default)]
pub(crate) struct Writer {
    pub bytes: Vec<u8>,
    previous: Previous,
}

pub(crate) struct Reader<'b> {
    pub bytes: &'b [u8],
    previous: Previous,
}

#[derive(Default)]
struct Previous {
    position: Position,
    record: Value,
}

impl Previous {
    fn of(row: &Row) -> Self {
        Self { position: row.order.event(), record: row.record.clone() }
    }
}

impl Writer {
    /// Goes on writing rows after `last`.
    pub fn after(bytes: Vec<u8>, last: &Row) -> Self {
        Self { bytes, previous: Previous::of(last) }
    }

    pub fn byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    pub fn wide(&mut self, number: i128) {
        let mut rest = (number << 1 ^ number >> 127) as u128;
        while rest >= 0x80 {
            self.byte(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.byte(rest as u8);
    }

    pub fn int(&mut self, number: i64) {
        self.unsigned((number << 1 ^ number >> 63) as u64);
    }

    pub fn unsigned(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8);
    }

    pub fn count(&mut self, count: usize) {
        self.unsigned(count as u64);
    }

    pub fn slice(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.bytes.extend_from_slice(bytes);
    }

    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        let items = items.into_iter();
        self.count(items.len());
        items.for_each(|item| write(self, item));
    }

    pub fn value(&mut self, value: &Value) {
        self.value_after(value, &Value::Null);
    }

    fn value_after(&mut self, value: &Value, previous: &Value) {
        match value {
            Value::Null => self.byte(tag::NULL),
            Value::Bool(truth) => self.byte(if *truth { tag::TRUE } else { tag::FALSE }),
            _ if is_spelled_alike(value, previous) => self.byte(tag::SAME),
            Value::Int(int) => {
                self.byte(tag::INT);
                self.int(*int);
            }
            Value::Big(int) => {
                self.byte(tag::BIG);
                self.unsigned(*int);
            }
            Value::Float(float) => {
                self.byte(tag::FLOAT);
                self.bytes.extend_from_slice(&float.to_le_bytes());
            }
            Value::Text(text) => {
                self.byte(tag::TEXT);
                self.slice(text.as_bytes());
            }
            Value::Array(items) => {
                self.byte(tag::ARRAY);
                self.list(items.iter(), Self::value);
            }
            Value::Object(fields) if has_names_of(fields, previous) => {
                self.byte(tag::SAME_NAMES);
                for ((_, value), (_, previous)) in fields.iter().zip(previous.fields()) {
                    self.value_after(value, previous);
                }
            }
            Value::Object(fields) => {
                self.byte(tag::OBJECT);
                self.list(fields.iter(), |own, (name, value)| {
                    own.slice(name.as_bytes());
                    own.value(value);
                });
            }
        }
    }

    pub fn position(&mut self, position: Position) {
        self.flagged_position(position, 0);
    }

    fn flagged_position(&mut self, own: Position, mut flags: u8) {
        let previous = std::mem::replace(&mut self.previous.position, own);
        let (wait, gap) =
            (own.received.wrapping_sub(own.time), own.received.wrapping_sub(previous.received));
        let is_prompt = wait.unsigned_abs() <= gap.unsigned_abs();
        flags |= if is_prompt { flag::PROMPT } else { 0 };
        flags |= if own.user == previous.user { 0 } else { flag::NEW_USER };
        flags |= if own.partition() == previous.partition() { 0 } else { flag::NEW_PARTITION };
        self.byte(flags);
        self.int(own.time.wrapping_sub(previous.time));
        self.int(if is_prompt { wait } else { gap });
        self.int(own.offset().wrapping_sub(previous.offset()) as i64);
        if flags & flag::NEW_PARTITION != 0 {
            self.unsigned(own.partition().into());
        }
        if flags & flag::NEW_USER != 0 {
            self.bytes.extend_from_slice(&own.user.to_le_bytes());
        }
    }

    /// A window's rows derive from one event each, by `expand` and `sort` alone.
    pub fn order(&mut self, order: &Order) {
        let Order::Derived(derived) = order else { return self.position(order.event()) };
        self.flagged_position(order.event(), flag::DERIVED);
        self.derivation(derived);
    }

    fn derivation(&mut self, derived: &Derived) {
        let inner = match derived {
            Derived::Item(inner, index) => {
                self.count(index * 2);
                inner
            }
            Derived::Sorted(keys, inner) => {
                self.count(keys.len() * 2 + 1);
                for SortValue { value, is_descending } in keys {
                    self.byte(u8::from(*is_descending));
                    self.value(value);
                }
                inner
            }
            Derived::Pair(..) | Derived::Unmatched(_) => unreachable!("no window holds a pair"),
        };
        self.byte(u8::from(matches!(inner, Order::Derived(_))));
        if let Order::Derived(inner) = inner {
            self.derivation(inner);
        }
    }

    /// Leaves out `latest`, which is the time of the row's own event.
    pub fn row(&mut self, row: &Row) {
        self.order(&row.order);
        let previous = std::mem::replace(&mut self.previous.record, row.record.clone());
        self.value_after(&row.record, &previous);
    }

    pub fn rows(&mut self, rows: &[Row]) {
        self.list(rows, Self::row);
    }
}

fn has_names_of(fields: &[(Text, Value)], other: &Value) -> bool {
    matches!(other, Value::Object(others) if fields.len() == others.len()
        && fields.iter().zip(others.iter()).all(|(own, other)| own.0 == other.0))
}

/// Unlike equality, this tells `1` from `1.0`, and minds the order of fields.
fn is_spelled_alike(own: &Value, other: &Value) -> bool {
    match (own, other) {
        (Value::Null, Value::Null) => true,
        (Value::Bool(a), Value::Bool(b)) => a == b,
        (Value::Int(a), Value::Int(b)) => a == b,
        (Value::Big(a), Value::Big(b)) => a == b,
        (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits(),
        (Value::Text(a), Value::Text(b)) => a == b,
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| is_spelled_alike(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            has_names_of(a, other)
                && a.iter().zip(b.iter()).all(|(a, b)| is_spelled_alike(&a.1, &b.1))
        }
        _ => false,
    }
}

impl<'b> Reader<'b> {
    pub fn new(bytes: &'b [u8]) -> Self {
        Self { bytes, previous: Previous::default() }
    }

    /// Goes on reading rows after `last`.
    pub fn after(bytes: &'b [u8], last: &Row) -> Self {
        Self { bytes, previous: Previous::of(last) }
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes.split_off(..N)?.try_into().ok()
    }

    pub fn wide(&mut self) -> Option<i128> {
        let mut number = 0;
        for shift in (0..u128::BITS).step_by(7) {
            let byte = self.byte()?;
            number |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((number >> 1) as i128 ^ -((number & 1) as i128));
            }
        }
        None
    }

    pub fn int(&mut self) -> Option<i64> {
        self.unsigned().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    pub fn unsigned(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    /// The number of items that follow, each of which takes a byte at least.
    pub fn count(&mut self) -> Option<usize> {
        usize::try_from(self.unsigned()?).ok().filter(|count| *count <= self.bytes.len())
    }

    pub fn slice(&mut self) -> Option<&'b [u8]> {
        let length = self.count()?;
        self.bytes.split_off(..length)
    }

    pub fn text(&mut self) -> Option<Text> {
        str::from_utf8(self.slice()?).ok().map(Text::from)
    }

    pub fn list<T, C: FromIterator<T>>(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<C> {
        (0..self.count()?).map(|_| read(self)).collect()
    }

    pub fn value(&mut self) -> Option<Value> {
        self.value_after(&Value::Null, MAX_DEPTH)
    }

    fn value_after(&mut self, previous: &Value, depth_left: usize) -> Option<Value> {
        let depth_left = depth_left.checked_sub(1)?;
        let inner = |own: &mut Self| own.value_after(&Value::Null, depth_left);
        Some(match self.byte()? {
            tag::NULL => Value::Null,
            tag::FALSE => Value::Bool(false),
            tag::TRUE => Value::Bool(true),
            tag::INT => Value::Int(self.int()?),
            tag::BIG => self.unsigned()?.into(),
            tag::FLOAT => {
                Value::Float(Some(f64::from_le_bytes(self.array()?)).filter(|it| it.is_finite())?)
            }
            tag::TEXT => Value::Text(self.text()?),
            tag::ARRAY => self.list(inner)?,
            tag::OBJECT => Value::Object(self.list(|own| Some((own.text()?, inner(own)?)))?),
            tag::SAME => previous.clone(),
            tag::SAME_NAMES => Value::filled_object(previous.fields().len(), |fields| {
                for (field, (name, previous)) in fields.iter_mut().zip(previous.fields()) {
                    *field = (name.clone(), self.value_after(previous, depth_left).ok_or(())?);
                }
                Ok::<_, ()>(())
            })
            .ok()?,
            _ => return None,
        })
    }

    pub fn position(&mut self) -> Option<Position> {
        self.flagged_position().map(|(position, _)| position)
    }

    fn flagged_position(&mut self) -> Option<(Position, u8)> {
        let (previous, flags) = (self.previous.position, self.byte()?);
        let time = previous.time.wrapping_add(self.int()?);
        let base = if flags & flag::PROMPT == 0 { previous.received } else { time };
        let received = base.wrapping_add(self.int()?);
        let offset = previous.offset().wrapping_add_signed(self.int()?);
        let partition = match flags & flag::NEW_PARTITION {
            0 => previous.partition(),
            _ => self.unsigned()?.try_into().ok()?,
        };
        let user = match flags & flag::NEW_USER {
            0 => previous.user,
            _ => u64::from_le_bytes(self.array()?),
        };
        let place = Position::place_of(partition, offset);
        self.previous.position = Position { time, received, place, user };
        Some((self.previous.position, flags))
    }

    pub fn order(&mut self) -> Option<Order> {
        match self.flagged_position()? {
            (event, flags) if flags & flag::DERIVED == 0 => Some(Order::Event(event)),
            (event, _) => self.derivation(event, MAX_DEPTH),
        }
    }

    fn derivation(&mut self, event: Position, depth_left: usize) -> Option<Order> {
        let head = usize::try_from(self.unsigned()?).ok()?;
        let key = |own: &mut Self| {
            Some(SortValue { is_descending: own.byte()? != 0, value: own.value()? })
        };
        let keys = (0..head / 2 * (head % 2)).map(|_| key(self)).collect::<Option<_>>()?;
        let inner = match self.byte()? {
            0 => Order::Event(event),
            _ => self.derivation(event, depth_left.checked_sub(1)?)?,
        };
        Some(match head % 2 {
            0 => Derived::Item(inner, head / 2).into(),
            _ => Derived::Sorted(keys, inner).into(),
        })
    }

    pub fn row(&mut self) -> Option<Row> {
        let (order, previous) = (self.order()?, std::mem::take(&mut self.previous.record));
        self.previous.record = self.value_after(&previous, MAX_DEPTH)?;
        let record = self.previous.record.clone();
        Some(Row { order, latest: self.previous.position.time, record })
    }
}
