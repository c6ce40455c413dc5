//! Creating, reading, changing and deleting topics and subscriptions.

use super::*;
use crate::workers::Workers;

fn names(bus: Bus, collection: &str) -> Vec<String> {
    let (mut names, mut token) = (Vec::new(), String::new());
    loop {
        let page = bus.get(&format!("{collection}?pageSize=2&pageToken={token}")).ok().json();
        let name = |item: &Value| item["name"].text().rsplit('/').next().unwrap().to_owned();
        names.extend(page[collection].as_array().into_iter().flatten().map(name));
        let Some(next) = page["nextPageToken"].as_str() else { return names };
        token = next.into();
    }
}

#[test]
fn topics_are_created_listed_in_pages_and_deleted_with_their_messages() {
    on_both_backends(Options::default().set("cluster.lease", "3s"), |up| {
        let bus = Bus::with(up, long_leases(json!({})));
        let terms = json!({ "labels": { "team": "<b>" }, "message_retention_duration": "600s" });
        let created = bus.call("PUT", "topics/a", terms.clone()).ok().json();
        let expected = json!({ "name": topic_name("a"), "labels": terms["labels"], "messageRetentionDuration": "600s" });
        assert_eq!(created, expected);
        error_of(bus.call("PUT", "topics/a", terms), ALREADY_EXISTS);
        up.publish("undeclared", "{}");

        up.restart();
        let bus = Bus::of(up);
        assert_eq!(bus.get("topics/a").ok().json(), expected);
        assert_eq!(names(bus, "topics"), ["a", "clicks", "impressions", "t", "undeclared"]);

        let old = bus.publish("ann", &["gone"]);
        bus.call("DELETE", "topics/t", Value::Null).ok();
        error_of(bus.get("topics/t"), NOT_FOUND);
        assert_eq!(bus.get("subscriptions/s").ok().json()["topic"], "_deleted-topic_");
        let pull = bus.call("POST", "subscriptions/s:pull", json!({ "maxMessages": 1 }));
        assert_contains(&error_of(pull, FAILED_PRECONDITION), "has lost its topic");

        bus.call("DELETE", "subscriptions/s", Value::Null).ok();
        Bus::with(up, json!({}));
        assert_ne!(bus.publish("ann", &["new"]), old);
        bus.call("POST", "subscriptions/s:seek", json!({ "time": "2000-01-01T00:00:00Z" })).ok();
        assert_eq!(texts(&bus.pull("s", 9)), ["new"]);
    });
}

#[test]
fn a_topic_that_a_task_reads_is_neither_deleted_nor_cut_short() {
    let up = Up::start(Options::default());
    let bus = Bus::of(&up);
    let task = r#"register task Hourly {
        window("views", range 1 hour, every event)
        -> group by $.user into {$.user, value: count($)} -> tofeature("views"); }"#;
    assert!(up.admin().put("/v1/tasks/Hourly", task).status() < 300);
    bus.get("topics/views").ok();
    let refusal = bus.call("DELETE", "topics/views", Value::Null);
    assert_contains(&error_of(refusal, FAILED_PRECONDITION), "the task Hourly names it");
    // A task has checkpoints, but a worker rebuilds its windows from the log.
    let query =
        "export const queries = { q: 'SELECT * FROM views[1h]' }; export function onResult() {}";
    up.deploy("w", query);
    let refusal = bus.call("PUT", "topics/views", json!({ "messageRetentionDuration": "60s" }));
    assert_contains(&error_of(refusal, FAILED_PRECONDITION), "the task w needs");
}

