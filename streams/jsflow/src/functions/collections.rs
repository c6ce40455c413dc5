//! Functions on arrays and objects, and those that take strings as well.

use std::collections::HashSet;

use super::{Arguments, Builtin, lenient, strict};
use crate::fault::Fault;
use crate::value::{Evaluated, Text, Value};

pub(super) const FUNCTIONS: &[Builtin] = &[
    strict("length(value)", |given| match &given.values[0] {
        Value::Text(text) => Ok(text.chars().count().into()),
        Value::Array(items) => Ok(items.len().into()),
        Value::Object(fields) => Ok(fields.len().into()),
        _ => Err(given.wrong(0, "a string, an array or an object")),
    }),
    strict("contains(whole, part)", |given| Ok(position(given)?.is_some().into())),
    strict("index_of(whole, part)", |given| Ok(position(given)?.into())),
    strict("slice(array, start, end?)", |given| {
        let items = given.array(0)?;
        Ok(Value::Array(items[given.range(items.len())?].into()))
    }),
    strict("reverse(array)", |given| Ok(given.array(0)?.iter().rev().cloned().collect())),
    strict("sort(array)", |given| {
        let mut items = given.array(0)?.to_vec();
        items.sort_by(|a, b| (a.is_null(), a).cmp(&(b.is_null(), b)));
        Ok(Value::Array(items.into()))
    }),
    strict("distinct(array)", |given| {
        let mut seen = HashSet::new();
        Ok(given.array(0)?.iter().filter(|item| seen.insert(*item)).cloned().collect())
    }),
    strict("flatten(array)", flatten),
    strict("keys(object)", |given| {
        Ok(fields(given)?.iter().map(|(name, _)| Value::Text(name.clone())).collect())
    }),
    strict("values(object)", |given| {
        Ok(fields(given)?.iter().map(|(_, value)| value.clone()).collect())
    }),
    lenient("coalesce(value, ...)", |given| {
        Ok(given.values.iter().find(|value| !value.is_null()).cloned().into())
    }),
    lenient("typeof(value)", |given| Ok(given.values[0].type_name().rsplit(' ').next().into())),
];

fn position(given: Arguments) -> Result<Option<usize>, Fault> {
    match &given.values[0] {
        Value::Text(text) => Ok(text.find(given.text(1)?).map(|at| text[..at].chars().count())),
        Value::Array(items) => Ok(items.iter().position(|item| *item == given.values[1])),
        _ => Err(given.wrong(0, "a string or an array")),
    }
}

fn flatten(given: Arguments) -> Evaluated {
    let inner = given.array(0)?.iter().flat_map(|item| match item {
        Value::Array(items) => &**items,
        other => std::slice::from_ref(other),
    });
    Ok(inner.cloned().collect())
}

fn fields(given: Arguments<'_>) -> Result<&[(Text, Value)], Fault> {
    match &given.values[0] {
        Value::Object(fields) => Ok(fields),
        _ => Err(given.wrong(0, "an object")),
    }
}
