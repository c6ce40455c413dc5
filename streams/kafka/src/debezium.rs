//! Debezium's change events in JSON, with or without the converter's schema around them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use roost_model::limits::json_is_too_deep;
use roost_model::parse_user;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::fields::{Fields, value_at};
use crate::{Message, Origin, Unusable};

/// Debezium sends one of these for a large value that an update has left alone: text, bytes, an
/// hstore as text and as a map, and arrays of text, bytes, UUIDs and integers.
const UNAVAILABLE: [&str; 8] = [
    r#""__debezium_unavailable_value""#,
    r#""X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==""#,
    r#""{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}""#,
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
    r#"["__debezium_unavailable_value"]"#,
    r#"["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]"#,
    r#"["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]"#,
    "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]",
];

pub struct Change {
    /// The columns of the primary key, in their order.
    pub key: Map<String, Value>,
    /// `None` if the row is deleted.
    pub after: Option<Fields>,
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

/// Looks wherever a message that is no usable change may have the user and the time.
pub fn origin_of(message: &Message, user_column: Option<&str>, now_ms: u64) -> Origin {
    let fields_in = |text: Result<Option<Cow<'_, str>>, _>| parsed::<Fields>(&text.ok()??, "").ok();
    let value = fields_in(message.value_text()).unwrap_or_default();
    let rows = ["after", "before"].map(|name| row_in(value.get(name)?));
    let all = rows.into_iter().chain([fields_in(message.key_text()), Some(value.clone())]);
    let user = all.flatten().find_map(|it| parse_user(&value_at(&it, user_column?)?).ok()?);
    let changed_ms = value_at(&value, "source.ts_ms").and_then(|time| time.as_u64());
    Origin { user, time_ms: changed_ms.unwrap_or(message.time_ms(now_ms)) }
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
fn row_in(json: &RawValue) -> Option<Fields> {
    let document = serde_json::from_str::<String>(json.get()).ok();
    serde_json::from_str(document.as_deref().unwrap_or(json.get())).ok()
}

pub fn is_unavailable(column: &RawValue) -> bool {
    let json = || column.get().bytes().filter(|byte| !byte.is_ascii_whitespace());
    UNAVAILABLE.iter().any(|placeholder| json().eq(placeholder.bytes()))
}

/// Gives the columns that Debezium could not send the values that they had before.
pub fn fill_in(row: &mut Fields, before: &Fields) {
    for (name, column) in row.iter_mut().filter(|(_, column)| is_unavailable(column)) {
        // Without a full replica identity, `before` has null for what the database did not log.
        if let Some(old) = before.get(name).filter(|old| old.get() != "null") {
            column.clone_from(old);
        }
    }
}
