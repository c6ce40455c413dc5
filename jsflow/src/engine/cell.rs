//! Values as the engine keeps them: small, and in one total order.

use std::cmp::Ordering;

use roost_model::UserId;
use roost_model::limits::{MAX_JSON_DEPTH, MAX_VALUE_BYTES};
use serde_json::Value;

use crate::eval::Fault;
use crate::eval::number::Num;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cell {
    /// Nothing to remember: the record counts, or it spells a key as its group does.
    Implied,
    Null,
    Bool(bool),
    Number(OrderedNumber),
    Text(Box<str>),
    /// An array or an object.
    Json(Box<str>),
}

/// Ordered by value, then by spelling, so that `min` of 1 and 1.0 is the same whichever came first.
#[derive(Clone, Debug)]
pub(super) struct OrderedNumber(pub serde_json::Number);

impl Ord for OrderedNumber {
    fn cmp(&self, other: &Self) -> Ordering {
        let spelling = |number: &Self| (number.0.is_f64(), number.0.as_f64().map(f64::to_bits));
        let by_value = Num::from(&self.0).compare(Num::from(&other.0));
        by_value.then_with(|| spelling(self).cmp(&spelling(other)))
    }
}

impl PartialOrd for OrderedNumber {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for OrderedNumber {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for OrderedNumber {}

impl Cell {
    pub fn of(value: &Value) -> Result<Self, Fault> {
        Ok(match value {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Number(number) => Self::Number(OrderedNumber(number.clone())),
            Value::String(text) => Self::Text(text.as_str().into()),
            Value::Array(_) | Value::Object(_) => {
                check_size(value)?;
                Self::Json(value.to_string().into())
            }
        })
    }

    /// Equal values give equal cells.
    pub fn of_key(value: &Value) -> Result<Self, Fault> {
        match value {
            Value::String(_) => Self::of(value),
            _ => Self::of(&canonical(value)),
        }
    }

    pub fn value(&self) -> Value {
        match self {
            Self::Implied | Self::Null => Value::Null,
            Self::Bool(truth) => (*truth).into(),
            Self::Number(number) => number.0.clone().into(),
            Self::Text(text) => (&**text).into(),
            Self::Json(json) => {
                serde_json::from_str(json).expect("`of` wrote this JSON, within the depth limit")
            }
        }
    }
}

/// Whole numbers as integers, and fields in the order of their names.
fn canonical(value: &Value) -> Value {
    match value {
        Value::Number(number) => {
            let whole = Num::from(number).whole().and_then(serde_json::Number::from_i128);
            whole.unwrap_or_else(|| number.clone()).into()
        }
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(fields) => {
            let mut sorted = Vec::from_iter(fields);
            sorted.sort_by_key(|(name, _)| *name);
            sorted.into_iter().map(|(name, value)| (name.as_str(), canonical(value))).collect()
        }
        _ => value.clone(),
    }
}

pub(super) fn user_named_by(value: &Value) -> Option<UserId> {
    match value {
        Value::String(text) => UserId::from_foreign(text),
        Value::Number(number) => UserId::from_foreign(&Num::from(number).whole()?.to_string()),
        _ => None,
    }
}

/// The name of a feature's entry.
pub(super) fn entry_named_by(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(canonical(value).to_string()),
        _ => None,
    }
}

/// Stops a run of operators from doubling a record without end.
pub(super) fn check_size(value: &Value) -> Result<(), Fault> {
    /// At most the length of the value's JSON.
    fn size(value: &Value, depth_left: usize) -> Option<usize> {
        let inner = |item| size(item, depth_left - 1);
        let content = match value {
            Value::Array(_) | Value::Object(_) if depth_left == 0 => None,
            Value::Array(items) => items.iter().map(inner).sum(),
            Value::Object(fields) => {
                fields.iter().map(|(name, item)| Some(name.len() + inner(item)?)).sum()
            }
            Value::String(text) => Some(text.len()),
            _ => Some(0),
        };
        Some(content? + 1)
    }
    match size(value, MAX_JSON_DEPTH) {
        None => Err(Fault::TooDeep),
        Some(bytes) if bytes > MAX_VALUE_BYTES => Err(Fault::TooLarge),
        Some(_) => Ok(()),
    }
}
