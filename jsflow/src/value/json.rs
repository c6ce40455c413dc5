//! Values to and from JSON.

use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Text, Value};

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(truth) => serializer.serialize_bool(*truth),
            Self::Int(int) => serializer.serialize_i64(*int),
            Self::Big(int) => serializer.serialize_u64(*int),
            Self::Float(float) => serializer.serialize_f64(*float),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Array(items) => serializer.collect_seq(items.iter()),
            Self::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(name, value)| (name.as_str(), value)))
            }
        }
    }
}

/// Shows the value as JSON.
impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl<'de> Deserialize<'de> for Value {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(truth.into())
    }

    fn visit_i64<E>(self, int: i64) -> Result<Value, E> {
        Ok(int.into())
    }

    fn visit_u64<E>(self, int: u64) -> Result<Value, E> {
        Ok(int.into())
    }

    fn visit_f64<E>(self, float: f64) -> Result<Value, E> {
        Ok(Value::Float(float))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element::<Value>().transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Vec::new();
        while let Some((name, value)) = entries.next_entry()? {
            let Value::Text(name) = name else { return Err(Error::custom("a name must be text")) };
            fields.push((name, value));
        }
        Ok(Value::object(fields))
    }
}

/// Each of a record's names is compared with all of the wanted ones.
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
