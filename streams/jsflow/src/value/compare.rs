//! Equality, hashing and one total order for values.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use super::number::Num;
use super::{Text, Value};
use crate::fault::Fault;

impl Value {
    fn kind(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(_) => 1,
            Self::Int(_) | Self::Big(_) | Self::Float(_) => 2,
            Self::Text(_) => 3,
            Self::Array(_) => 4,
            Self::Object(_) => 5,
        }
    }

    fn fields_by_name(&self) -> Vec<&(Text, Value)> {
        let mut fields = Vec::from_iter(self.fields());
        fields.sort_unstable_by_key(|(name, _)| name);
        fields
    }

    /// One spelling for equal values: whole numbers as integers, and fields by name.
    pub(crate) fn canonical(&self) -> Self {
        match self {
            Self::Float(float) => match Num::Float(*float).whole() {
                Some(whole) if whole < 0 => i64::try_from(whole).map_or(self.clone(), Self::from),
                Some(whole) => u64::try_from(whole).map_or(self.clone(), Self::from),
                None => self.clone(),
            },
            Self::Array(items) => items.iter().map(Self::canonical).collect(),
            Self::Object(_) => {
                let fields = self.fields_by_name().into_iter();
                Self::Object(
                    fields.map(|(name, value)| (name.clone(), value.canonical())).collect(),
                )
            }
            _ => self.clone(),
        }
    }
}

/// Values sort by kind: null, booleans, numbers, strings, arrays and objects.
impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Array(a), Self::Array(b)) => a.cmp(b),
            (Self::Object(_), Self::Object(_)) => {
                self.fields_by_name().cmp(&other.fields_by_name())
            }
            _ => match (Num::of(self), Num::of(other)) {
                (Some(a), Some(b)) => a.compare(b),
                _ => self.kind().cmp(&other.kind()),
            },
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            _ => self.cmp(other).is_eq(),
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => state.write_u8(2),
            Self::Bool(truth) => truth.hash(state),
            Self::Int(int) => state.write_u64(*int as u64),
            Self::Big(int) => state.write_u64(*int),
            Self::Float(float) => state
                .write_u64(Num::Float(*float).whole().map_or(float.to_bits(), |int| int as u64)),
            Self::Text(text) => text.hash(state),
            Self::Array(items) => items.hash(state),
            Self::Object(_) => self.fields_by_name().hash(state),
        }
    }
}

/// A value that sorts by spelling on a tie, so that `min` of 1 and 1.0 never depends on order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ranked(pub Value, Option<u64>);

impl Ranked {
    pub fn new(value: Value) -> Self {
        let spelling = if let Value::Float(float) = value { Some(float.to_bits()) } else { None };
        Self(value, spelling)
    }
}

#[inline]
pub(crate) fn order(left: &Value, right: &Value) -> Result<Ordering, Fault> {
    match (left, right) {
        (Value::Int(a), Value::Int(b)) => Ok(a.cmp(b)),
        (Value::Text(_), Value::Text(_)) | (Value::Bool(_), Value::Bool(_)) => Ok(left.cmp(right)),
        _ => Num::of(left).zip(Num::of(right)).map(|(a, b)| a.compare(b)).ok_or_else(|| {
            Fault::new(format!("cannot order {} and {}", left.type_name(), right.type_name()))
        }),
    }
}
