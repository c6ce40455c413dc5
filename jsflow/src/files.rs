//! `roost flow run`: tasks over files of events, by event time.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use roost_model::limits::MAX_EVENT_BYTES;
use roost_model::{Event, EventError, TopicName};
use serde_json::{Value, json};

use crate::{Engine, Output, TaskSet};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunReport {
    /// For each task that set records aside: its name, the first reason, and how many.
    pub failed: Vec<(String, String, u64)>,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("task {task} reads the topic {topic}, which has no input; add --input {topic}=FILE")]
    NoInput { task: String, topic: TopicName },
    #[error("no task reads the topic {topic}, given for {file}")]
    UnusedInput { topic: TopicName, file: String },
    #[error("{file}, line {line}: {cause}")]
    BadLine { file: String, line: u64, cause: String },
    #[error("cannot print the results: {0}")]
    Print(io::Error),
}

/// Runs `tasks` to the last window that holds an event, and prints what reaches `tostream`.
///
/// Each input is a topic, a file's name and its JSON Lines. Events may come in any order, so all
/// are read, and checked, before anything is printed.
pub fn run_files(
    tasks: &Arc<TaskSet>,
    inputs: Vec<(TopicName, String, Box<dyn BufRead>)>,
    print: &mut dyn Write,
) -> Result<RunReport, RunError> {
    check_inputs(tasks, &inputs)?;
    let mut events = Vec::new();
    for (topic, file, mut reader) in inputs {
        for line in 1.. {
            let bad_line = |cause| RunError::BadLine { file: file.clone(), line, cause };
            let Some(text) = read_line(&mut reader).map_err(bad_line)? else { break };
            let text = text.trim_start_matches('\u{feff}').trim();
            if !text.is_empty() {
                events.push((topic.clone(), dated_event(text).map_err(bad_line)?));
            }
        }
    }
    events.sort_by_key(|(_, event)| event.time_ms);

    let engine = Engine::new(Arc::clone(tasks));
    let failures = vec![None; tasks.tasks().len()];
    let mut run = Run { tasks, engine, print, offset: 0, failures };
    for (topic, event) in events {
        run.advance_to(event.time_ms)?;
        let outputs = run.push(&topic, &event, event.time_ms);
        run.deliver(outputs)?;
    }
    run.advance_to(i64::MAX)?;
    run.print.flush().map_err(RunError::Print)?;

    let failed = tasks.tasks().iter().zip(run.failures).filter_map(|(task, failures)| {
        failures.map(|(reason, count)| (task.name().to_owned(), reason, count))
    });
    Ok(RunReport { failed: failed.collect() })
}

fn check_inputs(
    tasks: &TaskSet,
    inputs: &[(TopicName, String, Box<dyn BufRead>)],
) -> Result<(), RunError> {
    if let Some((topic, file, _)) = inputs.iter().find(|(topic, ..)| !is_read(tasks, topic)) {
        return Err(RunError::UnusedInput { topic: topic.clone(), file: file.clone() });
    }
    let is_fed = |topic: &TopicName| {
        inputs.iter().any(|input| input.0 == *topic)
            || tasks.tasks().iter().any(|task| task.stream() == Some(topic))
    };
    tasks.tasks().iter().try_for_each(|task| {
        match task.topics().iter().find(|topic| !is_fed(topic)) {
            Some(topic) => {
                Err(RunError::NoInput { task: task.name().into(), topic: topic.clone() })
            }
            None => Ok(()),
        }
    })
}

fn is_read(tasks: &TaskSet, topic: &TopicName) -> bool {
    tasks.tasks().iter().any(|task| task.topics().contains(topic))
}

/// `None` at the end of the file.
fn read_line(reader: &mut dyn BufRead) -> Result<Option<String>, String> {
    let limit = MAX_EVENT_BYTES + "\u{feff}\r\n".len();
    let mut bytes = Vec::new();
    match reader.take(limit as u64 + 1).read_until(b'\n', &mut bytes) {
        Err(error) => Err(error.to_string()),
        Ok(0) => Ok(None),
        Ok(length) if length > limit => Err(EventError::TooLarge.to_string()),
        Ok(_) => String::from_utf8(bytes).map(Some).map_err(|_| "the text is not UTF-8".into()),
    }
}

fn dated_event(json: &str) -> Result<Event, String> {
    // An event without `ts` would get this time, which is out of range and so is refused.
    const NO_TIME: u64 = u64::MAX;
    let is_undated =
        || serde_json::from_str::<Value>(json).is_ok_and(|event| event["ts"].is_null());
    Event::from_json(json, None, NO_TIME).map_err(|error| match error {
        EventError::BadTime if is_undated() => {
            "the event has no `ts`, the field that gives its time".into()
        }
        EventError::Json(_) | EventError::NotAnObject => {
            let cause = error.to_string().replace(" at line 1 column ", " at column ");
            format!("{cause}; the file must be JSON Lines, one object on each line")
        }
        _ => error.to_string(),
    })
}

struct Run<'r> {
    tasks: &'r TaskSet,
    engine: Engine,
    print: &'r mut dyn Write,
    offset: u64,
    /// By task: the first reason and the count.
    failures: Vec<Option<(String, u64)>>,
}

impl Run<'_> {
    fn push(&mut self, topic: &TopicName, event: &Event, now: i64) -> Vec<Output> {
        let mut outputs = Vec::new();
        self.engine.push(topic, self.offset, event, now, &mut outputs);
        self.offset += 1;
        outputs
    }

    /// Goes a firing at a time, so that its records reach the tasks that read them at that time.
    fn advance_to(&mut self, end: i64) -> Result<(), RunError> {
        while let Some(due) = self.engine.next_due().filter(|due| *due <= end) {
            let mut outputs = Vec::new();
            self.engine.advance(due, &mut outputs);
            self.deliver(outputs)?;
        }
        Ok(())
    }

    fn deliver(&mut self, outputs: Vec<Output>) -> Result<(), RunError> {
        let mut outputs = VecDeque::from(outputs);
        while let Some(output) = outputs.pop_front() {
            match output {
                Output::Feature { .. } => {}
                Output::Failed { task, reason } => {
                    self.failures[task].get_or_insert((reason, 0)).1 += 1
                }
                Output::Record { task, window_end, record, .. } => {
                    let name = self.tasks.tasks()[task].name();
                    let line = json!({"task": name, "window_end": window_end, "record": record});
                    self.print
                        .write_all(format!("{line}\n").as_bytes())
                        .map_err(RunError::Print)?;
                    outputs.extend(self.pass_on(task, record, window_end));
                }
            }
        }
        Ok(())
    }

    /// Publishes a record to the tasks that read its topic, as a node would.
    fn pass_on(&mut self, task: usize, mut record: Value, now: i64) -> Vec<Output> {
        let tasks = self.tasks;
        let Some(topic) = tasks.tasks()[task].stream().filter(|topic| is_read(tasks, topic)) else {
            return Vec::new();
        };
        if record.is_object() && record["ts"].is_null() {
            record["ts"] = now.into();
        }
        match Event::from_json(&record.to_string(), None, 0) {
            Ok(event) => self.push(topic, &event, now),
            Err(error) => vec![Output::Failed { task, reason: format!("tostream: {error}") }],
        }
    }
}
