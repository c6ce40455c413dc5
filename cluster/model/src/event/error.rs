//! Why an event or a message is refused.

use roost_text::json_advice;

use crate::limits::{
    MAX_ATTRIBUTE_KEY_BYTES, MAX_ATTRIBUTE_VALUE_BYTES, MAX_ATTRIBUTES, MAX_EVENT_BYTES,
    MAX_EVENT_ID_BYTES, MAX_JSON_DEPTH, MAX_MESSAGE_BYTES, MAX_NAME_BYTES, MAX_ORDERING_KEY_BYTES,
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EventError {
    #[error("a topic's name is 1 to {MAX_NAME_BYTES} ASCII letters, digits, '-', '_' and '.'")]
    BadTopic,
    #[error("invalid JSON: {0}")]
    Json(String),
    #[error("{}", roost_text::MALFORMED)]
    NotText,
    #[error("the body holds no event")]
    Missing,
    #[error("a request holds at most {0} events")]
    TooMany(usize),
    #[error("an event must be a JSON object")]
    NotAnObject,
    #[error("the event is larger than {MAX_EVENT_BYTES} bytes")]
    TooLarge,
    #[error("the event nests deeper than {MAX_JSON_DEPTH} levels")]
    TooDeep,
    #[error("`user` must be an integer or a string that is not blank")]
    BadUser,
    #[error("`id` must be an integer or a string of 1 to {MAX_EVENT_ID_BYTES} bytes")]
    BadId,
    #[error("`ts` must be epoch milliseconds or an RFC 3339 time such as 2026-01-31T09:30:00Z")]
    BadTime,
    #[error("`ts` looks like {0}, or write RFC 3339")]
    TimeUnit(&'static str),
    #[error("a message needs data or an attribute")]
    EmptyMessage,
    #[error("the data is larger than {MAX_MESSAGE_BYTES} bytes")]
    LargeMessage,
    #[error(
        "a message has at most {MAX_ATTRIBUTES} attributes, with keys of 1 to \
         {MAX_ATTRIBUTE_KEY_BYTES} bytes and values up to {MAX_ATTRIBUTE_VALUE_BYTES}"
    )]
    BadAttributes,
    #[error("the attribute `roost-id` must have 1 to {MAX_EVENT_ID_BYTES} bytes")]
    BadIdAttribute,
    #[error("an ordering key is at most {MAX_ORDERING_KEY_BYTES} bytes, and not blank")]
    BadOrderingKey,
}

impl EventError {
    /// The caller names the line, as serde_json counts from the start of the one event.
    pub fn invalid_json(error: &serde_json::Error, json: &str) -> Self {
        let advice = json_advice(json, error.line(), error.column());
        Self::Json(format!("{error}{advice}").replace(" at line 1 column ", " at column "))
    }
}
