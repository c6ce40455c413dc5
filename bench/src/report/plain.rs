//! Prints a report as an indented table or as JSON.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};

pub trait Verdict: Serialize {
    fn passed(&self) -> bool;

    fn exit_code(&self) -> ExitCode {
        if self.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

pub fn print(report: &impl Verdict, json: bool) -> Result<ExitCode> {
    let mut value = serde_json::to_value(report)?;
    value["passed"] = report.passed().into();
    let mut lines = Vec::new();
    match &value {
        Value::Object(fields) if !json => table(fields, "", &mut lines),
        _ => lines.push(value.to_string()),
    }
    writeln!(std::io::stdout(), "{}", lines.join("\n"))?;
    Ok(report.exit_code())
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

/// Lays records out as columns under their names, unless one of their values is nested.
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

/// Turns a field's name into words. A server's message stays, as its underscores name settings.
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

#[cfg(test)]
mod tests {
    use super::*;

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
