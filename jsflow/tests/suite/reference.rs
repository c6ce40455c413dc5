//! Programs with their meaning written out in plain Rust, computed afresh from the whole log.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub struct Logged {
    pub received: i64,
    pub time: i64,
    pub record: Value,
}

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub range: i64,
    pub interval: Option<i64>,
}

impl Window {
    /// The events that count at `now`, by time and then arrival.
    pub fn contents(self, log: &[Logged], now: i64) -> Vec<Row> {
        let counts = |event: &Logged| match self.interval {
            Some(interval) => {
                let end = now - now.rem_euclid(interval);
                event.received < end && (end - self.range..end).contains(&event.time)
            }
            None => {
                let started = event.time <= event.received + 60_000 || event.time <= now;
                started && now < event.time + self.range
            }
        };
        let rows = log.iter().enumerate().filter(|(_, event)| counts(event));
        let mut rows = Vec::from_iter(rows.map(|(index, event)| Row {
            events: vec![(event.time, index)],
            record: event.record.clone(),
        }));
        rows.sort_by_key(|row| row.events[0]);
        rows
    }
}

#[derive(Clone)]
pub struct Row {
    /// The time and log index of each event behind it, in order.
    pub events: Vec<(i64, usize)>,
    pub record: Value,
}

pub struct Program {
    pub operators: &'static str,
    pub meaning: fn(Vec<Row>) -> Vec<Row>,
}

pub const PROGRAMS: [Program; 5] = [
    Program {
        operators: "filter $.n > 0 -> transform {$.user, value: $.n}",
        meaning: |mut rows| {
            rows.retain(|row| row.record["n"].as_f64().is_some_and(|n| n > 0.0));
            for row in &mut rows {
                row.record = json!({"user": row.record["user"], "value": row.record["n"]});
            }
            rows
        },
    },
    Program {
        operators: "group by $.user into {$.user, value: [count($), count($.n), sum($[*].n), avg($.n), min($.n), max($.n), $.id]}",
        meaning: |rows| {
            group(rows, &["user"], |all| {
                let numbers = numbers(all, "n");
                let (sum, avg) = sum_and_avg(&numbers);
                let (min, max) = (numbers.first(), numbers.last());
                let value = json!([all.len(), numbers.len(), sum, avg, min, max, all[0]["id"]]);
                json!({"user": all[0]["user"], "value": value})
            })
        },
    },
    Program {
        operators: "group by u = $.user, k = $.k into {user: u, key: k, value: max($.n)}",
        meaning: |rows| {
            group(
                rows,
                &["user", "k"],
                |all| json!({"user": all[0]["user"], "key": all[0]["k"], "value": numbers(all, "n").last()}),
            )
        },
    },
    Program {
        operators: "group by $.user, $.k into {$.user, value: [$.k, count($)]}",
        meaning: |rows| {
            group(
                rows,
                &["user", "k"],
                |all| json!({"user": all[0]["user"], "value": [all[0]["k"], all.len()]}),
            )
        },
    },
    Program {
        operators: "group by $.user, $.k into {$.user, $.id, n: count($)} -> filter $.n != 3
            -> group by $.user, $.n into {$.user, key: $.n, value: [count($), $.id]}",
        meaning: |rows| {
            let mut rows = group(
                rows,
                &["user", "k"],
                |all| json!({"user": all[0]["user"], "id": all[0]["id"], "n": all.len()}),
            );
            rows.retain(|row| row.record["n"] != 3);
            group(
                rows,
                &["user", "n"],
                |all| json!({"user": all[0]["user"], "key": all[0]["n"], "value": [all.len(), all[0]["id"]]}),
            )
        },
    },
];

fn group(rows: Vec<Row>, keys: &[&str], into: fn(&[Value]) -> Value) -> Vec<Row> {
    let mut groups = BTreeMap::<Vec<String>, Vec<Row>>::new();
    for row in rows {
        groups
            .entry(keys.iter().map(|key| row.record[key].to_string()).collect())
            .or_default()
            .push(row);
    }
    let mut result = Vec::from_iter(groups.into_values().map(|members| {
        let mut events = Vec::from_iter(members.iter().flat_map(|row| row.events.clone()));
        events.sort();
        Row { events, record: into(&Vec::from_iter(members.into_iter().map(|row| row.record))) }
    }));
    result.sort_by_key(|row| row.events[0]);
    result
}

/// In rising order.
fn numbers(records: &[Value], field: &str) -> Vec<Value> {
    let mut numbers =
        Vec::from_iter(records.iter().map(|record| record[field].clone()).filter(Value::is_number));
    numbers.sort_by_key(fixed_point);
    numbers
}

const SCALE: f64 = (1u64 << 56) as f64;

/// Exact for the numbers that the test draws.
fn fixed_point(number: &Value) -> i128 {
    (number.as_f64().unwrap() * SCALE) as i128
}

fn sum_and_avg(numbers: &[Value]) -> (Value, Value) {
    if numbers.is_empty() {
        return (Value::Null, Value::Null);
    }
    let sum = numbers.iter().map(fixed_point).sum::<i128>() as f64 / SCALE;
    let integers = numbers.iter().all(Value::is_i64);
    let typed = |x: f64| if integers && x.fract() == 0.0 { json!(x as i64) } else { json!(x) };
    (typed(sum), typed(sum / numbers.len() as f64))
}

/// Each user's feature. The row with the latest event wins.
pub fn features(mut rows: Vec<Row>) -> BTreeMap<String, Value> {
    rows.sort_by_key(|row| row.events.last().copied());
    let mut features = BTreeMap::<String, Value>::new();
    for Row { record, .. } in rows {
        let feature = features.entry(record["user"].as_str().unwrap().into()).or_default();
        match record.get("key") {
            Some(key) => feature[key.to_string()] = record["value"].clone(),
            None => *feature = record["value"].clone(),
        }
    }
    features
}
