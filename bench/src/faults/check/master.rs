//! Compares the master's keys with those that it should hold.

use std::collections::BTreeMap;

use super::history::{Check, Violation};

pub type Keys = BTreeMap<String, String>;

/// Compares all keys except features, which tasks may rewrite at any time.
pub fn compare(expected: &Keys, found: &Keys, holder: &str) -> Result<(), Violation> {
    let extra = found.keys().filter(|&key| !expected.contains_key(key));
    let mut differing = (expected.keys().chain(extra))
        .filter(|&key| !key.contains("}:f:") && expected.get(key) != found.get(key));
    let Some(key) = differing.next() else { return Ok(()) };
    let show = |keys: &Keys| keys.get(key).map_or("nothing".into(), |value| format!("{value:?}"));
    let (found, expected, others) = (show(found), show(expected), differing.count());
    let detail = format!("{holder} holds {found} for {key}, not {expected}; {others} more differ");
    Err(Violation { check: Check::MasterEqualsNodes, detail })
}
