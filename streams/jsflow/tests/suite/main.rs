//! JsFlow through its public API.
#![allow(clippy::unwrap_used)]

mod choice;
mod definitions;
mod docs;
mod engine;
mod event_time;
mod expressions;
mod files;
#[path = "../common/flink.rs"]
mod flink;
mod functions;
mod fuzz;
mod limits;
mod live;
mod long_windows;
mod messages;
mod on_flink;
mod operators;
mod outputs;
mod plans;
mod runs;
mod shapes;
mod sql;
mod warnings;
mod windows;

use std::sync::Arc;

use roost_jsflow::{Choice, Diagnostic, Estimate, Measures, Mode, Task, TaskSet, explain};
use roost_model::TopicName;

fn parse(text: &str) -> Result<TaskSet, Diagnostic> {
    TaskSet::parse(&[("tasks.jsflow".into(), text.into())])
}

#[track_caller]
fn tasks(text: &str) -> TaskSet {
    parse(text).unwrap_or_else(|diagnostic| panic!("{diagnostic}"))
}

#[track_caller]
fn first_task(text: &str) -> Arc<Task> {
    Arc::clone(&tasks(text).tasks()[0])
}

/// A task named `T` over the topic `in`.
fn task(window: &str, operators: &str) -> String {
    let range = if window.starts_with("session") { "" } else { "range " };
    format!("register task T {{ window(\"in\", {range}{window}) -> {operators}; }}")
}

fn topic(name: &str) -> TopicName {
    TopicName::parse(name).unwrap()
}

/// Reads a table of cases, with a row on each line and `|` between its cells.
fn table<const COLUMNS: usize>(text: &str) -> impl Iterator<Item = [&str; COLUMNS]> {
    let cells = |line| Vec::from_iter(str::split(line, '|').map(str::trim));
    text.trim().lines().map(move |line| cells(line).try_into().unwrap())
}

fn explain_as_batch(task: &Task, measures: &Measures, threads: usize) -> String {
    let choice = Choice { mode: Mode::Batch, reason: "a test says so".into() };
    explain(task, &Estimate::of(task, measures, threads), &choice, measures)
}
