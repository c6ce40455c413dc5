//! The topic for records that could not be used.

use roost_jsflow::Value;
use roost_model::limits::MAX_EVENT_BYTES;
use roost_model::{Event, TopicName};
use roost_streams_model::tasks::SET_ASIDE_TOPIC;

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

pub(crate) fn set_aside_topic() -> TopicName {
    TopicName::parse(SET_ASIDE_TOPIC).expect("it is a topic's name")
}
