use std::sync::Arc;

use roost_jsflow::{Engine, Expression, Output, TaskSet};
use roost_model::Event;
use serde_json::{Value, json};

use crate::{task, tasks, topic};

const COUNT: &str = "group by u = $.user into {user: u, value: count($)} -> tofeature('f')";

struct Driver(Engine);

impl Driver {
    fn new(window: &str, operators: &str) -> Self {
        Self(Engine::new(tasks(&task(window, operators))))
    }

    fn outputs(&mut self, now: i64, record: Value) -> Vec<Output> {
        let event = Event::from_json(&record.to_string(), None, now as u64).unwrap();
        let mut outputs = Vec::new();
        self.0.push(&topic("in"), 0, &event, now, &mut outputs);
        outputs
    }

    fn push(&mut self, now: i64, record: Value) -> String {
        show(self.outputs(now, record))
    }

    fn advance(&mut self, now: i64) -> String {
        let mut outputs = Vec::new();
        self.0.advance(now, &mut outputs);
        show(outputs)
    }
}

fn show(outputs: Vec<Output>) -> String {
    let lines = outputs.into_iter().map(|output| match output {
        Output::Feature { user, value: Some(value), expires_at, .. } => {
            format!("{user}={value} until {expires_at}")
        }
        Output::Feature { user, .. } => format!("{user} removed"),
        Output::Record { window_end, record, .. } => format!("{record} at {window_end}"),
        Output::Failed { reason, .. } => reason,
    });
    Vec::from_iter(lines).join("; ")
}

#[test]
fn the_api_crosses_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(TaskSet, Expression, Engine)>();
    assert_eq!(Engine::new(Arc::default()).next_due(), None);
}

#[test]
fn every_event_features_change_at_once_and_on_expiry() {
    let mut engine = Driver::new("100 ms, every event", COUNT);
    assert_eq!(engine.push(10, json!({"user": "a"})), "a=1 until 110");
    assert_eq!(engine.push(50, json!({"user": "a"})), "a=2 until 150");
    assert_eq!((engine.advance(109), engine.0.next_due()), (String::new(), Some(110)));
    assert_eq!(engine.advance(110), "a=1 until 150");
    assert_eq!(engine.push(0, json!({"user": "a", "ts": 10})), "", "time does not go back");
    assert_eq!(engine.advance(150), "a removed");
}

#[test]
fn a_waiting_event_keeps_an_interval_feature_from_lapsing_at_the_firing() {
    let mut engine = Driver::new("10 ms, 10 ms", COUNT);
    assert_eq!(engine.push(1, json!({"user": "a"})), "");
    assert_eq!(engine.advance(10), "a=1 until 20");
    assert_eq!(engine.push(15, json!({"user": "a"})), "a=1 until 30");
    assert_eq!(engine.push(16, json!({"user": "a", "ts": 9_000_000})), "");
    assert_eq!(engine.advance(20), "");
    assert_eq!(engine.advance(30), "a removed");
}

#[test]
fn an_event_far_ahead_waits_and_one_a_minute_ahead_counts() {
    let mut engine = Driver::new("1 second, every event", COUNT);
    assert_eq!(engine.push(0, json!({"user": "a", "ts": 60_001})), "");
    assert_eq!(engine.push(0, json!({"user": "b", "ts": 60_000})), "b=1 until 61000");
    assert_eq!(engine.push(0, json!({"user": "a"})), "a=1 until 1000");
    assert_eq!(engine.advance(60_001), "a=1 until 61001");
}

#[test]
fn empty_windows_are_skipped() {
    let mut engine = Driver::new("2 ms, 1 ms", "transform $.n -> tostream");
    engine.push(0, json!({"n": 7, "ts": 200_000_000_000_000i64}));
    assert_eq!(engine.advance(i64::MAX), "7 at 200000000000001; 7 at 200000000000002");
}

#[test]
fn a_number_and_its_digits_are_one_user_and_one_entry() {
    let mut engine = Driver::new(
        "1 second, every event",
        "transform {who: $.user, $.c} -> group by $.who, $.c into {user: $.who, key: $.c, value: [$.c, count($)]} -> tofeature('f')",
    );
    assert_eq!(engine.push(0, json!({"user": 42, "c": 7})), r#"42={"7":[7,1]} until 1000"#);
    assert_eq!(engine.push(1, json!({"user": "42", "c": "7"})), r#"42={"7":[7,2]} until 1001"#);
    assert_eq!(engine.advance(1000), r#"42={"7":["7",1]} until 1001"#);
}

#[test]
fn unsafe_users_and_keys_stay_text() {
    let mut engine = Driver::new("1 second, every event", "tofeature('f')");
    let shown = engine.push(0, json!({"user": "a}\r\n", "key": "\"}", "value": 1}));
    assert!(shown.starts_with("h-") && shown.ends_with(r#"={"\"}":1} until 1000"#), "{shown}");
}

#[test]
fn equal_values_are_one_key() {
    let mut engine = Driver::new("10 ms", "group by $.k into [$.k, count($)] -> tostream");
    for key in json!([1.0, 1, "1", null, {"a": 1, "b": 2}, {"b": 2.0, "a": 1}]).as_array().unwrap()
    {
        engine.push(0, json!({"k": key}));
    }
    engine.push(0, json!({}));
    assert_eq!(
        engine.advance(10),
        r#"[1,2] at 10; ["1",1] at 10; [null,2] at 10; [{"a":1,"b":2},2] at 10"#
    );
}

#[test]
fn a_failing_record_is_set_aside_without_its_values() {
    let operators = "filter 1 / $.d > 0\n -> group by $.user into {$.user, value: sum($.n)}\n -> tofeature('f')";
    let mut engine = Driver::new("10 ms, every event", operators);
    assert_eq!(engine.push(0, json!({"d": 0})), "filter at line 1: division by zero");
    assert_eq!(
        engine.push(0, json!({"user": "a", "d": 1, "n": "secret"})),
        "group at line 2: `sum` and `avg` need numbers, not a string"
    );
    assert!(engine.push(0, json!({"d": 1})).starts_with("tofeature at line 3: `user` must be"));
    assert_eq!(
        engine.push(0, json!({"user": "a", "d": 1, "n": i64::MAX})),
        format!("a={} until 10", i64::MAX)
    );
    assert_eq!(
        engine.push(5, json!({"user": "a", "d": 1, "n": 1})),
        "group at line 2: overflow: the result does not fit in 64 bits; a removed"
    );
    assert_eq!(engine.advance(10), "a=1 until 15");
}

#[test]
fn records_cannot_grow_without_bound() {
    let grown = |step: &str| {
        let operators = format!("{}tostream", format!("transform {step} -> ").repeat(70));
        Driver::new("1 s, every event", &operators).push(0, json!({"text": "x".repeat(1000)}))
    };
    assert!(grown("[$, $]").contains("larger than"));
    assert!(grown("[$]").contains("nests deeper"));
}

#[test]
fn ids_differ_between_partitions_that_use_the_same_offset() {
    let id_for = |user| match Driver::new("1 s, every event", "transform {n: 1} -> tostream")
        .outputs(0, json!({"user": user}))
        .pop()
    {
        Some(Output::Record { id, user: None, .. }) => id,
        other => panic!("{other:?}"),
    };
    assert_eq!(id_for("a"), id_for("a"));
    assert_ne!(id_for("a"), id_for("b"));
}
