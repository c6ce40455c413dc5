//! The narrowest type that holds all the values of a column.

use std::sync::Arc;

use jiff::civil::Date;
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::Type;

use super::split::{parts, text_of};
use crate::format::Temporal;

/// A float holds every integer up to this.
const MAX_EXACT: u64 = 1 << 53;

// The sorts of value that a column has had, as bits.
const BOOL: u16 = 1;
const SMALL: u16 = 1 << 1;
const NEGATIVE: u16 = 1 << 2;
/// An integer that a float may round.
const LONG: u16 = 1 << 3;
const UNSIGNED: u16 = 1 << 4;
const FLOAT: u16 = 1 << 5;
const DATE: u16 = 1 << 6;
const TEXT: u16 = 1 << 7;
const OTHER: u16 = 1 << 8;

pub(super) struct Kind {
    temporal: Option<Temporal>,
    values: u16,
    /// The sorts of its arrays' items, if it has had an array.
    items: Option<u16>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scalar {
    Bool,
    Int,
    Unsigned,
    Float,
    Text,
    Json,
    Temporal(Temporal),
}

impl Kind {
    pub fn new(temporal: Option<Temporal>) -> Self {
        Self { temporal, values: 0, items: None }
    }

    #[inline]
    pub fn widen(&mut self, json: &str) {
        if json.starts_with('[') {
            let sorts = parts(json).fold(0, |sorts, item| sorts | sort_of(item));
            *self.items.get_or_insert(0) |= sorts;
        } else if self.temporal == Some(Temporal::Date) && date_in(json).is_some() {
            self.values |= DATE;
        } else {
            self.values |= sort_of(json);
        }
    }

    /// Returns the type of its values or of their items, and whether they are lists.
    pub fn settle(&self) -> (Scalar, bool) {
        match (self.items.map(scalar_of), scalar_of(self.values), self.temporal) {
            (Some(item), ..) if self.values == 0 && item != Scalar::Json => (item, true),
            (Some(_), ..) => (Scalar::Json, false),
            (_, Scalar::Int, Some(it @ Temporal::Timestamp { .. })) => {
                (Scalar::Temporal(it), false)
            }
            _ if self.values == DATE => (Scalar::Temporal(Temporal::Date), false),
            (_, scalar, _) => (scalar, false),
        }
    }

    pub fn field(&self, name: &str) -> Result<Arc<Type>> {
        let (scalar, is_list) = self.settle();
        let (physical, logical) = match scalar {
            Scalar::Bool => (Physical::BOOLEAN, None),
            Scalar::Int => (Physical::INT64, None),
            Scalar::Unsigned => (Physical::INT64, Some(LogicalType::integer(64, false))),
            Scalar::Float => (Physical::DOUBLE, None),
            Scalar::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Scalar::Json => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
            Scalar::Temporal(Temporal::Date) => (Physical::INT32, Some(LogicalType::Date)),
            Scalar::Temporal(Temporal::Timestamp { is_utc }) => {
                (Physical::INT64, Some(LogicalType::timestamp(is_utc, TimeUnit::MILLIS)))
            }
        };
        let leaf = Type::primitive_type_builder(if is_list { "element" } else { name }, physical);
        let leaf = leaf.with_repetition(Repetition::OPTIONAL).with_logical_type(logical).build()?;
        if !is_list {
            return Ok(leaf.into());
        }
        let group = |name, repetition, field: Type| {
            Type::group_type_builder(name)
                .with_repetition(repetition)
                .with_fields(vec![field.into()])
        };
        let items = group("list", Repetition::REPEATED, leaf).build()?;
        let list = group(name, Repetition::OPTIONAL, items);
        Ok(list.with_logical_type(Some(LogicalType::List)).build()?.into())
    }
}

pub(super) fn date_in(json: &str) -> Option<Date> {
    json.strip_prefix('"')?.strip_suffix('"').filter(|it| it.len() == 10)?.parse().ok()
}

#[inline]
fn sort_of(json: &str) -> u16 {
    match json.as_bytes().first() {
        None | Some(b'n') => 0,
        Some(b't' | b'f') => BOOL,
        Some(b'"') if text_of(json).is_none() => OTHER,
        Some(b'"') => TEXT,
        Some(b'[' | b'{') => OTHER,
        _ if json.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E')) => FLOAT,
        _ => match json.parse::<i64>() {
            Ok(int) if int.unsigned_abs() > MAX_EXACT => LONG | if int < 0 { NEGATIVE } else { 0 },
            Ok(_) if json.starts_with('-') => NEGATIVE,
            Ok(_) => SMALL,
            Err(_) if json.parse::<u64>().is_ok() => UNSIGNED,
            Err(_) => OTHER,
        },
    }
}

/// A column of nothing but nulls is most often a number that nobody has yet.
fn scalar_of(sorts: u16) -> Scalar {
    let choices = [
        (0, Scalar::Float),
        (BOOL, Scalar::Bool),
        (SMALL | NEGATIVE | LONG, Scalar::Int),
        (SMALL | LONG | UNSIGNED, Scalar::Unsigned),
        (SMALL | NEGATIVE | FLOAT, Scalar::Float),
        (DATE | TEXT, Scalar::Text),
    ];
    choices.iter().find(|(held, _)| sorts & !held == 0).map_or(Scalar::Json, |(_, scalar)| *scalar)
}
