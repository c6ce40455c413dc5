//! What must hold between a cluster's workers, its tasks and its declared streams.

use std::collections::{BTreeMap, BTreeSet};

use roost_failure::Failure;
use roost_model::TopicName;
use roost_model::limits::{MAX_STREAMS, MAX_TASKS};
use roost_streams_model::tasks::Catalog;

use crate::{Parsed, ParsedWorker};

/// Checks the catalog as an edit would leave it.
pub(crate) fn check(catalog: &Catalog, parsed: &Parsed) -> Result<(), Failure> {
    if parsed.all_tasks().count() + parsed.workers.len() > MAX_TASKS {
        return Err(Failure::conflict(format!(
            "a cluster holds at most {MAX_TASKS} tasks and workers"
        )));
    }
    if catalog.streams.len() > MAX_STREAMS {
        return Err(Failure::conflict(format!(
            "a cluster holds at most {MAX_STREAMS} declared streams"
        )));
    }
    if let Some(task) =
        parsed.all_tasks().find(|it| catalog.workers.iter().any(|own| own.name == it.name()))
    {
        return Err(Failure::conflict(format!(
            "a task and a worker would both be named {}; rename or remove one",
            task.name()
        )));
    }
    check_declarations(catalog)?;
    check_cycles(parsed)
}

fn check_declarations(catalog: &Catalog) -> Result<(), Failure> {
    let mut declared = BTreeMap::from_iter(
        catalog.streams.iter().map(|it| (&it.topic, (it, "a submitted file".to_owned()))),
    );
    for worker in &catalog.workers {
        for own in worker.outputs.iter().map(|it| &it.schema) {
            let by = format!("worker {}", worker.name);
            if let Some((other, other_by)) =
                declared.insert(&own.topic, (own, by.clone())).filter(|it| it.0 != own)
            {
                return Err(Failure::conflict(format!(
                    "{other_by} declares the stream {other}, but {by} declares {own}"
                )));
            }
        }
    }
    Ok(())
}

/// Cycles of tasks alone are found as they are planned.
fn check_cycles(parsed: &Parsed) -> Result<(), Failure> {
    let tasks = parsed.all_tasks().map(|it| (it.topics(), Vec::from_iter(it.sent_topics())));
    let workers = parsed.workers.iter().map(topics_of);
    let units: Vec<(Vec<&TopicName>, Vec<&TopicName>)> = tasks.chain(workers).collect();
    for worker in &parsed.workers {
        let (name, (read, mut unvisited), mut reached) =
            (&worker.spec.name, topics_of(worker), BTreeSet::new());
        while let Some(topic) = unvisited.pop() {
            if reached.insert(topic) {
                unvisited
                    .extend(units.iter().filter(|it| it.0.contains(&topic)).flat_map(|it| &it.1));
            }
        }
        if let Some(topic) = read.iter().find(|topic| reached.contains(*topic)) {
            return Err(Failure::conflict(format!(
                "what worker {name} emits would come back to it through {topic}, in a cycle"
            )));
        }
    }
    Ok(())
}

/// The topics that a worker reads, and those that it sends to.
fn topics_of(worker: &ParsedWorker) -> (Vec<&TopicName>, Vec<&TopicName>) {
    let sent = worker.spec.outputs.iter().map(|output| &output.schema.topic);
    (worker.queries.iter().flat_map(|query| query.topics()).collect(), sent.collect())
}
