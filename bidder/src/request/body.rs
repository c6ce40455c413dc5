//! From the bytes of a request to a JSON object, within limits.

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::MultiGzDecoder;
use roost_model::limits::{MAX_JSON_DEPTH, json_is_too_deep};
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadRequest {
    #[error("the body inflates to more than {max_bytes} bytes")]
    TooLarge { max_bytes: usize },
    #[error("the body is not valid gzip: {0}")]
    Gzip(String),
    #[error("the JSON nests deeper than {MAX_JSON_DEPTH} levels")]
    TooDeep,
    #[error("invalid JSON: {0}")]
    Json(String),
    #[error("{0} must be a JSON object")]
    NotAnObject(&'static str),
    #[error("the bid request has no `{0}`")]
    Missing(&'static str),
}

impl BadRequest {
    /// Whether the status is 413 rather than 400.
    pub fn is_too_large(&self) -> bool {
        matches!(self, Self::TooLarge { .. })
    }
}

/// Undoes gzip, and stops as soon as the output passes `max_bytes`.
pub fn inflate(body: &[u8], max_bytes: usize) -> Result<Vec<u8>, BadRequest> {
    let mut inflated = Vec::with_capacity(body.len().saturating_mul(4).min(max_bytes));
    MultiGzDecoder::new(body)
        .take((max_bytes as u64).saturating_add(1))
        .read_to_end(&mut inflated)
        .map_err(|error| BadRequest::Gzip(error.to_string()))?;
    if inflated.len() > max_bytes { Err(BadRequest::TooLarge { max_bytes }) } else { Ok(inflated) }
}

/// Lossy, so that a stray byte in a user agent or a page title does not cost the bid.
pub(crate) fn json_text(json: &[u8]) -> Result<Cow<'_, str>, BadRequest> {
    if json_is_too_deep(json) {
        return Err(BadRequest::TooDeep);
    }
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    // The strict check is several times faster.
    Ok(str::from_utf8(json).map_or_else(|_| String::from_utf8_lossy(json), Cow::Borrowed))
}

pub(super) fn parse_object<'a, T: Deserialize<'a>>(
    text: &'a str,
    what: &'static str,
) -> Result<T, BadRequest> {
    // serde would also fill a struct from an array, by position.
    if !text.trim_start().starts_with('{') {
        return Err(BadRequest::NotAnObject(what));
    }
    serde_json::from_str(text).map_err(|error| BadRequest::Json(error.to_string()))
}
