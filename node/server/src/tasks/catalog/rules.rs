//! What must hold between a cluster's workers, its tasks and its declared streams.

use std::collections::{BTreeMap, BTreeSet};

use roost_model::TopicName;
use roost_model::limits::{MAX_STREAMS, MAX_TASKS};
use roost_model::tasks::Catalog;

use crate::tasks::board::Deployment;

/// For the catalog after an edit, and what it would deploy.
pub(super) fn check(catalog: &Catalog, deployment: &Deployment) -> Result<(), String> {
    if deployment.all_tasks().count() + deployment.workers.len() > MAX_TASKS {
        return Err(format!("a cluster holds at most {MAX_TASKS} tasks and workers"));
    }
    if catalog.streams.len() > MAX_STREAMS {
        return Err(format!("a cluster holds at most {MAX_STREAMS} declared streams"));
    }
    if let Some(task) = deployment.all_tasks().find(|it| deployment.workers.contains_key(it.name()))
    {
        return Err(format!(
            "a task and a worker would both be named {}; rename or remove one",
            task.name()
        ));
    }
    check_declarations(catalog)?;
    check_cycles(deployment)
}

fn check_declarations(catalog: &Catalog) -> Result<(), String> {
    let mut declared = BTreeMap::from_iter(
        catalog.streams.iter().map(|it| (&it.topic, (it, "a submitted file".to_owned()))),
    );
    for worker in &catalog.workers {
        for own in worker.outputs.iter().map(|it| &it.schema) {
            let by = format!("worker {}", worker.name);
            if let Some((other, other_by)) =
                declared.insert(&own.topic, (own, by.clone())).filter(|it| it.0 != own)
            {
                return Err(format!(
                    "{other_by} declares the stream {other}, but {by} declares {own}"
                ));
            }
        }
    }
    Ok(())
}

/// Cycles of tasks alone are found as they are planned.
fn check_cycles(deployment: &Deployment) -> Result<(), String> {
    let tasks = deployment.all_tasks().map(|it| (it.topics(), Vec::from_iter(it.sent_topics())));
    let workers =
        deployment.workers.values().map(|it| (it.topics().collect(), it.sent_topics().collect()));
    let units: Vec<(Vec<&TopicName>, Vec<&TopicName>)> = tasks.chain(workers).collect();
    for (name, worker) in &deployment.workers {
        let (mut reached, mut unvisited) = (BTreeSet::new(), Vec::from_iter(worker.sent_topics()));
        while let Some(topic) = unvisited.pop() {
            if reached.insert(topic) {
                unvisited
                    .extend(units.iter().filter(|it| it.0.contains(&topic)).flat_map(|it| &it.1));
            }
        }
        if let Some(topic) = worker.topics().find(|topic| reached.contains(topic)) {
            return Err(format!(
                "what worker {name} emits would come back to it through {topic}, in a cycle"
            ));
        }
    }
    Ok(())
}