#[test]
fn an_update_changes_what_its_mask_names_and_loses_no_message() {
    let up = Up::start(Options::default());
    let bus = Bus::with(&up, json!({ "labels": { "a": "1" } }));
    bus.publish("", &["kept"]);
    let change = json!({ "ackDeadlineSeconds": 30, "labels": {}, "retryPolicy": { "minimumBackoff": "0.5s" } });
    let update = |mask| {
        bus.call("PATCH", "subscriptions/s", json!({ "subscription": change, "updateMask": mask }))
    };
    let updated = update("ackDeadlineSeconds,retry_policy").ok().json();
    assert_has(&updated, json!({ "ackDeadlineSeconds": 30, "labels": { "a": "1" } }));
    let backoff = json!({ "minimumBackoff": "0.500s", "maximumBackoff": "600s" });
    assert_eq!(updated["retryPolicy"], backoff);
    assert_eq!(bus.get("subscriptions/s").ok().json(), updated);
    assert_contains(&error_of(update("filter"), INVALID_ARGUMENT), "cannot change");
    assert_eq!(texts(&bus.pull("s", 9)), ["kept"]);

    bus.call("PUT", "subscriptions/copy", updated).ok();
    bus.call("POST", "subscriptions/s:detach", Value::Null).ok();
    assert_eq!(names(bus, "subscriptions"), ["copy", "s"]);
    let attached = bus.get("topics/t/subscriptions").ok().json();
    assert_eq!(attached["subscriptions"], json!(["projects/p/subscriptions/copy"]));
}

#[test]
fn a_wrong_term_is_named() {
    let up = Up::start(Options::default());
    let bus = Bus::with(&up, json!({}));
    let push = json!({ "pushEndpoint": "http://127.0.0.1:1" });
    let (outside, own) =
        (json!({ "bucket": "../up" }), json!({ "deadLetterTopic": topic_name("t") }));
    let faults = [
        (json!({ "ackDeadlineSeconds": 601 }), "`ackDeadlineSeconds` must be"),
        (json!({ "messageRetentionDuration": "2678401s" }), "to \"2678400s\""),
        (json!({ "ackDeadline": 5 }), "`ackDeadline` is not a field"),
        (json!({ "pushConfig": { "pushEndpoint": "ftp://a" } }), "`pushConfig.pushEndpoint` must"),
        (json!({ "pushConfig": push, "enableExactlyOnceDelivery": true }), "exactly once"),
        (json!({ "cloudStorageConfig": outside }), "`cloudStorageConfig.bucket` must"),
        (json!({ "deadLetterPolicy": own }), "subscription's own"),
    ];
    for (terms, cause) in faults {
        assert_contains(&error_of(bus.subscribe("x", "t", terms), INVALID_ARGUMENT), cause);
    }
    error_of(bus.subscribe("a%22b", "t", json!({})), INVALID_ARGUMENT);
    error_of(bus.subscribe("x", "none", json!({})), NOT_FOUND);
    error_of(bus.subscribe("s", "t", json!({})), ALREADY_EXISTS);
    let ack = bus.call("POST", "subscriptions/s:acknowledge", json!({ "ackIds": ["mine"] }));
    assert_contains(&error_of(ack, INVALID_ARGUMENT), "`ackIds[0]`");
    assert_eq!(names(bus, "subscriptions"), ["s"]);
}

#[test]
fn what_is_unsupported_says_so_and_the_manual_lists_it() {
    let (up, manual) = (Up::start(Options::default()), include_str!("../../../docs/topics.md"));
    let bus = Bus::with(&up, json!({}));
    let listed = manual.split_once("## What is not supported").unwrap().1;
    let check = |name: &str, reply: Message| {
        assert_contains(&error_of(reply, (501, "UNIMPLEMENTED")), "Roost does not support");
        assert_contains(listed, name);
    };
    for verb in ["getIamPolicy", "setIamPolicy", "testIamPermissions", "streamingPull"] {
        check(verb, bus.call("POST", &format!("subscriptions/s:{verb}"), json!({})));
    }
    check("schemas", bus.get("schemas"));
    let something = json!({ "some": "thing" });
    let settings = ["kmsKeyName", "schemaSettings", "ingestionDataSourceSettings"];
    for field in settings.into_iter().chain(["messageStoragePolicy", "tags"]) {
        check(field, bus.call("PUT", "topics/x", json!({ field: something })));
    }
    for field in ["bigqueryConfig", "bigtableConfig", "messageTransforms"] {
        check(field, bus.subscribe("x", "t", json!({ field: something })));
    }
    let nested = [
        ("expirationPolicy", "ttl"),
        ("pushConfig", "oidcToken"),
        ("cloudStorageConfig", "avroConfig"),
        ("cloudStorageConfig", "filenameDatetimeFormat"),
        ("cloudStorageConfig", "serviceAccountEmail"),
    ];
    for (outer, field) in nested {
        check(field, bus.subscribe("x", "t", json!({ outer: { field: something } })));
    }
    error_of(bus.get("queues"), NOT_FOUND);
}
