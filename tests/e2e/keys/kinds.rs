//! Replicated and cache keys, beside plain ones.

use serde_json::json;

use super::{key_that, read_from_copy};
use crate::support::*;

const KINDS: [&str; 3] = ["plain", "all", "page"];

fn options() -> Options {
    Options::default()
        .set("cluster.replicated_key_prefixes", "all")
        .set("cluster.cache_key_prefixes", "page")
        .set("flush_every", "200ms")
}

#[test]
fn a_task_and_an_import_write_every_kind() {
    let cluster = Cluster::start(&["a", "b"], options());
    let keys =
        Vec::from_iter(KINDS.iter().flat_map(|kind| (0..8).map(move |it| format!("{kind}:{it}"))));
    let imported = Vec::from_iter(keys.iter().map(|key| format!("{key}:imported")));
    let lines = imported.iter().map(|key| json!({ "key": key, "value": "v" }).to_string() + "\n");
    cluster.run(&["import", &cluster.dir.write("keys.jsonl", String::from_iter(lines))]).success();
    let sinks = KINDS.map(|kind| format!(r#"views -> tokey("{kind}");"#)).concat();
    cluster.submit(&format!(
        r#"views = window("views", range 1 hour, every event)
          -> group by key = $.page into {{key, value: count($)}};
        register task Views {{ {sinks} }}"#
    ));
    let all_are = |keys: &[String], value: &str| {
        let mut stores = ["a", "b"].map(|node| cluster.store(node));
        stores
            .iter_mut()
            .all(|store| keys.iter().all(|key| store.get(key).as_deref() == Some(value)))
    };
    for count in ["1", "2"] {
        cluster.publish("views", json!(Vec::from_iter((0..8).map(|page| json!({ "page": page })))));
        wait_until("every node has every count", || all_are(&keys, count));
    }

    assert!(all_are(&imported, "v"));
    let exported = cluster.export();
    assert_eq!(KINDS.map(|kind| exported.matches(&format!("\"{kind}:")).count()), [16, 16, 0]);
}

#[test]
fn where_flush_all_is_not_allowed_it_clears_the_cache_keys_and_their_copies() {
    let cluster = Cluster::start(&["a", "b"], options());
    let mut store = cluster.store("a");
    let pages = [true, false].map(|is_forwarded| key_that(&mut store, "page:", is_forwarded));
    let others = ["plain", "all", "{ann}:cart"];
    pages.iter().map(String::as_str).chain(others).for_each(|key| store.set(key, "x"));
    read_from_copy(&mut store, &pages[0]);
    assert_eq!(cluster.store("b").ask("flush_all"), "OK");
    assert_eq!(pages.map(|key| store.get(&key)), [None, None]);
    assert!(others.iter().all(|key| store.get(key).is_some()));
}

#[test]
fn only_a_replicated_key_is_read_through_an_outage() {
    let mut cluster =
        Cluster::start(&["a"], options().set("cluster.lease", "1s").set("timeouts.hold", "1s"));
    let mut store = cluster.store("a");
    KINDS.iter().for_each(|key| store.set(key, "x"));
    cluster.redis.stop();
    wait_until("the lease lapses", || store.try_get("plain").is_err());
    assert!(store.try_get("page").is_err() && store.get("all").is_some());
}
