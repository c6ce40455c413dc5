//! Measurements that the commands share, and printing as a table or as JSON.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use hdrhistogram::Histogram;
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;
use serde_json::{Map, Value};

pub trait Verdict: Serialize {
    fn passed(&self) -> bool;
}

pub fn print(report: &impl Verdict, json: bool) -> anyhow::Result<ExitCode> {
    let mut value = serde_json::to_value(report)?;
    value["passed"] = report.passed().into();
    let mut lines = Vec::new();
    match &value {
        Value::Object(fields) if !json => table(fields, "", &mut lines),
        _ => lines.push(value.to_string()),
    }
    writeln!(std::io::stdout(), "{}", lines.join("\n"))?;
    Ok(if report.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn table(fields: &Map<String, Value>, indent: &str, lines: &mut Vec<String>) {
    let deeper = format!("{indent}  ");
    for (name, value) in fields {
        let label = format!("{indent}{}", words(name));
        match value {
            Value::Object(inner) if inner.is_empty() => {}
            Value::Array(items) if items.is_empty() => {}
            Value::Object(inner) => {
                lines.push(label);
                table(inner, &deeper, lines);
            }
            Value::Array(items) if let Some(rows) = grid(items) => {
                lines.push(label);
                lines.extend(rows.iter().map(|row| format!("{deeper}{row}")));
            }
            Value::Array(items) => {
                lines.push(label);
                for item in items {
                    match item {
                        Value::Object(inner) => table(inner, &deeper, lines),
                        _ => lines.push(format!("{deeper}{}", cell(item))),
                    }
                }
            }
            _ => lines.push(format!("{label:<32} {:>12}", cell(value))),
        }
    }
}

/// Records of plain values, as columns under their names.
pub fn grid(items: &[Value]) -> Option<Vec<String>> {
    let names = items.first()?.as_object()?.keys();
    let mut rows = vec![names.map(|name| words(name)).collect::<Vec<_>>()];
    for item in items {
        let plain = |value: &Value| (!value.is_array() && !value.is_object()).then(|| cell(value));
        rows.push(item.as_object()?.values().map(plain).collect::<Option<_>>()?);
    }
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(String::len).max();
    let pad = |(column, text): (usize, &String)| format!("{text:>0$}", width(column).unwrap_or(0));
    let line = |row: &Vec<String>| row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ");
    Some(rows.iter().map(line).collect())
}

/// A key may also be a server's message, whose underscores belong to the settings that it names.
fn words(key: &str) -> String {
    match key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        true => key.replace('_', " "),
        false => key.into(),
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => text.replace(char::is_control, " "),
        Value::Null => "-".into(),
        _ => value.to_string(),
    }
}

/// `amount / per` to three decimals, if there was anything to divide by.
pub fn ratio(amount: f64, per: f64) -> Option<f64> {
    (per > 0.0).then(|| (amount / per * 1e3).round() / 1e3)
}

pub fn cpu_time(clock: ClockId) -> Duration {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default()
}

/// Percentiles in microseconds.
#[derive(Debug, Default, Serialize)]
pub struct Latency {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

/// Waits, to three significant digits.
#[derive(Debug)]
pub struct Waits(Histogram<u64>);

impl Default for Waits {
    fn default() -> Self {
        const HOUR_NANOS: u64 = 3_600_000_000_000;
        Self(Histogram::new_with_max(HOUR_NANOS, 3).expect("the bounds are constant and valid"))
    }
}

impl Waits {
    pub fn record(&mut self, wait: Duration, times: u64) {
        if times > 0 {
            self.0.saturating_record_n(u64::try_from(wait.as_nanos()).unwrap_or(u64::MAX), times);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.add(&other.0).expect("all histograms have the same bounds");
    }

    pub fn micros_at(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1e3
    }

    pub fn summary(&self) -> Latency {
        let at = |quantile| (self.micros_at(quantile) * 10.0).round() / 10.0;
        Latency { p50: at(0.5), p90: at(0.9), p99: at(0.99), p999: at(0.999), max: at(1.0) }
    }
}

/// How often each cause of failure was seen.
#[derive(Debug, Default, Serialize)]
pub struct Causes(BTreeMap<String, u64>);

impl Causes {
    const MAX_DISTINCT: usize = 12;

    pub fn add(&mut self, cause: &str, times: u64) {
        let has_room = self.0.len() < Self::MAX_DISTINCT || self.0.contains_key(cause);
        *self.0.entry(if has_room { cause } else { "other" }.into()).or_default() += times;
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(cause, &times)| self.add(cause, times));
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

/// The start of some bytes from a server, fit for a message.
pub fn excerpt(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(160)]).trim().replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_wait_in_fifty_shows_at_p99_only() {
        let mut waits = Waits::default();
        waits.record(Duration::from_micros(10), 49);
        waits.record(Duration::from_micros(100), 1);
        waits.record(Duration::from_secs(1), 0);
        let Latency { p90, p99, max, .. } = waits.summary();
        assert_eq!((p90, p99, max), (10.0, 100.0, 100.0));
    }

    #[test]
    fn causes_stay_few_and_keep_their_total() {
        let mut causes = Causes::default();
        (0..100).for_each(|number| causes.add(&number.to_string(), 2));
        assert_eq!((causes.0.len(), causes.total()), (Causes::MAX_DISTINCT + 1, 200));
    }

    #[test]
    fn records_line_up_in_columns() {
        let items = [serde_json::json!({"fault": "kill", "ok": 1234})];
        assert_eq!(grid(&items).unwrap(), ["fault    ok", " kill  1234"]);
    }

    #[test]
    fn a_table_indents_groups_and_leaves_empty_ones_out() {
        let value = serde_json::json!({"hit_rate": 0.5, "none": {}, "seen": ["a\nb"]});
        let mut lines = Vec::new();
        table(value.as_object().unwrap(), "", &mut lines);
        assert_eq!(lines, [&format!("hit rate{:>37}", 0.5), "seen", "  a b"]);
    }

    #[test]
    fn a_message_keeps_the_name_of_a_setting() {
        let value = serde_json::json!({"raise topics.max_bytes": 1});
        let mut lines = Vec::new();
        table(value.as_object().unwrap(), "", &mut lines);
        assert_eq!(lines, [format!("raise topics.max_bytes{:>23}", 1)]);
    }
}
