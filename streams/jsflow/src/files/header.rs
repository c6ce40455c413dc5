//! Checks one event of a file, and finds what the log needs to know of it.

use std::sync::LazyLock;

use roost_model::limits::{MAX_EVENT_BYTES, json_is_too_deep};
use roost_model::{EventError, UserId, check_time_unit, parse_id, parse_time, parse_user};
use serde_json::Value as Json;
use xxhash_rust::xxh3::xxh3_128;

use super::json_mistake;
use super::times::missing_time;
use crate::value::{Projection, Value};

static FIELDS: LazyLock<Projection> =
    LazyLock::new(|| Projection::Fields(vec!["ts".into(), "user".into(), "id".into()]));

pub(super) struct EventHeader {
    pub time: i64,
    /// A hash of its user and its `id`, if it has an `id`.
    pub dedup_key: Option<u128>,
}

impl EventHeader {
    pub fn of(json: &str) -> Result<Self, String> {
        if json.len() > MAX_EVENT_BYTES {
            return Err(EventError::TooLarge.to_string());
        }
        if json_is_too_deep(json.as_bytes()) {
            return Err(EventError::TooDeep.to_string());
        }
        if !json.starts_with('{') {
            return Err(EventError::NotAnObject.to_string());
        }
        let event = FIELDS.decode(json).map_err(|error| json_mistake(&error, json))?;
        let field = |name| serde_json::to_value(event.field(name)).unwrap_or_default();
        let time = match field("ts") {
            Json::Null => return Err(missing_time(json)),
            // Seconds are valid as milliseconds. Only the whole file shows whether they are meant.
            ts => parse_time(&ts).ok_or_else(|| {
                check_time_unit(&ts).err().unwrap_or(EventError::BadTime).to_string()
            })?,
        };
        let id = field("id");
        let id = parse_id(&id).ok().flatten();
        // Users that differ only in digits that a float drops would count as one.
        let is_float = matches!(event.field("user"), Value::Float(_));
        let user = match (id.is_some() || is_float).then(|| parse_user(&field("user"))) {
            Some(Err(error)) if is_float => return Err(error.to_string()),
            Some(Err(_)) => return Ok(Self { time, dedup_key: None }),
            Some(Ok(user)) => user,
            None => None,
        };
        let user = user.as_ref().map_or("", UserId::as_str);
        Ok(Self { time, dedup_key: id.map(|id| xxh3_128([user, " ", &id].concat().as_bytes())) })
    }
}
