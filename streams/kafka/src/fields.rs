//! A JSON object whose fields keep their text, so that no number loses a digit.

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

pub type Fields = IndexMap<String, Box<RawValue>>;

/// Dots part the names of nested fields, unless a name holds them itself.
pub fn value_at(fields: &Fields, path: &str) -> Option<Value> {
    if let Some(field) = fields.get(path) {
        return serde_json::from_str(field.get()).ok();
    }
    let (name, rest) = path.split_once('.')?;
    value_at(&serde_json::from_str(fields.get(name)?.get()).ok()?, rest)
}
