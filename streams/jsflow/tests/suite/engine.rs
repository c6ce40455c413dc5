use roost_jsflow::{Engine, Expression, Output, TaskSet};
use serde_json::json;

use crate::live::Live;

pub const LATE: &str = "window at line 1: the event came after its windows had closed";
pub const EARLY: &str = "window at line 1: the event is dated more than an hour ahead";
const COUNT: &str = "group by u = $.user into {user: u, value: count($)} -> tofeature('f')";

#[test]
fn the_api_crosses_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(TaskSet, Expression, Engine)>();
    assert_eq!(Live::new("1 s", COUNT).engines[0].next_due(), None);
}

#[test]
fn every_event_features_change_at_once_and_on_expiry() {
    let mut engine = Live::new("100 ms, every event", COUNT);
    assert_eq!(engine.push(10, json!({"user": "a"})), "a=1 until 110");
    assert_eq!(engine.push(50, json!({"user": "a"})), "a=2 until 150");
    assert_eq!((engine.advance(109), engine.engines[0].next_due()), (String::new(), Some(110)));
    assert_eq!(engine.advance(110), "a=1 until 150");
    assert_eq!(engine.push(0, json!({"user": "a", "ts": 10})), LATE, "time does not go back");
    assert_eq!(engine.advance(150), "a removed");
}

#[test]
fn an_interval_feature_outlasts_the_firing_that_renews_it() {
    let mut engine = Live::new("10 ms, 10 ms", COUNT);
    assert_eq!(engine.push(1, json!({"user": "a"})), "");
    assert_eq!(engine.advance(10), "a=1 until 30");
    assert_eq!(engine.push(15, json!({"user": "a"})), "");
    assert_eq!(engine.push(16, json!({"user": "a", "ts": 9_000_000})), EARLY);
    assert_eq!(engine.advance(20), "a=1 until 40");
    assert_eq!(engine.advance(30), "a removed");
}

#[test]
fn an_event_far_ahead_waits_and_one_a_minute_ahead_counts() {
    let mut engine = Live::new("1 second, every event", COUNT);
    assert_eq!(engine.push(0, json!({"user": "a", "ts": 60_001})), "");
    assert_eq!(engine.push(0, json!({"user": "b", "ts": 60_000})), "b=1 until 61000");
    assert_eq!(engine.push(0, json!({"user": "a"})), "a=1 until 1000");
    assert_eq!(engine.advance(60_000), "a removed");
    assert_eq!(engine.advance(60_001), "a=1 until 61001");
}

#[test]
fn empty_windows_are_skipped() {
    let mut engine = Live::new("2 ms, 1 ms", "transform $.n -> tostream");
    engine.push(0, json!({"n": 6}));
    assert_eq!(engine.push(200_000_000_000_000, json!({"n": 7})), "6 at 1; 6 at 2");
    assert_eq!(engine.advance(i64::MAX), "7 at 200000000000001; 7 at 200000000000002");
}

#[test]
fn a_number_and_its_digits_are_one_user_and_one_entry() {
    let mut engine = Live::new(
        "1 second, every event",
        "transform {who: $.user, $.c} -> group by $.who, $.c into {user: $.who, key: $.c, value: [$.c, count($)]} -> tofeature('f')",
    );
    assert_eq!(engine.push(0, json!({"user": 42, "c": 7})), r#"42={"7":[7,1]} until 1000"#);
    assert_eq!(engine.push(1, json!({"user": "42", "c": "7"})), r#"42={"7":[7,2]} until 1001"#);
    assert_eq!(engine.advance(1000), r#"42={"7":["7",1]} until 1001"#);
}

#[test]
fn unsafe_users_and_keys_stay_text() {
    let mut engine = Live::new("1 second, every event", "tofeature('f')");
    let shown = engine.push(0, json!({"user": "a}\r\n", "key": "\"}", "value": 1}));
    assert!(shown.starts_with("h-") && shown.ends_with(r#"={"\"}":1} until 1000"#), "{shown}");
}

#[test]
fn equal_values_are_one_key() {
    let mut engine = Live::new("10 ms", "group by $.k into [$.k, count($)] -> tostream");
    let keys = json!([1.0, 1, "1", null, {"a": 1, "b": 2}, {"b": 2.0, "a": 1}]);
    for key in keys.as_array().unwrap() {
        engine.push(0, json!({"k": key}));
    }
    engine.push(0, json!({}));
    let groups = r#"[1,2] at 10; ["1",1] at 10; [null,2] at 10; [{"a":1,"b":2},2] at 10"#;
    assert_eq!(engine.advance(10), groups);
}

#[test]
fn a_failing_record_is_set_aside_without_its_values() {
    let operators = "filter 1 / $.d > 0\n -> group by $.user into {$.user, value: sum($.n)}\n -> tofeature('f')";
    let mut engine = Live::new("10 ms, every event", operators);
    assert_eq!(engine.push(0, json!({"d": 0})), "filter at line 1: division by zero");
    let event = |n| json!({"user": "a", "d": 1, "n": n});
    let no_number = "group at line 2: `sum` and `avg` need numbers, not a string";
    assert_eq!(engine.push(0, event(json!("secret"))), no_number);
    assert!(engine.push(0, json!({"d": 1})).starts_with("tofeature at line 3: `user` must be"));
    assert_eq!(engine.push(0, event(json!(i64::MAX))), format!("a={} until 10", i64::MAX));
    let overflow = "a removed; group at line 2: overflow: the result does not fit in 64 bits";
    assert_eq!(engine.push(5, event(json!(1))), overflow);
    assert_eq!(engine.advance(10), "a=1 until 15");
}

#[test]
fn records_cannot_grow_without_bound() {
    let grown = |step: &str| {
        let operators = format!("{}tostream", format!("transform {step} -> ").repeat(70));
        Live::new("1 s, every event", &operators).push(0, json!({"text": "x".repeat(1000)}))
    };
    assert!(grown("[$, $]").contains("larger than"));
    assert!(grown("[$]").contains("nests deeper"));
}

#[test]
fn ids_repeat_in_a_replay_and_differ_between_scopes_and_rows() {
    let ids = |output: Output| match output {
        Output::Records { sink, firing, rows } => {
            let ids = rows.iter().flat_map(|row| ["a", "b"].map(|it| firing.id_of(it, sink, row)));
            Vec::from_iter(ids).join("; ")
        }
        other => panic!("{other:?}"),
    };
    let mut engine = Live::new("2 events, 1 event", "expand [1, 1] -> tostream");
    engine.push(0, json!({}));
    let [first, replayed] = engine.push_showing(0, "{}", ids);
    assert_eq!(first, replayed);
    assert_eq!(std::collections::BTreeSet::from_iter(first.split("; ")).len(), 8);
}
