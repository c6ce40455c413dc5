//! From format 1, which filed a key such as `{josé}:cart` apart from its user.
//!
//! `format-1-foreign-ids` has backups that the release of that format made, after a `kill -9`.

use serde_json::json;

use super::{restore_embedded, restore_redis, start, start_on};
use crate::support::*;

const FIXTURE: &str = "tests/e2e/stored/format-1-foreign-ids";
const IDS: usize = 40;

fn check(mut up: Up) {
    let mut store = up.store("node-1");
    for id in (0..IDS).map(|number| format!("{{idp:{number}}}")) {
        let read =
            ["flushed", "changed", "queued", "deleted"].map(|it| store.get(&format!("{id}:{it}")));
        assert_eq!(json!(read), json!(["1", "2", "2", null]), "{id}");
        store.set(&format!("{id}:changed"), "3");
    }
    let view = up.user("jos%C3%A9");
    let by_digest = format!("{{{}}}:cart", view["user"].text());
    assert_eq!(view["keys"], json!({ "{josé}:cart": "apples", by_digest: "plums" }));
    assert_eq!(view["features"], json!({ "score": 5 }));
    let exported = up.export();
    assert_contains(&exported, r#""value":"apples","flags":7,"expires_at":4102444800000"#);
    assert_eq!(exported.lines().count(), 3 * IDS + 4);

    up.erase("jos%C3%A9");
    up.restart();
    assert_eq!(up.export().lines().count(), 3 * IDS + 1);
    let mut store = up.store("node-2");
    assert!((0..IDS).all(|number| store.get(&format!("{{idp:{number}}}:changed")).unwrap() == "3"));
    assert!(!up.process.stderr().contains("upgrading"));
}

#[test]
fn keys_of_foreign_ids_move_to_their_users_in_a_folder() {
    check(start(restore_embedded(&project_file(FIXTURE))));
}

#[test]
fn keys_of_foreign_ids_move_to_their_users_on_redis() {
    check(start_on(&restore_redis(&project_file(FIXTURE))));
}

#[test]
fn no_upgrade_begins_while_a_node_of_the_old_format_runs() {
    let cluster = Cluster::start(&["a"], Options::default().set("cluster.lease", "3s"));
    cluster.redis.command(&["HSET", "roost:{m0}:state", "format", "1"]);
    let refusal = Process::spawn(&["router"], &cluster.options).finish().failure();
    assert_contains(&refusal, "the node a runs an earlier release");
    assert_eq!(cluster.redis.command(&["HGET", "roost:{m0}:state", "format"]), "1");
    assert_eq!(cluster.browser().count(), 1);
}

#[test]
fn a_node_of_the_old_format_that_joins_after_the_upgrade_gets_no_slots() {
    let mut cluster = Cluster::start(&["a"], Options::default());
    let leases = "roost:{q0}:leases";
    let session = cluster.redis.command(&["HKEYS", leases]);
    let as_in_format_1 = "local lease = redis.call('HGET', KEYS[1], ARGV[1]) \
        redis.call('HSET', KEYS[1], ARGV[1], 'L-' .. lease:sub(3))";
    cluster.redis.command(&["EVAL", as_in_format_1, "1", leases, &session]);
    cluster.add_node("b");
    cluster.wait_settled_on(&["b"]);
}
