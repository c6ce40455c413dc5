//! Files that users upload as a request's body.

use roost_failure::Failure;
use roost_text::{MALFORMED, Malformed};

use crate::Query;

pub(crate) const MAX_FILE_NAME_BYTES: usize = 1024;

/// What messages call the body.
pub(crate) fn file_name(query: Query<'_>, default: &str) -> Result<String, Failure> {
    let file = query.get("file").unwrap_or_else(|| default.into());
    check_label("`file`", &file, MAX_FILE_NAME_BYTES).map(|()| file)
}

/// Checks a name that is stored, and later quoted in messages and logs.
pub(crate) fn check_label(what: &str, label: &str, max_bytes: usize) -> Result<(), Failure> {
    if (1..=max_bytes).contains(&label.len()) && !label.contains(char::is_control) {
        return Ok(());
    }
    Err(Failure::bad_request(format_args!(
        "{what} must be 1 to {max_bytes} bytes, with no control characters"
    )))
}

pub(crate) fn text_of(file: &str, body: &[u8]) -> Result<String, Failure> {
    let refusal = |Malformed { line }| Failure::bad_request(format!("{file}:{line}: {MALFORMED}"));
    roost_text::decode(body).map(String::from).map_err(refusal)
}
