//! Where each task of a run gets its events from.

use std::sync::Arc;

use roost_model::TopicName;

use super::RunError;
use crate::plan::{Task, TaskSet};

/// A number for each task, above those of the tasks that send to it. A set has no cycles.
pub(super) fn stages(tasks: &TaskSet) -> Vec<usize> {
    let tasks = tasks.tasks();
    let senders = Vec::from_iter(tasks.iter().map(|reader| {
        let topics = reader.topics();
        let sends = |at: &usize| tasks[*at].sent_topics().any(|topic| topics.contains(&topic));
        Vec::from_iter((0..tasks.len()).filter(sends))
    }));
    let mut stages = vec![0; tasks.len()];
    loop {
        let after = |senders: &Vec<usize>| senders.iter().map(|at| stages[*at] + 1).max();
        let next = Vec::from_iter(senders.iter().map(|senders| after(senders).unwrap_or(0)));
        if next == stages {
            return stages;
        }
        stages = next;
    }
}

/// Of the tasks, only those that are `running` need events. Each input is a topic and a file's name.
pub(super) fn check_inputs(
    tasks: &TaskSet,
    running: &[&Arc<Task>],
    inputs: &[(&TopicName, &str)],
) -> Result<(), RunError> {
    let is_read = |topic| tasks.tasks().iter().any(|task| task.topics().contains(&topic));
    if let Some(&(topic, name)) = inputs.iter().find(|(topic, _)| !is_read(*topic)) {
        return Err(RunError::UnusedInput { topic: topic.clone(), file: name.into() });
    }
    let is_fed = |topic: &TopicName| {
        let mut sent = running.iter().flat_map(|task| task.sent_topics());
        inputs.iter().any(|(own, _)| *own == topic) || sent.any(|sent| sent == topic)
    };
    running.iter().try_for_each(|task| {
        match task.topics().into_iter().find(|topic| !is_fed(topic)) {
            Some(topic) => {
                Err(RunError::NoInput { task: task.name().into(), topic: topic.clone() })
            }
            None => Ok(()),
        }
    })
}
