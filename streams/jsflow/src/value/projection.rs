//! Decodes only some of a record's fields.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};

use super::{Text, Value};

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

    /// A wanted field that is missing comes out as null.
    pub fn decode(&self, json: &str) -> serde_json::Result<Value> {
        match self {
            Self::Fields(names) if json.starts_with('{') => {
                let mut reader = serde_json::Deserializer::from_str(json);
                let record = reader.deserialize_map(SomeFields(names))?;
                reader.end().map(|()| record)
            }
            _ => serde_json::from_str(json),
        }
    }
}

#[derive(Clone, Copy)]
struct SomeFields<'p>(&'p [Text]);

impl<'de> Visitor<'de> for SomeFields<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        Value::filled_object(self.0.len(), |places| {
            places.iter_mut().zip(self.0).for_each(|(place, name)| place.0 = name.clone());
            while let Some(place) = entries.next_key_seed(PlaceOf(self.0))? {
                match place {
                    Some(place) => places[place].1 = entries.next_value()?,
                    None => drop(entries.next_value::<IgnoredAny>()?),
                }
            }
            Ok(())
        })
    }
}

/// Reads a field's name as its place among the wanted ones.
struct PlaceOf<'p>(&'p [Text]);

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
        Ok(self.0.iter().position(|wanted| wanted == name))
    }
}
