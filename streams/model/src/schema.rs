//! The fields that a declared stream's events may have.

use std::fmt;

use roost_model::limits::MAX_NAME_BYTES;
use roost_model::{TopicName, parse_time};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Roost gives these a meaning in every event, so no stream has to declare them.
pub fn is_own_field(name: &str) -> bool {
    matches!(name, "ts" | "user" | "id" | "corrected_at")
}

/// A `CREATE STREAM`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    pub topic: TopicName,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub kind: ColumnType,
    /// `NOT NULL`
    pub is_required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColumnType {
    String,
    Integer,
    Number,
    Boolean,
    Timestamp,
    Array,
    Object,
    Json,
}

impl ColumnType {
    /// The narrowest type that holds the value. `None` for null.
    pub fn of(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => return None,
            Value::Bool(_) => Self::Boolean,
            Value::Number(it) if it.as_f64().is_some_and(|it| it.fract() == 0.0) => Self::Integer,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        })
    }

    /// The narrowest type that holds the values of both.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Integer | Self::Number, Self::Integer | Self::Number) => Self::Number,
            _ => Self::Json,
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// An event does not fit its stream. The message names a field, and holds no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the stream {topic} {cause}")]
pub struct SchemaMismatch {
    topic: TopicName,
    cause: String,
}

impl Schema {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn check(&self, json: &str) -> Result<(), SchemaMismatch> {
        let unfit = |cause: String| Err(SchemaMismatch { topic: self.topic.clone(), cause });
        let Ok(fields) = serde_json::from_str::<Map<String, Value>>(json) else {
            return unfit("takes only JSON objects".into());
        };
        let is_stray = |field: &&String| !is_own_field(field) && self.column(field).is_none();
        if let Some(stray) = fields.keys().find(is_stray) {
            let shown = &stray[..stray.floor_char_boundary(MAX_NAME_BYTES)];
            return unfit(format!("has no column {shown:?}"));
        }
        for Column { name, kind, is_required } in &self.columns {
            let value = fields.get(name).unwrap_or(&Value::Null);
            match ColumnType::of(value) {
                None if *is_required => return unfit(format!("needs a value for {name:?}")),
                Some(_) if *kind == ColumnType::Timestamp && parse_time(value).is_some() => {}
                Some(found) if kind.or(found) != *kind => {
                    return unfit(format!("has the type {kind} for {name:?}, not {found}"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Writes it as in `CREATE STREAM`.
impl fmt::Display for Schema {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = self.columns.iter().map(|Column { name, kind, is_required }| {
            format!("{} {kind}{}", name.escape_debug(), if *is_required { " NOT NULL" } else { "" })
        });
        write!(formatter, "{} ({})", self.topic, Vec::from_iter(columns).join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_misfit_is_named() {
        let column =
            |name: &str, kind, is_required| Column { name: name.into(), kind, is_required };
        let columns = vec![
            column("n", ColumnType::Integer, true),
            column("x", ColumnType::Number, false),
            column("at", ColumnType::Timestamp, false),
            column("any", ColumnType::Json, false),
        ];
        let schema = Schema { topic: TopicName::parse("s").unwrap(), columns };
        let cases = [
            (r#"{"n":1,"x":2,"any":[],"ts":5,"user":"u","id":7}"#, ""),
            (r#"{"n":1.0,"x":null,"at":"2026-01-31T09:30:00Z"}"#, ""),
            (r#"{"n":1.5}"#, r#"has the type integer for "n", not number"#),
            (r#"{"n":1,"x":"2"}"#, r#"has the type number for "x", not string"#),
            (r#"{"n":1,"at":"soon"}"#, r#"has the type timestamp for "at", not string"#),
            (r#"{"n":null}"#, r#"needs a value for "n""#),
            (r#"{"n":1,"N\n":1}"#, r#"has no column "N\n""#),
            ("", "takes only JSON objects"),
        ];
        for (json, cause) in cases {
            let found = schema.check(json).err().map(|it| it.to_string()).unwrap_or_default();
            assert_eq!(found.trim_start_matches("the stream s "), cause, "{json}");
        }
    }
}
