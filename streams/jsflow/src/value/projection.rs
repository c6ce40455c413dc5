//! Decodes only some of a record's fields.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};

use super::json::InPlace;
use super::{Text, Value, is_same_name};

/// Past this many fields, records are decoded whole, as each name is compared with all wanted ones.
const MAX_PICKED: usize = 64;

/// The fields of a record that a task reads. The others are skipped, not decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Projection {
    Whole,
    Fields(Vec<Text>),
}

impl Projection {
    pub const NOTHING: Self = Self::Fields(Vec::new());

    pub fn add(&mut self, name: &str) {
        if let Self::Fields(names) = self
            && names.iter().all(|known| known != name)
        {
            names.push(name.into());
            if names.len() > MAX_PICKED {
                *self = Self::Whole;
            }
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        match other {
            Self::Whole => *self = Self::Whole,
            Self::Fields(names) => names.iter().for_each(|name| self.add(name)),
        }
    }

    /// As [`decode`](Self::decode), from a record that has these fields and perhaps more.
    pub fn pick(&self, record: &Value) -> Value {
        match self {
            Self::Fields(names) if matches!(record, Value::Object(_)) => Value::Object(
                names.iter().map(|name| (name.clone(), record.field(name).clone())).collect(),
            ),
            _ => record.clone(),
        }
    }

    /// A wanted field that is missing comes out as null.
    pub fn decode(&self, json: &str) -> serde_json::Result<Value> {
        match self {
            Self::Fields(names) if json.starts_with('{') => {
                Value::filled_object(names.len(), |fields| {
                    fields.iter_mut().zip(names).for_each(|(field, name)| field.0 = name.clone());
                    decode_fields(json, fields)
                })
            }
            _ => serde_json::from_str(json),
        }
    }
}

/// Gives each of `fields` the value that the object `json` has under its name, if it has one.
pub(crate) fn decode_fields(json: &str, fields: &mut [(Text, Value)]) -> serde_json::Result<()> {
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.deserialize_map(SomeFields(fields))?;
    reader.end()
}

struct SomeFields<'f>(&'f mut [(Text, Value)]);

impl<'de> Visitor<'de> for SomeFields<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(place) = entries.next_key_seed(PlaceOf(self.0))? {
            match place {
                Some(place) => entries.next_value_seed(InPlace(&mut self.0[place].1))?,
                None => drop(entries.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// Reads a field's name as its place among the wanted ones.
struct PlaceOf<'f>(&'f [(Text, Value)]);

impl<'de> DeserializeSeed<'de> for PlaceOf<'_> {
    type Value = Option<usize>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for PlaceOf<'_> {
    type Value = Option<usize>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a field's name")
    }

    #[inline]
    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok(self.0.iter().position(|(wanted, _)| is_same_name(wanted, name)))
    }
}
