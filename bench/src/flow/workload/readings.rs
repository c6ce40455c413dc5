//! Reads features from a node's socket, and compares them with what the events give.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tokio::net::UnixStream;

use super::features::Feature;
use super::history::{History, now_ms};
use crate::memcached;

/// Their replies stay within what [`memcached::ask`] reads.
const KEYS_IN_A_GET: usize = 100;
/// Events leave their windows during a read, and a task on one node follows the log.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(10);

/// One feature of one user, item or site, as it was read.
pub struct Reading {
    pub feature: &'static Feature,
    pub number: usize,
    pub at_ms: i64,
    pub value: Value,
}

impl Reading {
    /// Lists the features, not yet read, of those who have these numbers.
    pub fn of(features: &'static [Feature], numbers: impl Iterator<Item = usize>) -> Vec<Self> {
        let unread = |number| {
            features.iter().map(move |feature| Self {
                feature,
                number,
                at_ms: 0,
                value: Value::Null,
            })
        };
        numbers.flat_map(unread).collect()
    }

    pub fn of_all(features: &'static [Feature], history: &History) -> Vec<Self> {
        let all = |alone: &'static [Feature]| Self::of(alone, 0..history.count(alone[0].entity));
        features.chunks(1).flat_map(all).collect()
    }

    pub fn check(&self, history: &History) -> Result<()> {
        let Self { feature, number, at_ms, value } = self;
        match feature.expected(history, *number, *at_ms) {
            expected if expected.admits(value) => Ok(()),
            expected => {
                bail!("at {at_ms}, {} is {value} and not {expected:?}", feature.key(*number))
            }
        }
    }
}

/// Reads each, and again while it is wrong. It fails if any stays wrong.
pub async fn read_until_right(
    socket: &str,
    history: &History,
    readings: &mut [Reading],
) -> Result<()> {
    let mut stream = memcached::connect(socket).await?;
    let (mut pending, mut first_pass_ended) = (Vec::from_iter(readings), None);
    loop {
        let (mut wrong, mut cause) = (Vec::new(), None);
        while !pending.is_empty() {
            let some = pending.split_off(pending.len().saturating_sub(KEYS_IN_A_GET));
            let keys = Vec::from_iter(some.iter().map(|it| it.feature.key(it.number)));
            let (mut values, at_ms) = (get(&mut stream, &keys).await?, now_ms());
            for (reading, key) in some.into_iter().zip(&keys) {
                (reading.value, reading.at_ms) = (values.remove(key).unwrap_or_default(), at_ms);
                if let Err(error) = reading.check(history) {
                    cause = Some(error);
                    wrong.push(reading);
                }
            }
        }
        let Some(cause) = cause else { return Ok(()) };
        if first_pass_ended.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return Err(cause.context(format!("{} values stay wrong", wrong.len())));
        }
        pending = wrong;
        tokio::time::sleep(PAUSE).await;
    }
}

/// Returns the JSON of each key that is present.
pub async fn get(stream: &mut UnixStream, keys: &[String]) -> Result<HashMap<String, Value>> {
    let lines = memcached::ask(stream, &format!("get {}\r\n", keys.join(" ")), "END").await?;
    let item = |lines: &[String]| {
        let key = lines[0].strip_prefix("VALUE ")?.split(' ').next()?;
        Some((key.to_owned(), serde_json::from_str(lines.get(1)?).ok()?))
    };
    lines.chunks(2).map(|it| item(it).with_context(|| format!("cannot read {it:?}"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::workload::features::{COMPACT_FEATURES, Expected, RATES, USER_FEATURES};
    use crate::flow::workload::history::Shape;

    #[test]
    fn a_wrong_or_absent_value_of_each_feature_is_caught() {
        let history = History::new(Shape::SMALL);
        for features in [&USER_FEATURES[..], &RATES, &COMPACT_FEATURES] {
            for mut reading in Reading::of(features, 0..1) {
                let own = history.events_of(reading.feature.entity, 0);
                reading.at_ms = own.last().unwrap().ts;
                let (right, wrong) = match reading.feature.expected(&history, 0, reading.at_ms) {
                    Expected::Exactly(value) => (value, Value::from(-1)),
                    Expected::Between(low, high) => {
                        (low.into(), (low * 1.1 + 1.0).max(high + 1.0).into())
                    }
                };
                let verdicts = [right, wrong, Value::Null].map(|value| {
                    reading.value = value;
                    reading.check(&history).is_ok()
                });
                assert_eq!(verdicts, [true, false, false], "{}", reading.feature.name);
            }
        }
    }
}
