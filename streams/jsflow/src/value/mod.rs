//! JSON values as tasks hold them. A copy shares its content, so it costs no allocation.

mod compare;
mod json;
pub(crate) mod number;
mod projection;

use std::collections::HashMap;
use std::sync::Arc;

use roost_model::limits::{MAX_JSON_DEPTH, MAX_VALUE_BYTES};

pub(crate) use self::compare::{Ranked, order};
pub(crate) use self::projection::{Projection, decode_fields};
use crate::fault::Fault;

pub type Text = smol_str::SmolStr;

pub(crate) type Evaluated = Result<Value, Fault>;

/// Equality is the language's: `1` equals `1.0`, and the order of fields does not matter.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    /// An integer above `i64::MAX`.
    Big(u64),
    /// A finite float.
    Float(f64),
    Text(Text),
    Array(Arc<[Value]>),
    /// An object, which has each name once.
    Object(Arc<[(Text, Value)]>),
}

pub(crate) static NULL: Value = Value::Null;

/// Up to this many fields, a scan finds a repeated name faster than a table.
const FEW_FIELDS: usize = 24;
const TOUCHED_FIELDS: usize = 8;
/// The counts in front of an `Arc`'s content.
const SHARED_HEADER_BYTES: usize = 16;

/// Most names differ in length or at once, and then `memcmp` costs more than it saves.
#[inline]
fn is_same_name(one: &str, other: &str) -> bool {
    one.len() == other.len() && one.bytes().eq(other.bytes())
}

impl Value {
    /// Of fields with one name, the last gives the value and the first the place.
    pub fn object(fields: impl IntoIterator<Item = (Text, Value)>) -> Self {
        let (mut kept, mut places) = (Vec::<(Text, Value)>::new(), HashMap::new());
        for (name, value) in fields {
            let few = &kept[..kept.len().min(FEW_FIELDS)];
            let place = few.iter().position(|(known, _)| *known == name);
            match place.or_else(|| places.get(&name).copied()) {
                Some(place) => kept[place].1 = value,
                None if kept.len() < FEW_FIELDS => kept.push((name, value)),
                None => {
                    places.insert(name.clone(), kept.len());
                    kept.push((name, value));
                }
            }
        }
        Self::Object(kept.into())
    }

    /// An object of `count` fields with different names, which `fill` sets in place.
    #[inline]
    pub(crate) fn filled_object<E>(
        count: usize,
        fill: impl FnOnce(&mut [(Text, Value)]) -> Result<(), E>,
    ) -> Result<Self, E> {
        let mut fields: Arc<[_]> =
            (0..count).map(|_| const { (Text::new_inline(""), Self::Null) }).collect();
        fill(Arc::get_mut(&mut fields).expect("nobody shares a new object"))?;
        Ok(Self::Object(fields))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Returns an object's fields, or none for any other value.
    pub fn fields(&self) -> &[(Text, Value)] {
        if let Self::Object(fields) = self { fields } else { &[] }
    }

    #[inline]
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.fields().iter().find(|(own, _)| is_same_name(own, name)).map(|(_, value)| value)
    }

    /// Brings the first fields into the processor's cache.
    #[inline]
    pub(crate) fn touch(&self) {
        let nulls = self.fields().iter().take(TOUCHED_FIELDS).filter(|(_, it)| it.is_null());
        std::hint::black_box(nulls.count());
    }

    /// Returns the field, or null if it is missing.
    #[inline]
    pub fn field(&self, name: &str) -> &Value {
        self.get(name).unwrap_or(&NULL)
    }

    /// A copy with the field set. Anything but an object counts as an empty one.
    pub fn with(&self, name: &str, value: Value) -> Self {
        Self::object(self.fields().iter().cloned().chain([(name.into(), value)]))
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_f64(&self) -> Option<f64> {
        number::Num::of(self).map(number::Num::float)
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::Big(_) | Self::Float(_) => "a number",
            Self::Text(_) => "a string",
            Self::Array(_) => "an array",
            Self::Object(_) => "an object",
        }
    }

    /// Returns the fault for an operation that `needs` another type than this value has.
    #[cold]
    pub fn wrong_type(&self, needs: &str) -> Fault {
        Fault::new(format!("{needs}, not {}", self.type_name()))
    }

    /// Epoch milliseconds, if this is a time as an event's `ts` may spell it.
    pub fn as_time(&self) -> Option<i64> {
        roost_model::parse_time(&match self {
            Self::Int(millis) => (*millis).into(),
            Self::Float(millis) => (*millis).into(),
            Self::Text(text) => text.as_str().into(),
            _ => return None,
        })
    }

    /// About the bytes that it holds on the heap.
    pub fn footprint(&self) -> usize {
        let of_text = |text: &Text| match text.is_heap_allocated() {
            true => SHARED_HEADER_BYTES + text.len().next_multiple_of(16),
            false => 0,
        };
        match self {
            Self::Text(text) => of_text(text),
            Self::Array(items) => {
                let inner: usize = items.iter().map(Self::footprint).sum();
                SHARED_HEADER_BYTES + size_of_val(&**items) + inner
            }
            Self::Object(fields) => {
                let inner: usize = fields.iter().map(|(_, value)| value.footprint()).sum();
                SHARED_HEADER_BYTES + size_of_val(&**fields) + inner
            }
            _ => 0,
        }
    }

    /// Stops a run of operators from doubling a record without end.
    #[inline]
    pub(crate) fn within_limits(self) -> Result<Self, Fault> {
        self.checked_size().0.map(|()| self)
    }

    /// Whether it is within the limits, and the bytes that were counted to find out.
    #[inline]
    pub(crate) fn checked_size(&self) -> (Result<(), Fault>, usize) {
        let mut bytes_left = MAX_VALUE_BYTES;
        (self.spend(&mut bytes_left, MAX_JSON_DEPTH), MAX_VALUE_BYTES - bytes_left)
    }

    /// Spends at most the length of the value's JSON.
    fn spend(&self, bytes_left: &mut usize, depth_left: usize) -> Result<(), Fault> {
        let own = 1 + self.as_str().map_or(0, str::len);
        *bytes_left = bytes_left.checked_sub(own).ok_or_else(Fault::too_large)?;
        match self {
            Self::Array(_) | Self::Object(_) if depth_left == 0 => {
                Err(Fault::new(format!("the result nests deeper than {MAX_JSON_DEPTH} levels")))
            }
            Self::Array(items) => {
                items.iter().try_for_each(|item| item.spend(bytes_left, depth_left - 1))
            }
            Self::Object(fields) => fields.iter().try_for_each(|(name, value)| {
                *bytes_left = bytes_left.saturating_sub(name.len());
                value.spend(bytes_left, depth_left - 1)
            }),
            _ => Ok(()),
        }
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<i64> for Value {
    fn from(int: i64) -> Self {
        Self::Int(int)
    }
}

impl From<u64> for Value {
    fn from(int: u64) -> Self {
        i64::try_from(int).map_or(Self::Big(int), Self::Int)
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        (count as u64).into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Self::Array(items.into_iter().collect())
    }
}

pub(crate) fn bounded_text(text: &str) -> Evaluated {
    if text.len() > MAX_VALUE_BYTES { Err(Fault::too_large()) } else { Ok(text.into()) }
}
