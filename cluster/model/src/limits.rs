//! Limits that no setting changes.

pub const MAX_KEY_BYTES: usize = 250;
pub const MAX_VALUE_BYTES: usize = 1 << 20;
pub const MAX_USER_BYTES: usize = 128;
/// The longest name of a topic, task, feature or node.
pub const MAX_NAME_BYTES: usize = 100;
pub const MAX_EVENT_BYTES: usize = 64 << 10;
/// The most data in a message that comes by the Pub/Sub API.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;
pub(crate) const MAX_ATTRIBUTES: usize = 100;
pub(crate) const MAX_ATTRIBUTE_KEY_BYTES: usize = 256;
pub(crate) const MAX_ATTRIBUTE_VALUE_BYTES: usize = 1024;
pub(crate) const MAX_ORDERING_KEY_BYTES: usize = 1024;
pub const MAX_EVENT_ID_BYTES: usize = 256;
pub const MAX_JSON_DEPTH: usize = 64;
pub const MAX_TASK_TEXT_BYTES: usize = 64 << 10;
/// The largest JSON that submits several files of tasks together.
pub const MAX_TASK_FILES_BYTES: usize = 1 << 20;
/// The most tasks and workers in one cluster.
pub const MAX_TASKS: usize = 256;
/// The most streams that one cluster's tasks may declare.
pub const MAX_STREAMS: usize = 1024;

/// Whether `json` nests arrays and objects more than [`MAX_JSON_DEPTH`] deep. It need not be valid.
pub fn json_is_too_deep(json: &[u8]) -> bool {
    if memchr::memchr2_iter(b'{', b'[', json).nth(MAX_JSON_DEPTH).is_none() {
        return false;
    }
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    for &byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_JSON_DEPTH {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn depth_counts_nesting_outside_strings() {
        assert!(!json_is_too_deep("[".repeat(MAX_JSON_DEPTH).as_bytes()));
        assert!(json_is_too_deep("[".repeat(MAX_JSON_DEPTH + 1).as_bytes()));
        assert!(!json_is_too_deep("[]".repeat(500).as_bytes()));
        assert!(!json_is_too_deep(format!(r#"["\"{}"]"#, "{".repeat(500)).as_bytes()));
    }
}
