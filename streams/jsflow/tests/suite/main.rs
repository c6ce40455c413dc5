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
mod messages;
mod on_flink;
mod operators;
mod outputs;
mod plans;
mod runs;
mod sql;
mod warnings;
mod windows;

use std::sync::Arc;

use roost_jsflow::{Diagnostic, Task, TaskSet};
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
