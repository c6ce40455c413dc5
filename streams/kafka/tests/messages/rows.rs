use std::collections::{BTreeMap, HashMap};

use roost_kafka::{RowWrite, RowWrites, Table};

use super::*;

type Keys = HashMap<String, String>;

fn table(user_column: Option<&str>) -> Table {
    Table { name: "t".into(), user_column: user_column.map(Into::into) }
}

fn change(op: &str, key: &str, after: &str) -> Message {
    message(key, format!(r#"{{"before":null,"after":{after},"source":{{"ts_ms":1}},"op":"{op}"}}"#))
}

/// Stores the changes, but only the writes that `is_stored` lets pass. Returns the faults.
fn apply_some(
    table: &Table,
    keys: &mut Keys,
    messages: &[Message],
    mut is_stored: impl FnMut(usize) -> bool,
) -> Vec<String> {
    let changes = messages.iter().map(|message| table.read(message, NOW_MS).unwrap());
    let RowWrites { steps, faults } = RowWrites::of(changes.collect(), keys.clone());
    for (step, writes) in steps.into_iter().enumerate() {
        for RowWrite { key, value, .. } in writes.into_iter().filter(|_| is_stored(step)) {
            match value {
                Some(value) => keys.insert(key, value),
                None => keys.remove(&key),
            };
        }
    }
    faults.into_iter().map(|(_, fault)| fault.to_string()).collect()
}

fn rows_in(keys: &Keys) -> Vec<String> {
    let rows = BTreeMap::from_iter(keys.iter().filter(|(key, _)| !key.ends_with(":roost:row")));
    rows.into_iter().map(|(key, row)| format!("{key} {row}")).collect()
}

fn rows_after(table: &Table, messages: &[Message]) -> Vec<String> {
    let mut keys = Keys::new();
    assert_eq!(apply_some(table, &mut keys, messages, |_| true), [""; 0]);
    rows_in(&keys)
}

#[test]
fn a_row_is_named_by_its_user_and_the_rest_of_its_primary_key() {
    let row = r#"{"by":"ann","n":12345678901234567890.10}"#;
    let cases = [
        (None, r#"{"id":7}"#, "t:7"),
        (None, r#"{"b":"{x} é:%","a":true}"#, "t:%7Bx%7D%20%C3%A9%3A%25:true"),
        (None, r#"{"schema":"public","payload":7}"#, "t:public:7"),
        (Some("by"), r#"{"by":"ann"}"#, "{ann}:t"),
        (Some("by"), r#"{"id":7,"by":"ann"}"#, "{ann}:t:7"),
        (Some("by"), r#"{"id":7}"#, "{ann}:t:7"),
    ];
    for (column, primary, key) in cases {
        assert_eq!(
            rows_after(&table(column), &[change("c", primary, row)]),
            [format!("{key} {row}")]
        );
    }
    let ownerless = change("c", r#"{"id":7}"#, r#"{"by":null}"#);
    assert_eq!(rows_after(&table(Some("by")), &[ownerless]), [r#"t:7 {"by":null}"#]);
}

#[test]
fn the_schema_makes_no_difference_and_each_form_of_delete_removes_the_row() {
    let with_schema = |json: &str| format!(r#"{{"schema":{{"type":"struct"}},"payload":{json}}}"#);
    let (key, value) = (r#"{"id":7}"#, r#"{"op":"r","after":{"by":"ann"}}"#);
    let document = message(key, r#"{"op":"c","after":"{\"by\": \"ann\"}"}"#);
    let deletes = ["", "null", r#"{"schema":null,"payload":null}"#, r#"{"op":"d","after":null}"#];
    for insert in [message(key, value), message(with_schema(key), with_schema(value)), document] {
        let by_user = table(Some("by"));
        assert_eq!(
            rows_after(&by_user, std::slice::from_ref(&insert)),
            [r#"{ann}:t:7 {"by":"ann"}"#]
        );
        for delete in deletes {
            assert_eq!(rows_after(&by_user, &[insert.clone(), message(key, delete)]), [""; 0]);
        }
    }
}

#[test]
fn a_column_that_was_not_sent_keeps_its_value() {
    let (key, bytes) = (r#"{"id":7}"#, format!("{:?}", b"__debezium_unavailable_value"));
    let placeholders = [
        r#""__debezium_unavailable_value""#,
        r#""X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==""#,
        r#"["__debezium_unavailable_value"]"#,
        r#""{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}""#,
        r#"["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]"#,
        &bytes,
    ];
    for placeholder in placeholders {
        let update = change("u", key, &format!(r#"{{"big":{placeholder},"n":2}}"#));
        let both = [change("c", key, r#"{"big":"old","n":1}"#), update.clone()];
        assert_eq!(rows_after(&table(None), &both), [r#"t:7 {"big":"old","n":2}"#]);

        let mut keys = Keys::new();
        assert!(
            apply_some(&table(None), &mut keys, &[update], |_| true)[0].contains("lacks `big`")
        );
        assert_eq!(rows_in(&keys), [r#"t:7 {"n":2}"#]);
    }
}

#[test]
fn a_row_that_has_grown_too_large_loses_its_key() {
    let (key, mut keys) = (r#"{"id":7}"#, Keys::new());
    let large = change("u", key, &format!(r#"{{"text":"{}"}}"#, "x".repeat(1 << 20)));
    let faults = apply_some(&table(None), &mut keys, &[change("c", key, "{}"), large], |_| true);
    assert!(faults[0].contains("1 MiB") && keys.is_empty(), "{faults:?}");
}

#[test]
fn a_row_leaves_its_user_even_if_it_has_no_usable_new_one() {
    let cases = [("{}", "no column `by`"), (r#"{"by":1.5}"#, "neither text nor an integer")];
    let (key, by_user) = (r#"{"id":7}"#, table(Some("by")));
    let first = change("c", key, r#"{"by":"ann"}"#);
    for (row, cause) in cases {
        let (mut keys, both) = (Keys::new(), [first.clone(), change("u", key, row)]);
        let faults = apply_some(&by_user, &mut keys, &both, |_| true);
        assert!(faults[0].contains(cause) && keys.is_empty(), "{faults:?}");
    }
    let blank = change("u", key, r#"{"by":""}"#);
    assert_eq!(rows_after(&by_user, &[first, blank]), [r#"t:7 {"by":""}"#]);
}

#[test]
fn a_change_that_cannot_be_kept_names_its_cause() {
    let (key, long) = (r#"{"id":7}"#, format!(r#"{{"by":1,"id":"{}"}}"#, "x".repeat(250)));
    let cases = [
        (message(key, r#"{"id":7,"by":"ann"}"#), "not flattened"),
        (message("", r#"{"op":"t"}"#), "truncated"),
        (change("m", key, "null"), "none of r, c, u and d"),
        (change("u", key, "null"), "no row"),
        (change("c", "", "{}"), "primary key"),
        (change("c", "Struct{id=7}", "{}"), "JsonConverter"),
        (change("c", &long, "{}"), "250 bytes"),
    ];
    for (message, cause) in cases {
        let fault = table(Some("by")).read(&message, NOW_MS).err().unwrap().to_string();
        assert!(fault.contains(cause), "{fault}");
    }
}

#[test]
fn replays_after_crashes_between_any_two_writes_end_at_the_table() {
    let by_user = table(Some("by"));
    for seed in 0..2000 {
        let (mut random, mut exists) = (fastrand::Rng::with_seed(seed), [false; 2]);
        let log = Vec::from_iter((0..10).map(|n| {
            let (id, user) = (random.usize(..2), random.u8(..3));
            let (key, is_new) = (format!(r#"{{"id":{id}}}"#), !exists[id]);
            exists[id] = random.u8(..5) > 0;
            let big = if is_new || random.bool() {
                &n.to_string()
            } else {
                "__debezium_unavailable_value"
            };
            let row = format!(r#"{{"big":"{big}","by":{user},"n":{n}}}"#);
            if exists[id] { change("u", &key, &row) } else { message(key, "") }
        }));
        let (mut keys, mut next) = (Keys::new(), 0);
        while next < log.len() {
            let (end, crash_in) = (random.usize(next + 1..=log.len()), random.usize(..6));
            apply_some(&by_user, &mut keys, &log[next..end], |step| {
                step < crash_in || step == crash_in && random.bool()
            });
            next = if crash_in < 3 { next } else { end };
        }
        assert_eq!(rows_in(&keys), rows_after(&by_user, &log), "seed {seed}");
    }
}
