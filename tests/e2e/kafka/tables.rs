//! Debezium's change events, which keep a table's rows as keys.

use super::*;

/// A change as PostgreSQL's connector sends it by default, where `before` has no row.
fn change(op: &str, id: u64, after: Value) -> Record {
    let source = json!({ "connector": "postgresql", "schema": "public", "ts_ms": now_ms() });
    let payload = json!({ "before": null, "after": after, "source": source, "op": op });
    let with_schema = |payload| json!({ "schema": { "type": "struct" }, "payload": payload });
    record(&with_schema(json!({ "id": id })).to_string(), with_schema(payload))
}

#[track_caller]
fn await_row(site: &impl Site, node: &str, key: &str, row: &Value) {
    wait_until(&format!("{key} is {row}"), || {
        let stored = site.store(node).try_get(key).map(|it| it.unwrap_or(b"null".into()));
        stored.is_ok_and(|json| serde_json::from_slice::<Value>(&json).unwrap() == *row)
    });
}

#[test]
fn a_row_follows_its_user_through_updates_a_crash_and_its_delete() {
    let broker = Broker::start(2);
    let mut up = Up::start(broker.options("?format=debezium&user=owner"));
    let row = |owner: &str, text: &str| json!({ "id": 1, "owner": owner, "text": text });
    broker
        .send([change("r", 1, row("ann", "long")), change("c", 2, json!({ "id": 2, "owner": 7 }))]);
    await_row(&up, "node-1", "{ann}:t:1", &row("ann", "long"));
    await_row(&up, "node-2", "{7}:t:2", &json!({ "id": 2, "owner": 7 }));
    assert_contains(&up.user("ann").to_string(), "{ann}:t:1");

    up.restart();
    broker.send([change("u", 1, row("bob", "__debezium_unavailable_value"))]);
    await_row(&up, "node-1", "{bob}:t:1", &row("bob", "long"));
    await_row(&up, "node-1", "{ann}:t:1", &Value::Null);
    broker.send([change("d", 1, Value::Null), Record::tombstone("in", r#"{"id":2}"#)]);
    for key in ["{bob}:t:1", "{7}:t:2"] {
        await_row(&up, "node-2", key, &Value::Null);
    }
    wait_until("no key is left", || up.export().is_empty());
    assert_eq!(up.topic("set-aside"), [Value::Null; 0]);
}

#[test]
fn rows_without_a_user_are_plain_or_replicated_keys() {
    let broker = Broker::start(1);
    broker.send([change("r", 1, json!({ "price": 5 })), record("", json!({ "op": "t" }))]);
    for prefixes in ["", "t:"] {
        let options = broker.options("?format=debezium");
        let up = Up::start(options.set("cluster.replicated_key_prefixes", prefixes));
        for node in ["node-1", "node-2"] {
            await_row(&up, node, "t:1", &json!({ "price": 5 }));
        }
        assert_contains(&await_notes(&up, 1)[0], "offset 1: the table was truncated");
    }
}

#[test]
fn a_change_from_before_an_erasure_does_not_bring_the_row_back() {
    let broker = Broker::start(1);
    let up = Up::start(broker.options("?format=debezium&user=id"));
    let early = change("c", 1, json!({ "n": "early" }));
    up.erase("1");
    broker.send([early, change("c", 2, json!({}))]);
    await_row(&up, "node-1", "{2}:t", &json!({}));
    wait_until("both are done", || total(&up, "roost_source_ingested_total") == 2);
    assert_eq!(up.store("node-1").get("{1}:t"), None);
    broker.send([change("u", 1, json!({ "n": "later" }))]);
    await_row(&up, "node-1", "{1}:t", &json!({ "n": "later" }));
}

#[test]
fn an_erasure_reaches_a_users_notes_and_no_earlier_message_names_them_again() {
    let broker = Broker::start(1);
    let up = Up::start(broker.options("?format=debezium&user=owner"));
    let row = json!({ "owner": "eve", "text": "__debezium_unavailable_value" });
    let keyless = change("c", 1, row.clone()).without_key();
    let flattened = record(r#"{"id":2}"#, &row).timestamp(now_ms());
    let early = [keyless, flattened, change("u", 3, row)];
    broker.send(early.clone());
    await_notes(&up, 3);
    up.erase("eve");
    broker
        .send(early.into_iter().chain([change("d", 3, Value::Null), change("u", 4, Value::Null)]));
    assert_contains(&await_notes(&up, 1).concat(), "offset 7");
    assert_eq!((up.topic("set-aside").len(), up.export()), (1, String::new()));
}

#[test]
fn the_keys_equal_the_table_after_nodes_are_killed_among_its_changes() {
    let (broker, mut random) = (Broker::start(4), fastrand::Rng::with_seed(1));
    let options = broker.options("?format=debezium&user=owner").set("cluster.lease", "1500ms");
    let mut cluster = Cluster::start(&["a", "b"], options);
    let mut table = std::collections::BTreeMap::new();
    for victim in ["a", "b"] {
        broker.send((0..3000).map(|n| {
            let (id, owner) = (random.u64(..200), format!("u{}", random.u8(..20)));
            if random.u8(..5) == 0 {
                table.remove(&id);
                return change("d", id, Value::Null);
            }
            let row = json!({ "n": n, "owner": owner });
            table.insert(id, (format!("{{{owner}}}:t:{id}"), row.to_string()));
            change("u", id, row)
        }));
        cluster.restart_node(victim);
        cluster.wait_settled();
    }
    let mut wanted = Vec::from_iter(table.into_values());
    wanted.sort();
    wait_until("the keys equal the table", || {
        let lines = json_lines(&cluster.export());
        let pairs =
            lines.iter().map(|it| (it["key"].text().to_owned(), it["value"].text().to_owned()));
        let mut rows = Vec::from_iter(pairs.filter(|(key, _)| !key.ends_with(":roost:row")));
        rows.sort();
        rows == wanted
    });
}
