//! Debezium's change events in JSON, with or without the converter's schema around them.

use std::collections::BTreeMap;

use roost_model::limits::json_is_too_deep;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::{Message, Unusable};

/// Debezium sends this for a large value that an update has left alone: as text, as bytes, and as
/// the one item of an array or a map.
const UNAVAILABLE: [&str; 2] =
    ["\"__debezium_unavailable_value\"", "\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\""];
/// The same, in an array of integers.
const UNAVAILABLE_BYTES: &[u8] = b"__debezium_unavailable_value";
const LONGEST_PLACEHOLDER: usize = 200;

/// Each column keeps its text, so that no number loses a digit.
pub type Row = BTreeMap<String, Box<RawValue>>;

pub struct Change {
    /// The columns of the primary key, in their order.
    pub key: Map<String, Value>,
    /// `None` if the row is deleted.
    pub after: Option<Row>,
    /// When the database made the change, if the event says so.
    pub changed_ms: Option<u64>,
}

#[derive(Deserialize)]
struct Payload<'j> {
    op: Option<String>,
    #[serde(borrow)]
    before: Option<&'j RawValue>,
    #[serde(borrow)]
    after: Option<&'j RawValue>,
    source: Option<Value>,
}

impl Change {
    pub fn of(message: &Message) -> Result<Self, Unusable> {
        let value = message.value_text()?;
        let payload: Option<Payload> = parsed(value.as_deref().unwrap_or("null"), "value")?;
        let Some(Payload { op, before, after, source }) = payload else {
            return Ok(Self { key: key_of(message)?, after: None, changed_ms: None });
        };
        let after = match op.as_deref() {
            Some("r" | "c" | "u") => {
                let mut row = after.and_then(row_in).ok_or("the change has no row in `after`")?;
                fill_in(&mut row, &before.and_then(row_in).unwrap_or_default());
                Some(row)
            }
            Some("d") => None,
            Some("t") => {
                Err("the table was truncated, and its rows' keys stay: delete rows instead")?
            }
            Some(_) => Err("the change's `op` is none of r, c, u and d")?,
            None => {
                Err("the value has no `op`: send Debezium's events as they are, not flattened")?
            }
        };
        let changed_ms = source.and_then(|source| source.get("ts_ms")?.as_u64());
        Ok(Self { key: key_of(message)?, after, changed_ms })
    }
}

fn key_of(message: &Message) -> Result<Map<String, Value>, Unusable> {
    let key: Option<Map<_, _>> = parsed(message.key_text()?.as_deref().unwrap_or("null"), "key")?;
    let cause =
        "the message has no key: give the table a primary key, or set `message.key.columns`";
    Ok(key.filter(|key| !key.is_empty()).ok_or(cause)?)
}

/// Reads the payload, if a schema comes with it.
fn parsed<'j, T: Deserialize<'j>>(json: &'j str, what: &str) -> Result<T, Unusable> {
    let refusal =
        || format!("the {what} is not a JSON object as Debezium's JsonConverter writes it");
    if json_is_too_deep(json.as_bytes()) {
        return Err(refusal().into());
    }
    let fields: BTreeMap<&str, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    let has_schema = fields.get("schema").is_some_and(|it| it.get().starts_with(['{', 'n']));
    let payload = fields.get("payload").filter(|_| has_schema && fields.len() == 2);
    Ok(serde_json::from_str(payload.map_or(json, |it| it.get())).map_err(|_| refusal())?)
}

/// The connector for MongoDB sends a document as a string.
fn row_in(json: &RawValue) -> Option<Row> {
    let document = serde_json::from_str::<String>(json.get()).ok();
    serde_json::from_str(document.as_deref().unwrap_or(json.get())).ok()
}

pub fn is_unavailable(column: &RawValue) -> bool {
    let json = column.get();
    let item = json.trim_start_matches(['[', '{', ' ']);
    json.len() <= LONGEST_PLACEHOLDER
        && (UNAVAILABLE.iter().any(|placeholder| item.starts_with(placeholder))
            || json.starts_with('[')
                && serde_json::from_str::<Vec<u8>>(json).is_ok_and(|it| it == UNAVAILABLE_BYTES))
}

/// Gives the columns that Debezium could not send the values that they had before.
pub fn fill_in(row: &mut Row, before: &Row) {
    for (name, column) in row.iter_mut().filter(|(_, column)| is_unavailable(column)) {
        // Without a full replica identity, `before` has null for what the database did not log.
        if let Some(old) = before.get(name).filter(|old| old.get() != "null") {
            column.clone_from(old);
        }
    }
}
