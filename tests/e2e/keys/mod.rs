//! Keys that name no user: plain, cache and replicated ones.

mod copies;
mod kinds;
mod memory;
mod owners;
mod prefixes;

use crate::support::*;

/// A key with that prefix which the node of `store` must forward, or else one of its own.
fn key_that(store: &mut Memcached, prefix: &str, is_forwarded: bool) -> String {
    let mut keys = (0..1000).map(|number| format!("{prefix}{number}"));
    let found = keys.find(|key| {
        let before = store.stat("roost_forwarded");
        store.ask(&format!("touch {key} 0"));
        (store.stat("roost_forwarded") > before) == is_forwarded
    });
    found.expect("the node owns every key, or none")
}

/// Reads the key until a copy answers, and returns the value.
fn read_from_copy(store: &mut Memcached, key: &str) -> Option<String> {
    wait_for("a copy answers", || {
        let (before, value) = (store.stat("roost_copy_hits"), store.get(key));
        (store.stat("roost_copy_hits") > before).then_some(value)
    })
}
