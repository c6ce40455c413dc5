//! The topic for records that could not be used.

use roost_jsflow::Value;
use roost_model::limits::MAX_EVENT_BYTES;
use roost_model::{Event, TopicName};
use roost_streams_model::tasks::SET_ASIDE_TOPIC;
use roost_text::replace_lone_surrogates;

/// A note shows this much of a text that is no JSON.
const SHOWN_BYTES: usize = MAX_EVENT_BYTES / 8;

/// Makes the note for a worker's result or a source's line. It is filed under the record's user.
pub(crate) fn set_aside_event(
    by: &str,
    reason: &str,
    detail: &str,
    record: Value,
    now_ms: u64,
) -> Event {
    let user = record.field("user").as_user();
    let note = |record: &Value| {
        serde_json::json!({"task": by, "reason": reason, "detail": detail, "record": record, "ts": now_ms}).to_string()
    };
    let json = Some(note(&record)).filter(|json| json.len() <= MAX_EVENT_BYTES);
    Event::own(json.unwrap_or_else(|| note(&Value::Null)), user, None, now_ms)
}

/// What a note shows of a source's text.
pub(crate) fn record_in(text: &str) -> Value {
    let record = serde_json::from_str(&replace_lone_surrogates(text));
    record.unwrap_or_else(|_| text[..text.floor_char_boundary(SHOWN_BYTES)].into())
}

pub(crate) fn set_aside_topic() -> TopicName {
    TopicName::parse(SET_ASIDE_TOPIC).expect("it is a topic's name")
}
