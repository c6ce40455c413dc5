//! Numbers: integers stay exact, and compare exactly with floats.

use std::cmp::Ordering;

use super::Value;
use crate::fault::Fault;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Num {
    /// An integer within `i64` or `u64`.
    Int(i128),
    /// A finite float.
    Float(f64),
}

impl Num {
    #[inline]
    pub fn of(value: &Value) -> Option<Self> {
        match *value {
            Value::Int(int) => Some(Self::Int(int.into())),
            Value::Big(int) => Some(Self::Int(int.into())),
            Value::Float(float) => Some(Self::Float(float)),
            _ => None,
        }
    }

    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(&b),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(&b).unwrap_or(Ordering::Equal),
            // The cast saturates far outside the integers' range.
            (Self::Int(a), Self::Float(b)) => {
                a.cmp(&(b as i128)).then_with(|| Self::Float(0.0).compare(Self::Float(b.fract())))
            }
            (Self::Float(_), Self::Int(_)) => other.compare(self).reverse(),
        }
    }

    /// The integer that this equals, so `1.0` gives 1.
    pub fn whole(self) -> Option<i128> {
        match self {
            Self::Int(int) => Some(int),
            Self::Float(float) => {
                (float.fract() == 0.0 && float.abs() < 1e20).then_some(float as i128)
            }
        }
    }

    pub fn float(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }
}

pub(crate) fn integer(result: i128) -> Result<Value, Fault> {
    i64::try_from(result).map(Value::from).map_err(|_| overflow())
}

pub(crate) fn float(result: f64) -> Result<Value, Fault> {
    if result.is_finite() { Ok(Value::Float(result)) } else { Err(overflow()) }
}

fn overflow() -> Fault {
    Fault::new("overflow: the result does not fit in 64 bits")
}
