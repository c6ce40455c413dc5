//! Features read from elsewhere, and batch features brought in.

use serde_json::{Value, json};

use crate::flows::COUNT;
use crate::support::*;

fn read(site: &impl Site, request: Value) -> Value {
    site.admin().post("/v1/features", request.to_string()).ok().json()["users"].take()
}

fn line(key: &str, value: impl Into<Value>) -> String {
    format!("{}\n", json!({ "key": key, "value": value.into() }))
}

#[test]
fn users_are_keyed_as_they_were_asked_and_bad_requests_name_their_fault() {
    let up = Up::start(Options::default());
    up.submit(COUNT);
    up.publish(
        "pings",
        json!([{"user": "ann"}, {"user": "ann"}, {"user": 7}, {"user": "josé \"x\""}]),
    );
    let keys =
        [line("{ann}:f:tier", "gold"), line("{ann}:f:id", u64::MAX), line("{ann}:cart", "tea")];
    up.admin().post("/v1/keys", keys.concat()).ok();
    let users = json!(["ann", 7, "7", 7.0, "josé \"x\"", "nobody"]);
    let (ann, one) = (json!({"id": u64::MAX, "n": 2, "tier": "gold"}), json!({"n": 1}));
    let all = json!({"ann": ann, "7": one, "7.0": one, "josé \"x\"": one, "nobody": {}});
    assert_eq!(read(&up, json!({ "users": users })), all);
    assert_eq!(up.user("ann")["features"], ann);
    let some = read(&up, json!({"users": ["ann", 7], "features": ["tier", "n", "n"]}));
    assert_eq!(some, json!({"ann": {"tier": "gold", "n": 2}, "7": {"tier": null, "n": 1}}));
    assert_eq!(read(&up, json!({"users": []})), json!({}));

    for (request, cause) in [
        (json!({"users": Vec::from_iter(0..1001)}), "up to 1000, not 1001"),
        (json!({"users": ["a"], "features": vec!["n"; 257]}), "up to 256"),
        (json!({"users": ["a", " "]}), "user 2 of `users`"),
        (json!({"users": [1.5]}), "user 1 of `users`"),
        (json!({"users": [null]}), "user 1 of `users`"),
        (json!({"users": ["a"], "features": [""]}), "a feature's name"),
        (json!({"users": ["a"], "feature": ["n"]}), "unknown field `feature`"),
        (json!({"users": "a"}), "the body must be"),
    ] {
        up.admin().post("/v1/features", request.to_string()).refused(400, cause);
    }
}

#[test]
fn a_thousand_users_are_read_after_eviction_and_a_reply_is_bounded() {
    let (_redis, up) = Up::on_redis(Options::default().set("memory", 16 << 20).set("nodes", 1));
    let (mut store, filler) = (up.store("node-1"), "1".repeat(20_000));
    for user in 0..1000 {
        store.set(&format!("{{{user}}}:f:n"), user.to_string());
        store.set(&format!("{{{user}}}:{}", if user == 0 { "f:long" } else { "page" }), &filler);
    }
    wait_until("users are evicted", || store.stat("roost_evicted_users") > 0);
    let users = Vec::from_iter(1..1000);
    let expected = Value::from_iter(users.iter().map(|it| (it.to_string(), json!({ "n": it }))));
    assert_eq!(read(&up, json!({"users": users, "features": ["n"]})), expected);
    assert_eq!(read(&up, json!({ "users": users })), expected);

    let spellings = Vec::from_iter((1..=1000).map(|zeros| format!("0.{}", "0".repeat(zeros))));
    let request = format!(r#"{{"users":[{}]}}"#, spellings.join(","));
    up.admin().post("/v1/features", request).refused(413, "ask for fewer");
}

#[test]
fn a_read_waits_for_the_next_owner_of_a_dead_nodes_users() {
    let mut cluster = Cluster::start(&["a", "b"], Options::default().set("cluster.lease", "1s"));
    let users = Vec::from_iter(0..50);
    let lines = String::from_iter(users.iter().map(|it| line(&format!("{{{it}}}:f:n"), *it)));
    cluster.admin().post("/v1/keys", lines).ok();
    cluster.kill_node("a");
    let expected = Value::from_iter(users.iter().map(|it| (it.to_string(), json!({ "n": it }))));
    assert_eq!(read(&cluster, json!({ "users": users })), expected);
}

#[test]
fn the_manuals_batch_features_are_imported_and_read() {
    let up = Up::start(Options::default());
    let block = |language| blocks("docs/http.md", "### Batch features", language).remove(0);
    let (address, roost) = (up.admin_address().to_string(), env!("CARGO_BIN_EXE_roost"));
    let script = block("sh").replace("127.0.0.1:8081", &address);
    let script = script.replace("roost import", &format!("'{roost}' import --admin {address}"));
    assert_eq!(run_shell(&script, &up.dir).success(), block("json"));
}

#[test]
fn an_import_leaves_what_tasks_write_alone() {
    let up = Up::start(Options::default());
    let top = "register task Top { window('pings', range 1 hour, every event)
        -> group by $.page into {key: $.page, value: count($)} -> tokey('top') }";
    up.submit(&format!("{COUNT}\n{top}"));
    up.publish("pings", json!({"user": "ann"}));
    // The first keys fill more than one request.
    let own = line("{bob}:f:score", "x".repeat(300_000)) + &line("topmost", 1);
    for (key, cause) in [
        ("{ann}:f:n", "task Count writes the feature \"n\""),
        ("{josé}:f:clicks_10m", "task Clicks writes the feature"),
        ("top:home", "task Top writes the key \"top:home\""),
    ] {
        let text = own.clone() + &line(key, 9);
        let fault = up.run(&["import", &up.dir.write("keys.jsonl", &text)]).failure();
        assert_contains_all(&fault, &["keys.jsonl:3: ", cause, "--skip-task-keys"]);
        up.admin().post("/v1/keys", text).refused(409, &format!("line 3: {cause}"));
    }
    let exported = up.export();
    assert!(exported.contains("{ann}:f:n") && !exported.contains("topmost"), "{exported}");

    up.publish("pings", json!({"user": "ann"}));
    let file = up.dir.write("keys.jsonl", exported + &own);
    let said = up.run(&["import", &file, "--skip-task-keys"]).stderr;
    assert_contains_all(&said, &["imported 2 keys", "skipped "]);
    assert_eq!(
        (up.feature("ann", "n"), up.store("node-1").get("topmost")),
        (json!(2), Some("1".into()))
    );
    up.run(&["flow", "remove", "Count"]).success();
    up.admin().post("/v1/keys", line("{eve}:f:n", 9)).ok();
}
