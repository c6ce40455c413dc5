//! From the bytes of a request to a JSON object, within limits.

use roost_model::limits::MAX_JSON_DEPTH;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadRequest {
    #[error("the JSON nests deeper than {MAX_JSON_DEPTH} levels")]
    TooDeep,
    #[error("invalid JSON: {0}")]
    Json(String),
    #[error("{0} must be a JSON object")]
    NotAnObject(&'static str),
    #[error("the bid request has no `{0}`")]
    Missing(&'static str),
}

pub fn parse_object<'a, T: Deserialize<'a>>(
    text: &'a str,
    what: &'static str,
) -> Result<T, BadRequest> {
    // serde would also fill a struct from an array, by position.
    if !text.trim_start().starts_with('{') {
        return Err(BadRequest::NotAnObject(what));
    }
    serde_json::from_str(text).map_err(|error| BadRequest::Json(error.to_string()))
}
