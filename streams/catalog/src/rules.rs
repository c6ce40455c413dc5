//! What must hold between a cluster's workers, its tasks and its declared streams.

use std::collections::{BTreeMap, BTreeSet};

use roost_failure::Failure;
use roost_model::TopicName;
use roost_model::limits::{MAX_STREAMS, MAX_TASKS};
use roost_streams_model::tasks::Catalog;

use crate::{Parsed, ParsedWorker};

/// Checks the catalog as an edit would leave it.
pub(crate) fn check(catalog: &Catalog, parsed: &Parsed) -> Result<(), Failure> {
    let is_worker = |name: &&str| catalog.workers.iter().any(|worker| worker.name == *name);
    let conflict = if parsed.all_tasks().count() + parsed.workers.len() > MAX_TASKS {
        format!("a cluster holds at most {MAX_TASKS} tasks and workers")
    } else if catalog.streams.len() > MAX_STREAMS {
        format!("a cluster holds at most {MAX_STREAMS} declared streams")
    } else if let Some(name) = parsed.all_tasks().map(|task| task.name()).find(is_worker) {
        format!("a task and a worker would both be named {name}; rename or remove one")
    } else {
        return check_declarations(catalog).and_then(|()| check_cycles(parsed));
    };
    Err(Failure::conflict(conflict))
}

fn check_declarations(catalog: &Catalog) -> Result<(), Failure> {
    let submitted = catalog.streams.iter().map(|it| (&it.topic, (it, "a submitted file".into())));
    let mut declared = BTreeMap::from_iter(submitted);
    for worker in &catalog.workers {
        for own in worker.outputs.iter().map(|it| &it.schema) {
            let by = format!("worker {}", worker.name);
            let earlier = declared.insert(&own.topic, (own, by.clone()));
            if let Some((other, other_by)) = earlier.filter(|it| it.0 != own) {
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
