//! The topic by which tasks on other threads and nodes learn that a user was erased.
//!
//! The log hides the user's events from then on, but an engine may have read them before.

use roost_model::{Event, TopicName, UserHash};
use serde_json::{Value, json};

pub(super) fn topic() -> TopicName {
    TopicName::parse("erasures").expect("it is a topic's name")
}

/// It does not name the user.
pub(super) fn note_of(user: UserHash, now_ms: u64) -> Event {
    let json = json!({"user_hash": format!("{:016x}", user.0), "ts": now_ms}).to_string();
    Event::own(json, None, None, now_ms)
}

pub(super) fn user_in(note: &Event) -> Option<UserHash> {
    let fields: Value = serde_json::from_str(&note.json).ok()?;
    u64::from_str_radix(fields["user_hash"].as_str()?, 16).ok().map(UserHash)
}
