//! JsFlow through its public API.
#![allow(clippy::unwrap_used)]

mod docs;
mod engine;
mod expressions;
mod files;
mod fuzz;
mod messages;
mod property;
mod reference;

use std::io::{BufRead, Cursor};
use std::sync::Arc;

use roost_jsflow::{Diagnostic, RunError, RunReport, TaskSet, run_files};
use roost_model::TopicName;
use serde_json::Value;

fn parse(text: &str) -> Result<Arc<TaskSet>, Diagnostic> {
    TaskSet::parse(&[("tasks.jsflow".into(), text.into())]).map(Arc::new)
}

fn tasks(text: &str) -> Arc<TaskSet> {
    parse(text).unwrap_or_else(|diagnostic| panic!("{diagnostic}"))
}

/// A task named `T` over the topic `in`.
fn task(window: &str, operators: &str) -> String {
    format!("register task T {{ window(\"in\", range {window}) -> {operators}; }}")
}

fn topic(name: &str) -> TopicName {
    TopicName::parse(name).unwrap()
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn run(text: &str, inputs: &[(&str, &[u8])]) -> Result<(Vec<Value>, RunReport), RunError> {
    let inputs = inputs.iter().map(|(name, bytes)| {
        let reader: Box<dyn BufRead> = Box::new(Cursor::new(bytes.to_vec()));
        (topic(name), format!("{name}.jsonl"), reader)
    });
    let mut printed = Vec::new();
    let report = run_files(&tasks(text), inputs.collect(), &mut printed)?;
    Ok((json_lines(str::from_utf8(&printed).unwrap()), report))
}
