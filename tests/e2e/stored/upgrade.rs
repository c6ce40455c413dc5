//! From format 1, which filed a key such as `{josé}:cart` apart from its user, and replicated every
//! key without one.
//!
//! Each `format-1-…` folder here has backups that the release of that format made, after a `kill -9`.

use serde_json::json;

use super::{options, restore_embedded, restore_redis, start, start_on};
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
    assert!(!up.process.stderr().contains("moving the stored keys"));
}

#[test]
fn keys_of_foreign_ids_move_to_their_users_in_a_folder() {
    check(start(restore_embedded(&project_file(FIXTURE))));
}

#[test]
fn keys_of_foreign_ids_move_to_their_users_on_redis() {
    check(start_on(&restore_redis(&project_file(FIXTURE))));
}

const SHARED_FIXTURE: &str = "tests/e2e/stored/format-1-shared-keys";
const SHARED_KEYS: usize = 100;

/// `gone` was deleted before the last flush, and `deleted` after it.
fn check_shared(mut up: Up) {
    let names = ["flushed", "changed", "queued", "lasting", "deleted", "gone", "expired"];
    for (node, changed) in [("node-1", "2"), ("node-2", "3")] {
        let mut store = up.store(node);
        for number in 0..SHARED_KEYS {
            let read = names.map(|name| store.get(&format!("{name}:{number}")));
            assert_eq!(json!(read), json!(["1", changed, "2", "1", null, null, null]), "{number}");
            store.set(&format!("changed:{number}"), "3");
        }
        store.sync();
        let exported = up.export();
        assert_eq!(exported.lines().count(), 4 * SHARED_KEYS);
        assert_eq!(
            exported.matches(r#""flags":7,"expires_at":4102444800000"#).count(),
            SHARED_KEYS
        );
        up.restart();
    }
}

/// Kills the first start as it begins to move the keys.
fn start_twice(options: Options, dir: TempDir) -> Up {
    let mut first = Process::spawn(&["up"], &options);
    first.wait_for_log("moving the stored keys");
    first.kill();
    Up::start_in(options, dir)
}

#[test]
fn shared_keys_get_owners_in_a_folder() {
    let dir = restore_embedded(&project_file(SHARED_FIXTURE));
    check_shared(start_twice(options(&dir), dir));
}

#[test]
fn shared_keys_get_owners_on_redis() {
    let redis = restore_redis(&project_file(SHARED_FIXTURE));
    check_shared(start_twice(redis.options(), TempDir::default()));
}

#[test]
fn one_setting_keeps_shared_keys_as_they_were() {
    let dir = restore_embedded(&project_file(SHARED_FIXTURE));
    let up = Up::start_in(options(&dir).set("cluster.replicated_key_prefixes", r#""""#), dir);
    up.process.wait_for_log("moved=0");
    up.store("node-1").set("unflushed", "x");
    assert_eq!(up.store("node-2").ask("add unflushed 0 0 1\r\nx"), "STORED");
    assert_eq!(up.store("node-2").get("changed:0").unwrap(), "2");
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
