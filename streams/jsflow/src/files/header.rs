//! Checks the events of a file, and finds what the log needs to know of each.

use roost_model::limits::{MAX_EVENT_BYTES, MAX_JSON_DEPTH, json_is_too_deep};
use roost_model::{EventError, check_time_unit, parse_id, parse_time, parse_user};
use roost_records::Records;
use serde_json::Value as Json;
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::json_mistake;
use super::times::missing_time;
use crate::services::Threads;
use crate::value::{Text, Value, decode_fields};

const EVENTS_PER_JOB: usize = 1 << 12;
/// Only this many headers are held at once, however long the file is.
const EVENTS_PER_ROUND: usize = 32 * EVENTS_PER_JOB;

/// Visits the events in order. A bad one ends the visits, and gives its index and the cause.
pub(super) fn for_each_header(
    records: &Records,
    threads: &Threads,
    mut visit: impl FnMut(usize, EventHeader),
) -> Result<(), (usize, String)> {
    let from = |start: usize, count: usize| start..records.len().min(start + count);
    for round in (0..records.len()).step_by(EVENTS_PER_ROUND) {
        let jobs = from(round, EVENTS_PER_ROUND).step_by(EVENTS_PER_JOB).collect();
        let parts = threads.map(jobs, |job, _| {
            let mut headers = Vec::with_capacity(from(job, EVENTS_PER_JOB).len());
            for index in from(job, EVENTS_PER_JOB) {
                headers.push(EventHeader::of(records.json(index)).map_err(|cause| (index, cause))?);
            }
            Ok((job, headers))
        });
        for part in parts {
            let (job, headers) = part?;
            (job..).zip(headers).for_each(|(index, header)| visit(index, header));
        }
    }
    Ok(())
}

pub(super) struct EventHeader {
    pub time: i64,
    /// Stands for its user and its `id`, if it has an `id`.
    pub dedup_key: Option<u128>,
}

impl EventHeader {
    pub fn of(json: &str) -> Result<Self, String> {
        if json.len() > MAX_EVENT_BYTES {
            return Err(EventError::TooLarge.to_string());
        }
        // A shorter text has no room to close so many brackets, and is refused below if it opens them.
        if json.len() > 2 * MAX_JSON_DEPTH && json_is_too_deep(json.as_bytes()) {
            return Err(EventError::TooDeep.to_string());
        }
        if !json.starts_with('{') {
            return Err(EventError::NotAnObject.to_string());
        }
        let field = |name| (Text::new_static(name), Value::Null);
        let mut fields = [field("ts"), field("user"), field("id")];
        decode_fields(json, &mut fields).map_err(|error| json_mistake(&error, json))?;
        let [(_, ts), (_, user), (_, id)] = &fields;
        let time = time_of(ts, json)?;
        let id = match id {
            Value::Int(id) => Some(*id as u128),
            _ => parse_id(&to_json(id)).ok().flatten().map(|id| key_of_id(&id)),
        };
        // Users that differ only in digits that a float drops would count as one.
        let is_float = matches!(user, Value::Float(_));
        let user = match (id.is_some() || is_float).then(|| parse_user(&to_json(user))) {
            Some(Err(error)) if is_float => return Err(error.to_string()),
            Some(Err(_)) => return Ok(Self { time, dedup_key: None }),
            Some(Ok(user)) => user,
            None => None,
        };
        // The seed keeps a user and an id apart from the same two swapped.
        let user = user.map_or(0, |user| xxh3_128_with_seed(user.as_str().as_bytes(), 1));
        Ok(Self { time, dedup_key: id.map(|id| id ^ user) })
    }
}

/// A whole number stands for itself however it is written, so ids that count up are sorted already.
fn key_of_id(id: &str) -> u128 {
    let number = id.parse::<i64>().ok().filter(|it| itoa::Buffer::new().format(*it) == id);
    number.map_or_else(|| xxh3_128(id.as_bytes()), |number| number as u128)
}

/// Reads the `ts` of the record `json`.
#[inline]
pub(super) fn time_of(ts: &Value, json: &str) -> Result<i64, String> {
    match to_json(ts) {
        Json::Null => Err(missing_time(json)),
        // Seconds are valid as milliseconds. Only the whole file shows whether they are meant.
        ts => parse_time(&ts)
            .ok_or_else(|| check_time_unit(&ts).err().unwrap_or(EventError::BadTime).to_string()),
    }
}

/// The first two cases spare most events a call.
#[inline]
fn to_json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Int(int) => (*int).into(),
        _ => serde_json::to_value(value).unwrap_or_default(),
    }
}
