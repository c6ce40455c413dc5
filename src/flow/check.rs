//! `roost flow check`.

use std::path::Path;

use anyhow::Result;
use roost_jsflow::{FileInput, TaskSet, input_warnings, topic_hint};

use super::files::read_input;
use super::{checked_tasks, ensure_any, warn};
use crate::admin::{Cluster, client};
use crate::inputs::read_task_files;
use crate::scripts;
use crate::settings::load_settings;

pub fn run(path: &Path, inputs: &[String], cluster: Cluster) -> Result<()> {
    let has_cluster = cluster.admin.is_some() || cluster.config.is_some();
    let tasks = match has_cluster {
        true => checked_by(cluster, path)?,
        false => checked_tasks(path, &scripts::sandbox(&load_settings(None, [])?.flow))?,
    };
    let inputs = inputs.iter().map(|input| read_input(input)).collect::<Result<Vec<_>>>()?;
    if !inputs.is_empty() {
        warn(&topic_warnings(&tasks, &inputs));
        warn(&input_warnings(&tasks, &inputs));
    }
    let names: Vec<&str> = tasks.tasks().iter().map(|task| task.name()).collect();
    let streams = Vec::from_iter(tasks.streams().iter().map(|it| it.topic.as_str()));
    let lists = [("Tasks", names), ("Streams", streams)].into_iter().filter(|it| !it.1.is_empty());
    let lists = lists.map(|(title, names)| format!(". {title}: {}", names.join(", ")));
    println!("{} is valid{}", path.display(), String::from_iter(lists));
    Ok(())
}

fn checked_by(cluster: Cluster, path: &Path) -> Result<TaskSet> {
    let files = read_task_files(path)?;
    let tasks = TaskSet::parse(&files)?;
    ensure_any(&tasks, path)?;
    client(cluster)?.check_tasks(&files)?;
    Ok(tasks)
}

/// Names the topics that no input and no task gives, and the inputs that no task reads.
fn topic_warnings(tasks: &TaskSet, inputs: &[FileInput]) -> Vec<String> {
    let sent = tasks.tasks().iter().flat_map(|task| task.sent_topics());
    let (fed, mut warnings) =
        (Vec::from_iter(inputs.iter().map(|it| &it.topic).chain(sent)), Vec::new());
    for task in tasks.tasks() {
        for topic in task.topics().into_iter().filter(|topic| !fed.contains(topic)) {
            let (task, hint) = (task.name(), topic_hint(topic, fed.iter().copied()));
            warnings
                .push(format!("task {task} reads the topic `{topic}`, which has no --input{hint}"));
        }
    }
    for FileInput { topic, name, .. } in inputs {
        if !tasks.tasks().iter().any(|task| task.topics().contains(&topic)) {
            warnings.push(format!("no task reads the topic `{topic}`, given for {name}"));
        }
    }
    warnings
}
